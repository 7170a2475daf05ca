"""Each runtime adapter, on config files as the runtime's documentation and source describe them."""

import json
import subprocess
import tomllib
from dataclasses import replace

import pytest

from stoker.core.hardware import RuntimeInfo
from stoker.host.runtimes.detect import add_handler_info
from stoker.host.runtimes.process import RuntimeProcess
from stoker.host.runtimes.staged_files import UnsafeEditError
from stoker.host.runtimes.toml_edit import get_nested
from stoker_lab.programs import program
from tests.integration.agent.toolkit.hosts import CRI, PROGRAM, FakeHost

CONFIG = "/etc/containerd/config.toml"
DROP_IN = "/etc/containerd/conf.d/20-site.toml"
CRI_3 = "[plugins.'io.containerd.cri.v1.runtime']"
RUNC = """\
{cri}.containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
{cri}.containerd.runtimes.runc.options]
  SystemdCgroup = true
"""
RUNC_2, RUNC_3 = (RUNC.format(cri=header[:-1]) for header in (CRI, CRI_3))
IMPORTS = 'imports = ["conf.d/*.toml"]\n'
RENDERED = f'# File generated.\nversion = 2\n\n{CRI}\n  sandbox_image = "mine"\n\n{RUNC_2}'
BASE = '{{ template "base" . }}\n'

# The release, the files, and the file that must be edited to enable CDI.
CONTAINERD = {
    "no file": ("1.7", {}, CONFIG),
    "version 1": ("1.7", {CONFIG: '[plugins.cri]\nsandbox_image = "mine"\n'}, CONFIG),
    "only inner tables": ("1.7", {CONFIG: f"version = 2\n{RUNC_2}"}, CONFIG),
    "the default dump": ("1.7", {CONFIG: f"version = 2\n{CRI}\nenable_cdi = false\n"}, CONFIG),
    "a drop-in replaces the table": (
        "1.7",
        {CONFIG: f"version = 2\n{IMPORTS}{CRI}\nenable_cdi = true\n", DROP_IN: RUNC_2},
        DROP_IN,
    ),
    "a drop-in about something else": (
        "1.7",
        {CONFIG: f"version = 2\n{IMPORTS}{RUNC_2}", DROP_IN: 'imports = ["../config.toml"]\n'},
        CONFIG,
    ),
    "version 2 on containerd 2": (
        "2.1",
        {CONFIG: f"version = 2\n{CRI}\nenable_cdi = false\n{RUNC_2}"},
        CONFIG,
    ),
    "version 3 with a drop-in": (
        "2.1",
        {
            CONFIG: f"version = 3\n{IMPORTS}{RUNC_3}",
            DROP_IN: f"version = 3\n{CRI_3}\nenable_cdi = false\n",
        },
        DROP_IN,
    ),
}


def dump_cri_config(config, release):
    containerd = program("containerd" if release == "1.7" else "containerd2")
    arguments = ["--config", config, "config", "dump"] if config.exists() else ["config", "default"]
    dump = subprocess.run([containerd, *arguments], capture_output=True, text=True)
    assert dump.returncode == 0, dump.stderr
    plugin = "io.containerd.grpc.v1.cri" if release == "1.7" else "io.containerd.cri.v1.runtime"
    return tomllib.loads(dump.stdout)["plugins"][plugin]


@pytest.mark.downloads
@pytest.mark.parametrize(("release", "files", "edited"), CONTAINERD.values(), ids=CONTAINERD)
def test_real_containerd_sees_only_intended_changes(tmp_path, release, files, edited):
    fake_host = FakeHost(tmp_path, files)
    before = dump_cri_config(fake_host.host.resolve_path(CONFIG), release)
    assert not before["enable_cdi"]

    fake_host.configure(release)
    assert list(fake_host.read_changed_files()) == [edited]
    assert dump_cri_config(fake_host.host.resolve_path(CONFIG), release) == before | {
        "enable_cdi": True
    }

    fake_host.configure(release, cdi=True, nvidia="Host")
    after = dump_cri_config(fake_host.host.resolve_path(CONFIG), release)["containerd"]
    runc, nvidia = (after["runtimes"][name]["options"] for name in ("runc", "nvidia"))
    systemd = before["containerd"]["runtimes"]["runc"]["options"].get("SystemdCgroup", False)
    assert (after["default_runtime_name"], nvidia["BinaryName"]) == ("runc", PROGRAM)
    assert [options.get("SystemdCgroup", False) for options in (runc, nvidia)] == [systemd] * 2
    assert fake_host.revert_edits() == fake_host.original_files


@pytest.mark.parametrize(
    "options", ["--config /srv/c.toml", "--config=/srv/c.toml", "-c /x -c srv/c.toml"]
)
def test_config_path_comes_from_command_line(tmp_path, options):
    fake_host = FakeHost(
        tmp_path, {CONFIG: RENDERED, "/srv/c.toml": RENDERED}, f"containerd {options}"
    )

    fake_host.configure()

    assert list(fake_host.read_changed_files()) == ["/srv/c.toml"]


@pytest.mark.parametrize(
    ("version", "text", "expected_error"),
    [
        ("v1.6.28", RENDERED, "has no CDI"),
        ("1.7.24", "version = [", "not valid TOML"),
        ("1.7.24", "version = 2\nplugins = {}\n", "cannot add a line"),
        ("1.7.24", "#" * (2**20 + 1), "at most 1 MiB"),
        ("1.7.24", f"x = {'[' * 10**5}", "not valid TOML"),
    ],
    ids=range(5),
)
def test_unsafe_edit_changes_nothing_and_reports_reason(tmp_path, version, text, expected_error):
    fake_host = FakeHost(tmp_path, {CONFIG: text})

    config_plan = fake_host.configure(version)

    assert (
        expected_error in config_plan.cdi_error,
        config_plan.is_needed,
        fake_host.read_changed_files(),
    ) == (True, False, {})


K3S_SOCKET = "/run/k3s/containerd/containerd.sock"
DOCKER_CONFIG = 'disabled_plugins = ["cri"]\n'


def make_rancher_host(root, name, data_directory=None, **templates):
    """Create a host with K3s or RKE2, and with Docker's containerd config.

    K3s's containerd is the k3s binary, which erases its flags from the process title
    (pkg/proctitle). RKE2's is a separate binary, which keeps them.
    """
    data_directory = data_directory or f"/var/lib/rancher/{name}"
    directory = f"{data_directory}/agent/etc/containerd"
    files = {f"{directory}/config.toml.tmpl": text for text in templates.values()}
    files |= {f"{directory}/config.toml": RENDERED, CONFIG: DOCKER_CONFIG}
    command, binary = {
        "k3s": ("containerd", "k3s"),
        "rke2": (f"containerd -c {directory}/config.toml", "containerd"),
    }[name]
    exe = f"{data_directory}/data/0a1b2c/bin/{binary}"
    return FakeHost(root, files, command, K3S_SOCKET, exe), directory


@pytest.mark.parametrize("data_directory", ["/var/lib/rancher/k3s", "/data/my k3s"])
def test_k3s_edits_its_data_directory_and_not_docker_config(tmp_path, data_directory):
    fake_host, directory = make_rancher_host(tmp_path, "k3s", data_directory)

    fake_host.configure()

    names = ("config.toml", "config.toml.tmpl", "config-v3.toml.tmpl")
    assert fake_host.read_changed_files().keys() == {f"{directory}/{name}" for name in names}
    assert f"{directory}/config.toml" in fake_host.adapter.check_command


@pytest.mark.parametrize("exe", ["/usr/bin/containerd", "/var/lib/rancher/k3s/data/0a1b2c/bin/k3s"])
def test_k3s_is_not_edited_if_data_directory_is_unknown(tmp_path, exe):
    fake_host = FakeHost(tmp_path, {CONFIG: DOCKER_CONFIG}, "containerd", K3S_SOCKET, exe)

    with pytest.raises(UnsafeEditError, match=f"data directory of K3s.*{exe}"):
        fake_host.configure()

    assert fake_host.read_changed_files() == {}


@pytest.mark.parametrize("rolled_back", [True, False])
def test_recorded_edits_to_docker_config_are_ignored_on_k3s_and_reverted(tmp_path, rolled_back):
    """The journal may list edits that an earlier release made to Docker's config on a K3s node."""
    fake_host, directory = make_rancher_host(tmp_path, "k3s")
    process = fake_host.process
    fake_host.process = replace(process, arguments=("containerd", "-c", CONFIG))
    fake_host.configure()
    fake_host.process = process
    assert CONFIG in fake_host.read_changed_files()
    if rolled_back:
        fake_host.write_files(
            {path: fake_host.original_files.get(path) for path in fake_host.read_changed_files()}
        )
    docker_config = fake_host.read_files()[CONFIG]

    fake_host.configure()

    assert "enable_cdi = true" in fake_host.read_files()[f"{directory}/config.toml.tmpl"]
    assert fake_host.read_files()[CONFIG] == docker_config
    assert fake_host.revert_edits() == fake_host.original_files


@pytest.mark.downloads
@pytest.mark.parametrize(("name", "expected_name"), [("k3s", "K3s"), ("rke2", "RKE2")])
def test_default_k3s_keeps_base_template_and_cdi_after_upgrade(tmp_path, name, expected_name):
    fake_host, directory = make_rancher_host(tmp_path, name)
    config = fake_host.host.resolve_path(f"{directory}/config.toml")
    before = dump_cri_config(config, "1.7")

    fake_host.configure("v1.7.23-k3s2")

    assert (fake_host.adapter.name, "control plane" in fake_host.adapter.disruption) == (
        expected_name,
        True,
    )
    assert fake_host.adapter.check_command[0].endswith("/bin/containerd")
    files = fake_host.read_files()
    assert files[f"{directory}/config.toml.tmpl"].replace(BASE, RENDERED) == config.read_text()
    assert dump_cri_config(config, "1.7") == before | {"enable_cdi": True}
    upgraded = tmp_path / "upgraded.toml"
    v3_template = files[f"{directory}/config-v3.toml.tmpl"]
    upgraded.write_text(v3_template.replace(BASE, f"version = 3\n{RUNC_3}"))
    assert dump_cri_config(upgraded, "2.1")["enable_cdi"]
    upgraded.unlink()
    assert fake_host.revert_edits() == fake_host.original_files


def test_revert_keeps_base_of_k3s_template_extended_by_admin(tmp_path):
    fake_host, directory = make_rancher_host(tmp_path, "k3s")
    template = f"{directory}/config.toml.tmpl"
    fake_host.configure()
    fake_host.write_files({template: fake_host.read_files()[template] + "[debug]\n"})

    assert fake_host.revert_edits() == fake_host.original_files | {template: f"{BASE}[debug]\n"}


def test_custom_k3s_template_gets_one_line(tmp_path):
    custom_template = RENDERED.replace("mine", "{{ .NodeConfig.AgentConfig.PauseImage }}")
    fake_host, directory = make_rancher_host(tmp_path, "k3s", template=custom_template)

    fake_host.configure()

    added = f"{CRI}\n  enable_cdi = true  # Added by Stoker.\n"
    assert fake_host.read_changed_files() == {
        f"{directory}/config.toml.tmpl": custom_template.replace(f"{CRI}\n", added),
        f"{directory}/config.toml": RENDERED.replace(f"{CRI}\n", added),
    }
    assert fake_host.revert_edits() == fake_host.original_files


@pytest.mark.parametrize(
    ("template", "expected_error"),
    [
        (f"{BASE}[debug]\n", "cannot be declared again"),
        (
            f"{{{{ if .A }}}}\n{CRI}\n{{{{ else }}}}\n{CRI}\n{{{{ end }}}}\n",
            "no unambiguous position",
        ),
    ],
)
def test_uneditable_k3s_template_is_unchanged(tmp_path, template, expected_error):
    fake_host, _ = make_rancher_host(tmp_path, "k3s", template=template)

    config_plan = fake_host.configure()

    assert (
        expected_error in config_plan.cdi_error,
        config_plan.is_needed,
        fake_host.read_changed_files(),
    ) == (True, False, {})


def test_k3s_handler_needs_restart_but_no_edit(tmp_path):
    fake_host, _ = make_rancher_host(tmp_path, "k3s")

    config_plan = fake_host.configure("v2.1.4-k3s1", cdi=True, nvidia="Host")

    assert (config_plan.is_needed, fake_host.read_changed_files()) == (True, {})


@pytest.mark.parametrize("managed", [True, False])
def test_k0s_gets_drop_in_unless_config_is_unmanaged(tmp_path, managed):
    main = "/etc/k0s/containerd.toml"
    generated = '# k0s_managed=true\nversion = 2\nimports = ["/run/k0s/containerd-cri.toml"]\n'
    files = {main: generated if managed else RENDERED, "/run/k0s/containerd-cri.toml": RENDERED}
    command = f"/var/lib/k0s/bin/containerd --root=/var/lib/k0s/containerd --config={main}"
    fake_host = FakeHost(tmp_path, files, command, "/run/k0s/containerd.sock")

    fake_host.configure(nvidia="Host")

    ((path, text),) = fake_host.read_changed_files().items()
    assert path == ("/etc/k0s/containerd.d/zz-stoker.toml" if managed else main)
    cri = tomllib.loads(text)["plugins"]["io.containerd.grpc.v1.cri"]
    assert cri["enable_cdi"]
    assert get_nested(cri, "containerd", "runtimes", "nvidia", "options", "SystemdCgroup")
    assert (fake_host.adapter.restarts_itself, not fake_host.adapter.disruption) == (
        managed,
        managed,
    )
    assert fake_host.revert_edits() == fake_host.original_files


def test_microk8s_template_is_edited_and_reverted_after_snap_refresh(tmp_path):
    snap = tmp_path / "var/snap/microk8s"
    template = RENDERED.replace("mine", "${SNAP_DATA}")
    args = "/var/snap/microk8s/7/args"
    files = {f"{args}/containerd-template.toml": template, f"{args}/containerd.toml": RENDERED}
    command = f"/snap/microk8s/7/bin/containerd --config {args}/containerd.toml"
    fake_host = FakeHost(tmp_path, files, command, "/var/snap/microk8s/common/run/containerd.sock")
    (snap / "current").symlink_to("7")

    fake_host.configure(nvidia="Host")

    edited = fake_host.read_changed_files()
    rendered = edited[f"{args}/containerd-template.toml"].replace("${SNAP_DATA}", "mine")
    assert rendered == edited[f"{args}/containerd.toml"]
    assert all(fragment in rendered for fragment in ("enable_cdi = true", PROGRAM))
    (snap / "7").rename(snap / "8")
    (snap / "current").unlink()
    (snap / "current").symlink_to("8")
    assert (
        fake_host.revert_edits()["/var/snap/microk8s/8/args/containerd-template.toml"] == template
    )


def test_crio_needs_drop_in_only_for_handler(tmp_path):
    packaged = (
        '[crio.runtime]\ndefault_runtime = "crun"\n[crio.runtime.runtimes.crun]\n'
        'runtime_path = "/usr/libexec/crio/crun"\nruntime_root = "/run/crun"\n'
        'monitor_path = "/usr/libexec/crio/conmon"\n'
    )
    fake_host = FakeHost(
        tmp_path, {"/etc/crio/crio.conf.d/10-crio.conf": packaged}, "/usr/bin/crio"
    )
    assert not fake_host.configure("1.33", "cri-o", cdi=True).is_needed

    fake_host.configure("1.33", "cri-o", cdi=True, nvidia="Host")

    ((path, text),) = fake_host.read_changed_files().items()
    assert path == "/etc/crio/crio.conf.d/99-stoker.conf"
    handler = {"runtime_path": PROGRAM, "runtime_type": "oci"}
    handler["monitor_path"] = "/usr/libexec/crio/conmon"
    assert tomllib.loads(text) == {"crio": {"runtime": {"runtimes": {"nvidia": handler}}}}
    runtime = add_handler_info(fake_host.host, RuntimeInfo("cri-o", "1.33"), "/run/crio/crio.sock")
    assert (runtime.has_nvidia_handler, runtime.default_is_nvidia) == (True, False)
    assert fake_host.revert_edits() == fake_host.original_files


@pytest.mark.parametrize(
    ("daemon", "arguments", "default"),
    [
        ({"default-runtime": "nvidia"}, "", True),
        ({"default-runtime": "gpu", "runtimes": {"gpu": {"path": PROGRAM}}}, "", True),
        ({}, "--default-runtime=nvidia", True),
        ({"default-runtime": "nvidia"}, "--config-file /other.json", False),
        ({"runtimes": {"nvidia": {"path": PROGRAM}}}, "", False),
        ([], "", False),
    ],
)
def test_docker_is_not_edited_and_default_runtime_is_detected(tmp_path, daemon, arguments, default):
    files = {
        "/etc/docker/daemon.json": json.dumps(daemon),
        "/run/docker.pid": "7\n",
        "/proc/7/cmdline": "\0".join(["dockerd", *arguments.split(), ""]),
    }
    fake_host = FakeHost(tmp_path, files)
    for link in ("exe", "cwd"):
        (tmp_path / "proc/7" / link).symlink_to("/nowhere")

    config_plan = fake_host.configure("28.0", "docker", nvidia="Host")

    assert (
        add_handler_info(fake_host.host, RuntimeInfo("docker", "28.0"), "").default_is_nvidia
        is default
    )
    assert not config_plan.is_needed
    assert ("cri-dockerd" in config_plan.cdi_error, "nvidia-ctk" in config_plan.handler_error) == (
        True,
        True,
    )


def test_runtime_process_has_unit_and_ancestors(tmp_path):
    files = {
        "/proc/9/cmdline": "containerd\0-c\0c.toml\0",
        "/proc/9/cgroup": "0::/../../system.slice/k3s-edge.service\n",
        "/proc/9/status": "Pid:\t9\nPPid:\t5\n",
        "/proc/5/status": "PPid:\t1\n",
    }
    fake_host = FakeHost(tmp_path, files)
    (tmp_path / "proc/9/exe").symlink_to("/data/bin/k3s (deleted)")
    (tmp_path / "proc/9/cwd").symlink_to("/srv")

    process = RuntimeProcess.from_pid(fake_host.host, 9)

    assert (process.program, process.get_path_option("c", default="")) == (
        "/data/bin/k3s",
        "/srv/c.toml",
    )
    assert (process.units, process.ancestry_pids) == (("k3s-edge.service",), (9, 5))
