"""The behavior of `stoker adopt` that needs no agent."""

import json

from stoker.api import names

DEPLOY_LABEL = "nvidia.com/gpu.deploy.device-plugin"


def test_status_shows_unfinished_migration(cluster):
    migration = {
        "direction": "GiveBack",
        "since": "2026-01-01T00:00:00Z",
        "uncordon": True,
        "drain": False,
    }
    for name, text in {"midway": json.dumps(migration), "garbled": "{", "other": None}.items():
        cluster.add_node(name)
        metadata = {"annotations": {names.HANDOVER_ANNOTATION: text}}
        cluster.patch("node", name, {"metadata": metadata, "spec": {"unschedulable": True}})

    assert "\n  midway: cordoned for `stoker adopt --undo`." in cluster.run_stoker("status").stdout
    assert json.loads(cluster.run_stoker("status", "-ojson").stdout)["handovers"] == {
        "midway": "GiveBack"
    }


def test_undo_works_after_policy_is_deleted(cluster):
    labels = {"app": "nvidia-device-plugin-daemonset"}
    pod = {
        "nodeSelector": {DEPLOY_LABEL: "true"},
        "containers": [{"name": "plugin", "image": "none"}],
    }
    template = {"metadata": {"labels": labels}, "spec": pod}
    daemon_set = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "theirs"}}
    cluster.apply(
        daemon_set | {"spec": {"selector": {"matchLabels": labels}, "template": template}}
    )
    cluster.add_node("gpu")
    annotations = {
        names.ADOPTED_ANNOTATION: json.dumps({"labels": {DEPLOY_LABEL: "true"}, "offered": {}})
    }
    cluster.patch(
        "node", "gpu", {"metadata": {"annotations": annotations, "labels": {DEPLOY_LABEL: "false"}}}
    )

    adopt, undo = cluster.run_stoker("adopt"), cluster.run_stoker("adopt", "--undo")
    cluster.kubectl("delete", "daemonset", "theirs")

    assert (adopt.returncode, "stoker convert" in adopt.stderr) == (1, True)
    assert (undo.returncode, undo.stdout) == (0, "1 node migrated back.\n"), undo.stderr
    assert (cluster.get_managed_keys("gpu"), cluster.get_labels("gpu")[DEPLOY_LABEL]) == (
        {DEPLOY_LABEL},
        "true",
    )
