"""For any config, an edit changes exactly one setting, and reverting it changes nothing else."""

import tempfile
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.host.runtimes.toml_edit import get_nested
from tests.integration.agent.toolkit.hosts import CRI, PROGRAM, FakeHost

CONFIG = "/etc/containerd/config.toml"
KEYS = ("plugins", "io.containerd.grpc.v1.cri")
RUNC = f"{CRI[:-1]}.containerd.runtimes.runc"

IRRELEVANT_LINES = st.sampled_from(
    ["", "# enable_cdi = false", f"# {CRI}", "\t# Größe ☃", "# Added by Stoker.", "   "]
)
HEADERS = st.sampled_from(
    [CRI, f"  {CRI}  # ours", "[ plugins . 'io.containerd.grpc.v1.cri' ]", f"\t{CRI}"]
)
CDI_SETTING_LINES = st.sampled_from(
    ["", "enable_cdi = false", "  enable_cdi=false # no", "'enable_cdi' = false"]
)
OTHER_TABLES = [
    ["[grpc]", "uid = 0"],
    ["[debug]", 'level = """', CRI, "enable_cdi = false", '"""'],
    ["[metrics]", "enable_cdi = false", "matrix = [", "[1, 2],", "]"],
    [f"{RUNC}]", 'runtime_type = "io.containerd.runc.v2"', "pod_annotations = ['a/*']"],
    [f"{RUNC}.options]", "SystemdCgroup = true", "Ratio = 1e3"],
]


@st.composite
def generate_configs(draw):
    tables = draw(st.lists(st.sampled_from(OTHER_TABLES), unique_by=tuple))
    if draw(st.booleans()):
        cri = [draw(HEADERS), 'sandbox_image = "pause"', draw(CDI_SETTING_LINES)]
        tables.insert(draw(st.integers(0, len(tables))), cri)
    lines = ["version = 2"]
    for table in tables:
        lines += [*draw(st.lists(IRRELEVANT_LINES, max_size=2)), *table]
    ending = draw(st.sampled_from(["\n", "\r\n"]))
    return (
        draw(st.sampled_from(["", "\ufeff"]))
        + ending.join(lines)
        + ending * draw(st.integers(0, 2))
    )


def parse_config(text):
    return tomllib.loads(text.removeprefix("\ufeff"))


def flatten_settings(table, prefix=()):
    return {
        path: value
        for key, entry in table.items()
        for path, value in (
            flatten_settings(entry, (*prefix, key))
            if isinstance(entry, dict)
            else {(*prefix, key): entry}
        ).items()
    }


@given(generate_configs())
def test_enabling_cdi_changes_one_setting_and_reverts_exactly(text):
    with tempfile.TemporaryDirectory() as root:
        fake_host = FakeHost(root, {CONFIG: text})

        assert fake_host.configure().enables_cdi
        after = fake_host.read_files()[CONFIG]

        assert flatten_settings(parse_config(after)) == flatten_settings(parse_config(text)) | {
            (*KEYS, "enable_cdi"): True
        }
        assert len(after.splitlines()) - len(text.splitlines()) <= 2
        assert len(set(text.splitlines()) - set(after.splitlines())) <= 1
        assert fake_host.configure().staged.changes == {}
        assert fake_host.revert_edits() == fake_host.original_files


@given(generate_configs(), st.booleans(), st.data())
def test_handler_copies_default_runtime_and_revert_keeps_later_edits(text, edit, data):
    with tempfile.TemporaryDirectory() as root:
        fake_host = FakeHost(root, {CONFIG: text})

        assert fake_host.configure(nvidia="Host").adds_handler
        after = fake_host.read_files()[CONFIG]

        runtimes = get_nested(parse_config(after), *KEYS, "containerd", "runtimes")
        options = runtimes["runc"].get("options", {})
        assert runtimes["nvidia"]["options"] == options | {"BinaryName": PROGRAM}
        if edit:
            old, new = data.draw(
                st.sampled_from([("version = 2", "# Mine\nversion = 2"), ('"pause"', '"mine"')])
            )
            fake_host.write_files({CONFIG: after.replace(old, new)})
            text = text.replace(old, new)
        assert fake_host.revert_edits()[CONFIG] == text


@given(st.text())
def test_arbitrary_text_is_edited_or_rejected_with_reason(text):
    with tempfile.TemporaryDirectory() as root:
        fake_host = FakeHost(root, {CONFIG: text})

        config_plan = fake_host.configure()

        assert config_plan.enables_cdi or (
            CONFIG in config_plan.cdi_error and not fake_host.read_changed_files()
        )
        assert fake_host.revert_edits() == fake_host.original_files


@pytest.mark.parametrize(
    ("edit", "kept"),
    [
        (("= true  # Added", "= false  # Added"), {"enable_cdi": False}),
        (("true  # Added by Stoker.\n", "true\n"), {"enable_cdi": True}),
        (("true  # Added by Stoker.\n", "true  # Added by Stoker.\nmine = 1\n"), {"mine": 1}),
    ],
)
def test_revert_keeps_lines_modified_by_admin(tmp_path, edit, kept):
    fake_host = FakeHost(tmp_path, {CONFIG: "version = 2\n[grpc]\nuid = 0\n"})
    fake_host.configure()
    fake_host.write_files({CONFIG: fake_host.read_files()[CONFIG].replace(*edit)})

    result = parse_config(fake_host.revert_edits()[CONFIG])

    assert (get_nested(result, *KEYS), result["grpc"]) == (kept, {"uid": 0})


@pytest.mark.parametrize(
    ("addition", "kept"),
    [
        (f'{CRI[:-1]}.containerd]\ndefault_runtime_name = "nvidia"\n', {"runc", "nvidia"}),
        (f"{CRI[:-1]}.containerd.runtimes.kata]\n", {"runc", "kata"}),
    ],
)
def test_revert_keeps_runtime_that_config_depends_on(tmp_path, addition, kept):
    fake_host = FakeHost(tmp_path, {CONFIG: "version = 2\n"})
    fake_host.configure(cdi=True, nvidia="Host")
    fake_host.write_files({CONFIG: fake_host.read_files()[CONFIG] + addition})

    assert (
        set(
            get_nested(
                parse_config(fake_host.revert_edits()[CONFIG]), *KEYS, "containerd", "runtimes"
            )
        )
        == kept
    )


def test_disabling_handler_removes_it_and_keeps_cdi(tmp_path):
    fake_host = FakeHost(tmp_path, {CONFIG: f"version = 2\n{CRI}\n"})
    fake_host.configure(nvidia="Host")

    fake_host.configure(cdi=True)

    assert get_nested(parse_config(fake_host.read_files()[CONFIG]), *KEYS) == {"enable_cdi": True}
