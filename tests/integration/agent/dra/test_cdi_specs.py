"""The CDI spec files of ResourceClaims."""

import json

import pytest

from stoker.components.dra.agent.cdi_specs import ClaimSpecStore, ContainerEdits
from stoker.core.claims import PrepareError

DIRECTORY = "/var/run/cdi"
EDITS = ContainerEdits({"device": {"env": ["A=1"]}}, {"env": ["B=2"]})


def make_store(host, owner="claim", directory=DIRECTORY):
    store = ClaimSpecStore(host, owner)
    store.configure(None, directory)
    return store


def test_truncated_spec_needs_repair_until_rewritten(host):
    store, path = make_store(host), host.resolve_path(f"{DIRECTORY}/stoker.dev-claim-uid.json")
    store.write("uid", EDITS)
    path.write_text("{")
    assert store.needs_repair("uid")

    store.write("uid", EDITS)

    spec = json.loads(path.read_text())
    assert spec["devices"] == [{"name": "device", "containerEdits": {"env": ["A=1"]}}]
    assert spec["containerEdits"] == {"env": ["B=2"]}
    assert not store.needs_repair("uid")


def test_cleanup_keeps_listed_claims_and_other_drivers(host):
    store = make_store(host)
    store.write("kept", EDITS)
    store.write("stale", EDITS)
    make_store(host, "gpu.intel.com").write("stale", EDITS)

    store.delete_all_except(["kept"])

    assert host.list_directory(DIRECTORY) == [
        "stoker.dev-claim-kept.json",
        "stoker.dev-gpu.intel.com-stale.json",
    ]


def test_write_without_cdi_fails_only_if_there_are_edits(host):
    store = make_store(host, directory=None)

    store.write("uid", ContainerEdits({}))
    with pytest.raises(PrepareError, match="CDI"):
        store.write("uid", EDITS)
