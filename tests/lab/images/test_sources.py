"""Downloads from Debian, conda-forge and Kubernetes' releases, each served by a local mirror."""

import hashlib
import io
import json
import lzma
import os
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker_lab import programs
from stoker_lab.downloads import conda, debian
from stoker_lab.downloads.architecture import get_host_architecture
from stoker_lab.downloads.debian_index import PackageIndex
from stoker_lab.errors import LabError

pytestmark = pytest.mark.usefixtures("cache")


def compute_sha256(content):
    return hashlib.sha256(content).hexdigest()


def build_tar(files, compression):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def build_deb(files):
    members = {
        "debian-binary": b"2.0\n",
        "control.tar.xz": build_tar({"./control": b""}, "xz"),
        "data.tar.xz": build_tar(files, "xz"),
    }
    archive = b"!<arch>\n"
    for name, content in members.items():
        header = f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n"
        archive += header.encode() + content + b"\n" * (len(content) % 2)
    return archive


def render_paragraph(name, version, depends="", checksum="0"):
    return (
        f"Package: {name}\nVersion: {version}\nDepends: {depends}\n"
        f"Filename: pool/{name}_{version}.deb\nSHA256: {checksum}\n"
    )


@pytest.fixture
def publish_debian(site, monkeypatch):
    monkeypatch.setenv("STOKER_LAB_DEBIAN_MIRROR", site.url)

    def publish(*packages):
        site.files.clear()
        paragraphs = []
        for name, version, depends in packages:
            content = build_deb({f"./usr/bin/{name}": version.encode()})
            site.files[f"/pool/{name}_{version}.deb"] = content
            paragraphs.append(render_paragraph(name, version, depends, compute_sha256(content)))
        name = f"main/binary-{get_host_architecture().name}/Packages.xz"
        index = site.files[f"/dists/trixie/{name}"] = lzma.compress("\n".join(paragraphs).encode())
        site.files["/dists/trixie/InRelease"] = (
            f"SHA256:\n {compute_sha256(index)} 1 {name}\n".encode()
        )

    return publish


def read_installed_versions(root):
    return {path.name: path.read_text() for path in (root / "usr/bin").iterdir()}


def test_debian_package_is_unpacked_with_dependencies_and_cached(publish_debian, site):
    publish_debian(
        ("tool", "1:2.1-3", "liba:any (>= 1) | libb, dpkg"),
        *[(name, "1", "tool") for name in ("liba", "libb", "dpkg")],
    )
    root = debian.unpack_packages("tool 2.1", dependencies=True, without=["dpkg"])
    assert read_installed_versions(root) == {"tool": "1:2.1-3", "liba": "1"}
    site.requests.clear()
    assert debian.unpack_packages("tool 2.1", dependencies=True, without=["dpkg"]) == root
    assert site.requests == []


def test_superseded_debian_package_is_found_in_new_index(publish_debian):
    publish_debian(("first", "1", ""), ("tool", "2.1-1", ""))
    debian.unpack_packages("first")
    publish_debian(("first", "1", ""), ("tool", "2.1-2", ""))
    assert read_installed_versions(debian.unpack_packages("tool 2.1")) == {"tool": "2.1-2"}


def test_other_series_is_rejected(publish_debian):
    publish_debian(("tool", "2.10-1", ""))
    with pytest.raises(LabError, match=r"has no tool 2\.1, only 2\.10-1"):
        debian.unpack_packages("tool 2.1")


@pytest.mark.parametrize("suffix", [".deb", "Packages.xz"])
def test_debian_checksum_mismatch_is_rejected(publish_debian, site, suffix):
    publish_debian(("tool", "1", ""))
    (path,) = [path for path in site.files if path.endswith(suffix)]
    site.files[path] += b"\n"
    with pytest.raises(LabError, match=f"{path}: its SHA-256"):
        debian.unpack_packages("tool")


def test_invalid_release_file_is_reported(publish_debian, site):
    site.files["/dists/trixie/InRelease"] = b"<html>Sign in to use this network</html>"
    with pytest.raises(LabError, match="InRelease does not list"):
        debian.unpack_packages("tool")


@given(st.lists(st.tuples(*[st.integers(0, 12)] * 3), min_size=1), st.sampled_from(["", "1:"]))
def test_newest_version_in_series_is_selected(versions, epoch):
    text = "\n".join(render_paragraph("tool", f"{epoch}{a}.{b}.{c}~ds1-1") for a, b, c in versions)
    newest = max(version for version in versions if version[:2] == versions[0][:2])
    package = PackageIndex("a suite", "", text).find_package("tool {}.{}".format(*newest))
    assert str(package.version) == "{}{}.{}.{}~ds1-1".format(epoch, *newest)


def build_conda_channel():
    """Return the files of a channel with one package, whose program contains its prefix."""
    placeholder, subdir = "/opt/anaconda1anaconda2anaconda3", get_host_architecture().conda
    record = {"name": "tool", "version": "1.2", "build": "0", "build_number": 0, "subdir": subdir}
    path = {"_path": "bin/tool", "path_type": "hardlink", "file_mode": "text"}
    paths = {"paths_version": 1, "paths": [path | {"prefix_placeholder": placeholder}]}
    files = {
        "bin/tool": placeholder.encode(),
        "info/index.json": json.dumps(record).encode(),
        "info/paths.json": json.dumps(paths).encode(),
    }
    package = build_tar(files, "bz2")
    index = {"packages": {"tool-1.2-0.tar.bz2": record | {"sha256": compute_sha256(package)}}}
    return {
        f"/forge/{subdir}/tool-1.2-0.tar.bz2": package,
        f"/forge/{subdir}/repodata.json": json.dumps(index).encode(),
        "/forge/noarch/repodata.json": b'{"packages": {}}',
    }


@pytest.fixture
def channel(site, monkeypatch):
    monkeypatch.setenv("STOKER_LAB_CONDA_CHANNEL", f"{site.url}/forge")
    site.files |= build_conda_channel()
    return site


async def test_conda_package_has_final_prefix_and_is_cached(channel):
    prefix = conda.unpack_packages("tool 1.2")
    assert (prefix / "bin/tool").read_text() == str(prefix)
    channel.requests.clear()
    assert conda.unpack_packages("tool 1.2") == prefix
    assert channel.requests == []


def test_conda_checksum_mismatch_is_rejected(channel):
    channel.files[f"/forge/{get_host_architecture().conda}/tool-1.2-0.tar.bz2"] += b"\n"
    with pytest.raises(LabError, match="its SHA-256"):
        conda.unpack_packages("tool 1.2")


def test_missing_conda_version_is_reported(channel):
    with pytest.raises(LabError, match=r"has no tool 1\.3"):
        conda.unpack_packages("tool 1.3")


def test_missing_conda_index_is_reported(channel):
    channel.files.clear()
    with pytest.raises(LabError, match="cannot read the index"):
        conda.unpack_packages("tool 1.2")


def test_conda_index_uses_ssl_cert_file(private_site, monkeypatch):
    site, ca_certificate = private_site
    site.files |= build_conda_channel()
    monkeypatch.setenv("STOKER_LAB_CONDA_CHANNEL", f"{site.url}/forge")
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_certificate))
    assert (conda.unpack_packages("tool 1.2") / "bin/tool").exists()


def test_conda_index_uses_proxy(channel, start_site, monkeypatch):
    proxy = start_site()
    proxy.files |= {channel.url + path: body for path, body in channel.files.items()}
    monkeypatch.setenv("http_proxy", proxy.url)
    assert (conda.unpack_packages("tool 1.2") / "bin/tool").exists()
    assert channel.requests == []


def test_arm64_downloads_kubernetes_release_binaries(site, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    monkeypatch.setenv("STOKER_LAB_KUBERNETES_RELEASES", site.url)
    path = "/v1.30.3/bin/linux/arm64/kubelet"
    site.files |= {path: b"a kubelet", f"{path}.sha256": compute_sha256(b"a kubelet").encode()}
    kubelet = programs.program("kubelet", kubernetes="1.30")
    assert kubelet.read_bytes() == b"a kubelet"
    assert os.access(kubelet, os.X_OK)
