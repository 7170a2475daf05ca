import codecs
import errno
import json
import os

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.api import versions
from stoker.cli.common import yaml_loader
from stoker.cli.convert import raw_yaml
from stoker.cli.convert.api_version import LAST_APPLIED
from stoker.cli.main import main

HEADER = "apiVersion: stoker.dev/v1alpha1\nkind: ClusterPolicy\nmetadata:\n  name: default\n"
NEW_HEADER = HEADER.replace("v1alpha1", "v1")
NODE = HEADER.replace("ClusterPolicy", "GPUNode")
OLD = f"""\
# Our fleet, on v1alpha1 since spring.
{HEADER}spec:
  driver:
    # Ask Zoë.
    proxy:
      httpsProxy: "http://proxy:3128"   # the old one
    version: '580.10'
    imagePullSecrets:
    - pull

  # One at a time.
  rollout:  # for now
    maxRuntimeRestarts: 2
  health:
    reset:
      enabled: yes
      maxNodes: 10%  # of 40
  monitoring: {{enabled: true, serviceMonitor: {{}}}}
  pools:
    - name: a
      nodeSelector: {{a: b}}
      driver: {{secretEnv: env, enabled: on, caConfigMap: ca}}
"""
NEW = f"""\
# Our fleet, on v1alpha1 since spring.
{NEW_HEADER}spec:
  driver:
    access:
      # Ask Zoë.
      proxy:
        httpsProxy: "http://proxy:3128"   # the old one
      imagePullSecrets:
      - pull
    version: '580.10'

  # One at a time.
  # for now
  disruption:
    maxRuntimeRestarts: 2
    maxGPUResets: 10%  # of 40
  health:
    reset:
      enabled: yes
  monitoring: {{enabled: true}}
  prometheus:
    serviceMonitor: {{}}
  pools:
    - name: a
      nodeSelector: {{a: b}}
      driver: {{access: {{secretEnv: env, caConfigMap: ca}}, enabled: on}}
"""
OTHER = "kind:   ConfigMap\ndata: {at: 22:00, of: stoker.dev/v1alpha1}  # stays\n"


def run_stoker(*arguments, data=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=data)


def convert_manifest(data):
    result = run_stoker("convert", "-", data=data)
    assert (result.exit_code, result.stderr) == (0, ""), result.exception
    return result.stdout_bytes


def wrap_in_list(text):
    return "kind: List\nitems:\n- " + text.replace("\n", "\n  ").replace("\n  \n", "\n\n")[:-2]


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.encode("utf-16"),
        lambda text: text.rstrip().encode(),
        lambda text: (
            f"---\n{OTHER}---\n---  # ours\n{text}# end\n...\n---\n{text}---\n{OTHER}".encode()
        ),
        lambda text: (wrap_in_list(text) + "- 3\n- {kind: Namespace}\n").encode(),
    ],
)
def test_convert_changes_only_moved_fields_and_keeps_comments(encode):
    assert convert_manifest(encode(OLD)) == encode(NEW)
    assert convert_manifest(encode(NEW)) == encode(NEW)


@pytest.mark.parametrize(
    "text",
    [
        "'apiVersion' :  \"stoker.dev/v1alpha1\" # x\nkind: GPUNode\nspec: {a: [ 1,2 ]}",
        HEADER + "spec:\n    toolkit: &on {enabled: yes}\n    devicePlugin: {<<: *on}\n",
        '{ "apiVersion":"stoker.dev/v1alpha1",\n\t"kind": "GPUNode", "spec": {"a": [1e3,2]} }\n',
        "apiVersion: stoker.dev/v1alpha1\n" + wrap_in_list(NODE).replace("List", "GPUNodeList"),
    ],
)
def test_convert_changes_only_version_when_no_field_moves(text):
    assert convert_manifest(text).decode() == text.replace("v1alpha1", "v1")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "\n    driver:\n        secretEnv: >-\n            env\n",
            "\n    driver:\n        access:\n            secretEnv: >-\n                env\n",
        ),
        (
            "\n  health: {reset: {maxNodes: 2}}  # two\n",
            "\n  # two\n  disruption:\n    maxGPUResets: 2\n",
        ),
        (
            " {driver: {\n  secretEnv: a, # one, two\n  caConfigMap: b,\n}}",
            " {driver: {\n  access: {secretEnv: a, caConfigMap: b} # one, two\n  ,\n}}",
        ),
        (
            "\n  driver: &d\n    secretEnv: a\n"
            "  pools: [{name: a, nodeSelector: {a: b}, driver: *d}]",
            "\n  driver: &d\n    access:\n      secretEnv: a\n"
            "  pools: [{name: a, nodeSelector: {a: b}, driver: *d}]",
        ),
    ],
)
def test_convert_edits_other_yaml_styles(old, new):
    assert convert_manifest(f"{HEADER}spec:{old}").decode() == f"{NEW_HEADER}spec:{new}"


@pytest.mark.parametrize("layout", [{"indent": 4}, {"indent": "\t"}, {"separators": (",", ":")}])
def test_convert_preserves_json_formatting(layout):
    old = yaml.safe_load(OLD) | {"status": {"message": "\N{FIRE}"}}

    result = convert_manifest(json.dumps(old, **layout) + "\n")

    assert result.decode() == json.dumps(versions.convert_object(old, "v1"), **layout) + "\n"


def test_convert_reserializes_uneditable_document_with_raw_scalars():
    scalars = ["22:00", "580.10", "yes", "y", "'y'", "1e3", '"1e3"', "0o17", "010", "2026-01-01"]
    status = "status:\n" + "".join(f"- {scalar}\n" for scalar in scalars)
    merged = "spec:\n  driver:\n    <<: {secretEnv: env}  # lost\n"

    result = run_stoker("convert", "-", data=f"{OTHER}---\n{NODE}{merged}{status}---\n{OLD}")

    moved = NODE.replace("v1alpha1", "v1") + "spec:\n  driver:\n    access:\n      secretEnv: env\n"
    assert result.stdout == f"{OTHER}---\n{moved}{status}---\n{NEW}"
    assert "standard input: warning: the document at line 4" in result.stderr
    assert "comments were dropped" in result.stderr


def test_convert_does_not_move_field_in_aliased_copy():
    shared = "spec:\n  driver: &d {secretEnv: env}\nstatus: *d\n"

    node = yaml.safe_load(run_stoker("convert", "-", data=NODE + shared).stdout)

    assert node["spec"] == {"driver": {"access": {"secretEnv": "env"}}}
    assert node["status"] == {"secretEnv": "env"}


def test_convert_fails_when_output_does_not_round_trip(monkeypatch):
    monkeypatch.setattr(raw_yaml, "dump_block", lambda _: NEW_HEADER)

    result = run_stoker("convert", "-", data=HEADER + "spec: {driver: {<<: {secretEnv: env}}}")

    assert (result.exit_code, result.stdout) == (2, "")
    assert "does not parse to the expected objects" in result.stderr


@pytest.mark.parametrize(
    "dump", [yaml.safe_dump, json.dumps, lambda item: yaml.safe_dump(item, default_flow_style=True)]
)
def test_convert_updates_managed_fields_and_last_applied(dump):
    def make_export(version, driver, owned):
        item = yaml.safe_load(HEADER.replace("v1alpha1", version)) | {"spec": {"driver": driver}}
        applied = json.dumps(item, separators=(",", ":"), sort_keys=True) + "\n"
        entry = {"apiVersion": item["apiVersion"], "manager": "kubectl", "operation": "Update"}
        item["metadata"] |= {
            "annotations": {LAST_APPLIED: applied},
            "managedFields": [entry | {"fieldsV1": {"f:spec": {"f:driver": owned}}}],
        }
        return {"apiVersion": "v1", "kind": "List", "items": [item]}

    result = convert_manifest(
        dump(make_export("v1alpha1", {"secretEnv": "a"}, {"f:secretEnv": {}}))
    )

    expected = make_export("v1", {"access": {"secretEnv": "a"}}, {"f:access": {"f:secretEnv": {}}})
    assert yaml.safe_load(result) == expected


def draw_optional_fields(**fields):
    chosen = st.fixed_dictionaries({}, optional=fields)
    return chosen.flatmap(lambda subset: st.permutations(list(subset.items()))).map(dict)


NAMES = st.sampled_from(["a", "yes", "580.10", "010", None])
BUDGETS = st.sampled_from([1, "10%", None])
DRIVERS = draw_optional_fields(
    enabled=st.booleans(),
    secretEnv=NAMES,
    caConfigMap=NAMES,
    imagePullSecrets=st.lists(st.just("on"), max_size=2),
    proxy=draw_optional_fields(httpsProxy=st.just("http://proxy:3128")),
)
SPECS = draw_optional_fields(
    driver=DRIVERS,
    health=draw_optional_fields(
        reset=draw_optional_fields(enabled=st.booleans(), maxNodes=BUDGETS)
    ),
    rollout=draw_optional_fields(maxRuntimeRestarts=BUDGETS, maxUnavailable=BUDGETS),
    monitoring=draw_optional_fields(
        enabled=st.booleans(),
        serviceMonitor=draw_optional_fields(),
        prometheusRule=draw_optional_fields(),
    ),
    pools=DRIVERS.map(lambda each: [{"driver": each, "name": "a", "nodeSelector": {"a": "no"}}]),
)


@settings(max_examples=100)
@given(SPECS, st.sampled_from([True, False, None]), st.integers(2, 5), st.sampled_from([30, 200]))
def test_convert_matches_webhook_and_keeps_all_comments(spec, flow, indent, width):
    policy = yaml.safe_load(HEADER) | {"spec": spec}
    text = yaml.safe_dump(
        policy, default_flow_style=flow, indent=indent, width=width, sort_keys=False
    )
    lines = text.splitlines()

    result = convert_manifest("".join(f"# <{n}\n{line}  # {n}>\n" for n, line in enumerate(lines)))

    assert yaml_loader.load_objects(result) == [versions.convert_object(policy, "v1")]
    for n in range(len(lines)):
        assert result.count(b"# <%d\n" % n) == result.count(b"# %d>\n" % n) == 1


@pytest.mark.parametrize(
    ("data", "expected_error"),
    [
        (OLD.replace("'", ""), "spec.driver.version: must be a string; put the value in quotes"),
        (NEW_HEADER + "spec: {drivers: {}}", "did you mean driver?"),
        (OTHER, "contains no Stoker object"),
        ("", "contains no Stoker object"),
        (f"{OLD}---\n{HEADER.replace('stoker.dev/v1alpha1', 'nvidia.com/v1')}", "NVIDIA's Cluster"),
        (NODE.replace("v1alpha1", "v2"), "apiVersion: must be stoker.dev/v1"),
        (
            f"{OLD}---\n{NODE}spec: {{disruption: {{maxGPUResets: 1}}}}",
            "GPUNode default: spec.disruption.maxGPUResets: in v1alpha1, this is spec.health",
        ),
        (HEADER + "  managedFields: [{}]", "metadata.managedFields: is not in the API"),
        (HEADER + "spec: {{ .Values.spec }}", "Helm template"),
        (
            NODE + "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40)),
            "more than 32 levels",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_convert_rejects_invalid_input_with_cause(data, expected_error):
    result = run_stoker("convert", "-", data=data)

    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("standard input: ")
    assert expected_error in result.stderr


@pytest.mark.parametrize(
    ("arguments", "expected_error"), [(["a", "b"], "add --in-place"), (["-i", "-"], "Name a file")]
)
def test_convert_rejects_conflicting_arguments(arguments, expected_error):
    result = run_stoker("convert", *arguments)

    assert result.exit_code == 2
    assert expected_error in result.stderr


def test_in_place_follows_symlinks_keeps_modes_and_skips_current_files(tmp_path):
    old, link, current = (tmp_path / name for name in ("old", "link", "current"))
    old.write_text(OLD)
    old.chmod(0o640)
    link.symlink_to("old")
    current.write_text(NEW)
    inode = current.stat().st_ino

    result = run_stoker("convert", "-i", link, current)

    assert (result.exit_code, result.stdout) == (0, "")
    assert (old.read_text(), old.stat().st_mode & 0o777) == (NEW, 0o640)
    assert link.is_symlink()
    assert current.stat().st_ino == inode
    assert f"{current}: already stoker.dev/v1" in result.stderr


@pytest.mark.parametrize(
    ("second", "expected_error"), [(OTHER, "no Stoker"), (OLD, "No space left")]
)
def test_in_place_changes_no_file_if_one_fails(tmp_path, monkeypatch, second, expected_error):
    def fail_with_enospc(_):
        if len(list(tmp_path.iterdir())) > 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    files = {tmp_path / "a": OLD, tmp_path / "b": second}
    for path, text in files.items():
        path.write_text(text)
    monkeypatch.setattr(os, "fsync", fail_with_enospc)

    result = run_stoker("convert", "-i", *files)

    assert result.exit_code == 2
    assert f"{tmp_path / 'b'}: " in result.stderr
    assert expected_error in result.stderr
    assert {path: path.read_text() for path in tmp_path.iterdir()} == files


def test_validate_accepts_old_version_with_warning():
    old, new = (run_stoker("validate", "-", data=text) for text in (OLD, NEW))

    assert (old.exit_code, new.exit_code) == (0, 0)
    assert "warning: stoker.dev/v1alpha1 is deprecated; use `stoker convert`" in old.output
    assert "warning" not in new.output


@pytest.mark.parametrize("command", ["validate", "convert"])
@pytest.mark.parametrize(
    ("data", "expected_error"),
    [
        (OLD.replace("10%", "many"), ": spec.health.reset.maxNodes: "),
        (OLD.replace("secretEnv: env", "secretEnv: 1"), ": spec.pools[0].driver.secretEnv: must"),
        (
            OLD.replace("/v1alpha1", "/v1"),
            "spec.driver.proxy: in v1, this is spec.driver.access.proxy",
        ),
        (
            NEW.replace("/v1\n", "/v1alpha1\n"),
            "spec.disruption.maxGPUResets: in v1alpha1, this is spec.health.reset.maxNodes",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_errors_use_field_names_of_input_version(command, data, expected_error):
    result = run_stoker(command, "-", data=data)

    assert result.exit_code == 2
    assert expected_error in result.stderr
