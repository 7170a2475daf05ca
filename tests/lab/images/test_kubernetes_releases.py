"""Selecting a Kubernetes release by version or by directory."""

from hashlib import sha256

import pytest

from stoker_lab.downloads.architecture import get_host_architecture
from stoker_lab.errors import InputError, LabError
from stoker_lab.kubernetes_releases import PACKAGES, resolve_version
from stoker_lab.programs import program


def create_binaries(directory, version):
    directory.mkdir(exist_ok=True)
    for name in PACKAGES:
        (directory / name).write_text(f"#!/bin/sh\necho Kubernetes {version}\n")
        (directory / name).chmod(0o755)
    return directory


@pytest.mark.parametrize("release", ["1.30", "v1.30", "1.30.3", "v1.30.3"])
def test_version_spellings_resolve_to_the_pinned_release(release):
    assert resolve_version(release) == "1.30.3"


@pytest.mark.parametrize("release", ["", "1", "latest", "1.37.x", "/no/such/directory"])
def test_invalid_release_is_rejected(release):
    with pytest.raises(InputError, match="neither a version"):
        resolve_version(release)


@pytest.mark.parametrize("release", ["1.3", "1.28.15"])
def test_release_below_the_minimum_is_rejected(release):
    with pytest.raises(InputError, match=r"1\.29 or later"):
        resolve_version(release)


@pytest.mark.parametrize("release", ["1.37", "v1.37.4"])
def test_unpinned_version_comes_from_the_official_downloads(release, site, cache, monkeypatch):
    monkeypatch.setenv("STOKER_LAB_KUBERNETES_RELEASES", site.url)
    path = f"/v1.37.4/bin/linux/{get_host_architecture().name}/kubelet"
    site.files |= {
        "/stable-1.37.txt": b"v1.37.4\n",
        path: b"a kubelet",
        f"{path}.sha256": sha256(b"a kubelet").hexdigest().encode(),
    }

    assert program("kubelet", kubernetes=release).read_bytes() == b"a kubelet"


@pytest.mark.parametrize("release", ["1.99", "1.99.1"])
def test_unavailable_version_suggests_a_directory(release, site, cache, monkeypatch):
    monkeypatch.setenv("STOKER_LAB_KUBERNETES_RELEASES", site.url)

    with pytest.raises(LabError, match=r"Kubernetes 1\.99.*404.*--kubernetes DIRECTORY"):
        program("kubelet", kubernetes=release)


def test_directory_resolves_to_its_version_and_outlives_its_source(tmp_path, cache):
    directory = create_binaries(tmp_path / "my binaries", "v1.37.4")

    version = resolve_version(str(directory))
    (directory / "kubelet").unlink()

    assert version.startswith("1.37.4+local.")
    assert resolve_version(version) == version
    assert "v1.37.4" in program("kubelet", kubernetes=version).read_text()


def test_rebuilt_binaries_get_a_new_cache_entry(tmp_path, cache):
    directory = create_binaries(tmp_path / "bin", "v1.37.4")
    first_version = resolve_version(str(directory))
    (directory / "kubelet").write_text("#!/bin/sh\necho rebuilt\n")

    assert "rebuilt" in program("kubelet", kubernetes=str(directory)).read_text()
    assert "rebuilt" not in program("kubelet", kubernetes=first_version).read_text()


def test_incomplete_directory_names_the_missing_binaries(tmp_path, cache):
    directory = create_binaries(tmp_path / "bin", "v1.37.4")
    (directory / "kubelet").unlink()
    (directory / "kubectl").chmod(0o644)

    with pytest.raises(InputError, match="no executable kubelet, kubectl"):
        resolve_version(str(directory))


def test_build_without_a_version_is_rejected(tmp_path, cache):
    with pytest.raises(InputError, match=r"printed 'Kubernetes v0\.0\.0-master'"):
        resolve_version(str(create_binaries(tmp_path / "bin", "v0.0.0-master")))
