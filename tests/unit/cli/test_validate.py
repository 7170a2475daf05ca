"""`stoker validate` with valid and invalid policies."""

import json

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from stoker.cli.main import main

HEADER = "apiVersion: stoker.dev/v1\nkind: ClusterPolicy\nmetadata:\n  name: default\n"
POLICY = HEADER + "spec:\n  driver:\n    version: '580.10'  # pinned\n"
AS_JSON = {
    "apiVersion": "stoker.dev/v1",
    "kind": "ClusterPolicy",
    "metadata": {"name": "default"},
}
ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40)
)


def run_validate(data, *options):
    return CliRunner().invoke(main, ["validate", *options, "-"], input=data)


@pytest.mark.parametrize(
    "data",
    [
        POLICY,
        HEADER,
        HEADER + "spec:\n  driver:\n",
        HEADER + "spec:\n  toolkit: &on {enabled: yes}\n  devicePlugin: {<<: *on}\n",
        HEADER + "spec:\n  nodeSelector: {since: 2026-01-01}\n",
        POLICY.replace("\n", "\r\n"),
        POLICY.encode("utf-8-sig"),
        POLICY.encode("utf-16"),
        f"---\n# nothing\n---\nkind: Namespace\n---\n{POLICY}...\n",
        json.dumps(AS_JSON, indent="\t"),
        json.dumps({"kind": "List", "items": [AS_JSON | {"status": {"nodes": 1}}]}),
    ],
)
def test_validate_accepts_any_encoding_and_format(data):
    result = run_validate(data)

    assert result.exit_code == 0, result.output
    assert "ClusterPolicy default is valid" in result.stdout


@pytest.mark.parametrize(
    ("data", "expected_error"),
    [
        (POLICY.replace("'", ""), "spec.driver.version: must be a string; put the value in quotes"),
        (HEADER + "spec: {devicePlugins: {}}", "unknown field; did you mean devicePlugin?"),
        (HEADER + "spec: {fallback: {x: 1}}", "the fields here are mode"),
        (HEADER + "spec: {teleport: null}", "spec.teleport: unknown field"),
        (HEADER + "spec: {1: 2}", "spec"),
        (HEADER + "spec: {nodeSelector: {matchLabels: {a: b}}}", "directly under nodeSelector"),
        (HEADER + "spec: {driver: {access: {imagePullSecrets: [{name: a}]}}}", "not a section"),
        (HEADER + "spec: {driver: {version: ['580']}}", "version: must be a string, not a list"),
        (HEADER + "spec: []", "spec: must be a section"),
        (HEADER + "driver: {}", "driver: unknown field; settings go under spec"),
        (POLICY + "  driver: {}\n", "line 8 sets driver a second time"),
        (HEADER + "spec:\n\tdriver: {}", "indent with spaces"),
        (f"```yaml\n{POLICY}```", "remove the ``` lines"),
        (POLICY.replace(": ", ":\xa0", 1), "no-break spaces"),
        (HEADER + "spec: {{ .Values.spec }}", "Helm template"),
        (HEADER.replace("default", "Default"), "metadata.name"),
        (HEADER.replace("v1", "v2"), "apiVersion: must be stoker.dev/v1"),
        (HEADER.replace("stoker.dev/v1", "nvidia.com/v1"), "NVIDIA's ClusterPolicy"),
        (HEADER + 'spec: {"\\e[2J": 1}', "spec.\\x1b[2J: unknown field"),
        ("", "contains no policy"),
        (b"\xff\x00\xfe", "not UTF-8"),
        ("#" * 2**20 + "\n", "larger than 1 MiB"),
        ("[" * 100_000, "more than 32 levels"),
        (ALIAS_BOMB, "more than 100,000 values"),
        ("&a [*a]", "more than 100,000 values"),
        ("!!python/object/apply:os.getpid []", "not valid YAML"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_validate_rejects_invalid_input_with_cause(data, expected_error):
    result = run_validate(data)

    assert result.exit_code == 2
    assert expected_error in result.stderr


@given(
    st.binary() | st.lists(st.sampled_from([*POLICY.split(" "), *"{}[]:&*!|-?\n \0"])).map("".join)
)
def test_validate_does_not_crash_on_any_input(data):
    result = run_validate(data, "-o", "json")

    (report,) = json.loads(result.stdout)
    assert result.exit_code == (0 if report["valid"] else 2)


def test_validate_reports_missing_file(tmp_path):
    result = CliRunner().invoke(main, ["validate", str(tmp_path / "nope.yaml")])

    assert result.exit_code == 2
    assert "nope.yaml: cannot read it: No such file" in result.stderr
