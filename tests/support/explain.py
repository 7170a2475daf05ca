"""Helpers that run `stoker explain` and read its JSON report."""

import json
from contextlib import contextmanager

import yaml


def run_explain(cluster, *arguments, usable):
    result = cluster.run_stoker("explain", *arguments, "-ojson")
    assert (result.returncode, result.stderr) == (0 if usable else 1, ""), result.stdout
    report = json.loads(result.stdout)
    assert report["usable"] is usable
    return report


def get_reasons(report):
    return {entry["reason"] for entry in (*report["findings"], *report.get("nodes", ()))}


def get_messages(report, reason):
    """Return all messages and node details that `report` has for `reason`."""
    assert reason in get_reasons(report), report
    messages = [finding["message"] for finding in report["findings"] if finding["reason"] == reason]
    cases = [
        f"{', '.join(case['nodes'])}: {case['detail']}"
        for group in report.get("nodes", ())
        for case in group["cases"]
        if group["reason"] == reason
    ]
    return "\n".join([*messages, *cases])


@contextmanager
def create_read_only_user(cluster, directory, resources, namespace="default"):
    """Yield the `stoker` options for a service account that can only read `resources`."""
    cluster.kubectl("create", "serviceaccount", "reader")
    try:
        for arguments in (
            f"clusterrole reader --verb=get,list --resource={resources}",
            "clusterrolebinding reader --clusterrole=reader --serviceaccount=default:reader",
        ):
            cluster.kubectl("create", *arguments.split())
        config = yaml.safe_load(cluster.client.kubeconfig.read_text())
        token = cluster.kubectl("create", "token", "reader").stdout.strip()
        config["users"][0]["user"] = {"token": token}
        config["contexts"][0]["context"]["namespace"] = namespace
        (directory / "kubeconfig").write_text(json.dumps(config))
        yield ("--kubeconfig", directory / "kubeconfig")
    finally:
        kinds = "serviceaccount,clusterrole,clusterrolebinding"
        cluster.kubectl("delete", kinds, "reader", "--ignore-not-found")
