"""The chart's CDI directories in the config of a runtime in which Stoker enables CDI."""

from dataclasses import replace

import pytest

from stoker.api.toolkit import Toolkit
from stoker.core.hardware import RuntimeInfo
from stoker.core.node_paths import NodePaths
from stoker.host.runtimes.plan import is_satisfied
from stoker.host.runtimes.staged_files import StagedFiles
from tests.integration.agent.toolkit.hosts import CRI, FakeHost
from tests.integration.agent.toolkit.test_runtime_adapters import (
    BASE,
    CONFIG,
    RENDERED,
    dump_cri_config,
    make_rancher_host,
)

CDI_DISABLED = f"version = 2\n{CRI}\n  enable_cdi = false\n"
CONFIGS = {
    "no file": {},
    "no list": {CONFIG: CDI_DISABLED},
    "the default dump": {CONFIG: f'{CDI_DISABLED}  cdi_spec_dirs = ["/etc/cdi", "/var/run/cdi"]\n'},
    "several lines": {
        CONFIG: f'{CDI_DISABLED}cdi_spec_dirs = [\n  "/etc/cdi",  # [usual]\n\n]\n[debug]\n'
    },
}


def set_cdi_paths(fake_host, static="", dynamic=""):
    fake_host.host = replace(fake_host.host, paths=NodePaths("", static, dynamic))
    return fake_host


@pytest.mark.downloads
@pytest.mark.parametrize("files", CONFIGS.values(), ids=CONFIGS)
def test_cdi_directories_follow_chart_values_and_are_reverted(tmp_path, files):
    fake_host, reference_host = (
        FakeHost(tmp_path / "set", files),
        FakeHost(tmp_path / "unset", files),
    )
    reference_host.configure()

    def read_cdi_settings():
        cri = dump_cri_config(fake_host.host.resolve_path(CONFIG), "1.7")
        return cri["enable_cdi"], cri["cdi_spec_dirs"]

    set_cdi_paths(fake_host, "/opt/cdi", "/run/one").configure()
    assert read_cdi_settings() == (True, ["/opt/cdi", "/run/one"])
    assert not fake_host.configure(cdi=True).is_needed
    set_cdi_paths(fake_host, dynamic="/run/two").configure(cdi=True)
    assert read_cdi_settings() == (True, ["/etc/cdi", "/run/two"])
    set_cdi_paths(fake_host).configure(cdi=True)
    assert fake_host.read_files() == reference_host.read_files()
    set_cdi_paths(fake_host, "/opt/cdi", "/run/one").configure(cdi=True)
    assert read_cdi_settings() == (True, ["/opt/cdi", "/run/one"])
    assert fake_host.revert_edits() == fake_host.original_files


@pytest.mark.downloads
def test_default_k3s_gets_cdi_directories_above_base_template(tmp_path):
    fake_host, directory = make_rancher_host(tmp_path, "k3s")
    config = fake_host.host.resolve_path(f"{directory}/config.toml")

    set_cdi_paths(fake_host, dynamic="/run/one").configure()
    set_cdi_paths(fake_host, dynamic="/run/two").configure(cdi=True)

    template = fake_host.read_files()[f"{directory}/config.toml.tmpl"]
    assert template.replace(BASE, RENDERED) == config.read_text()
    assert dump_cri_config(config, "1.7")["cdi_spec_dirs"] == ["/etc/cdi", "/run/two"]
    assert not fake_host.configure(cdi=True).is_needed
    assert fake_host.revert_edits() == fake_host.original_files


def test_cdi_directories_are_unchanged_if_cdi_was_already_enabled(tmp_path):
    fake_host = FakeHost(tmp_path, {CONFIG: CDI_DISABLED.replace("false", "true")})

    assert not set_cdi_paths(fake_host, dynamic="/run/one").configure(cdi=True).is_needed


def test_chart_value_set_after_enabling_cdi_is_detected(tmp_path):
    fake_host = FakeHost(tmp_path, {CONFIG: CDI_DISABLED})
    fake_host.configure()
    staged = StagedFiles(set_cdi_paths(fake_host, dynamic="/run/one").host, fake_host.edits)

    assert not is_satisfied(Toolkit(), RuntimeInfo("containerd", "1.7", ("/etc/cdi",)), staged)
    assert is_satisfied(Toolkit(), RuntimeInfo("containerd", "1.7", ("/run/one",)), staged)


def test_cdi_is_enabled_even_if_directory_list_cannot_be_edited(tmp_path):
    text = CDI_DISABLED + "cdi_spec_dirs = [\n" + '"/etc/cdi",\n' * 20 + "]\n"

    config_plan = set_cdi_paths(FakeHost(tmp_path, {CONFIG: text}), dynamic="/run/one").configure()

    assert (config_plan.enables_cdi, "cannot add a line" in config_plan.cdi_error) == (True, True)
