"""The API server accepts every sample that the manual shows."""

import json

import pytest
import yaml

from tests.e2e.docs.pages import PAGES, get_code_blocks
from tests.support.cluster import MINOR, make_policy

_REQUEST = {"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"}}
_OF_OTHER_PROGRAMS = {"scrape_config_files", "resources", "devicePlugin"}


def complete_manifest(sample):
    """Return `sample` with the enclosing fields that the page omits."""
    if "kind" in sample:
        return sample
    if _OF_OTHER_PROGRAMS & sample.keys() or "configuration" in sample.get("spec", ()):
        return None
    if "spec" in sample:
        return make_policy(sample["spec"])
    claim = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "a"}}
    return claim | {"spec": {"devices": {"requests": [_REQUEST]} | sample}}


SAMPLES = {
    f"{page}-{number}": whole
    for page in PAGES
    for number, text in enumerate(get_code_blocks(page, "yaml"))
    if (whole := complete_manifest(yaml.safe_load(text)))
    and (MINOR >= 34 or whole["apiVersion"] != "resource.k8s.io/v1")
}


@pytest.mark.parametrize("name", SAMPLES)
def test_docs_sample_is_accepted(plane, name):
    options = ("--dry-run=server", "--validate=strict", "-f-")

    assert "created" in plane.kubectl("create", *options, input=json.dumps(SAMPLES[name])).stdout
