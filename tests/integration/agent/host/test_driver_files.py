"""Discovery of the driver's files, and the container edits that are built from them."""

import os
import platform
import struct
import subprocess
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stoker.api.toolkit import Toolkit
from stoker.core.hardware import DriverFiles
from stoker.host.cdi_hook import INSTALLED_PATH, CDIHook, find_hook
from stoker.host.commands import run_nvidia_smi
from stoker.host.container_edits import ContainerEditsBuilder
from stoker.host.driver_files import find_driver
from stoker.host.filesystem import HostFilesystem
from tests.support.cluster import ROOT
from tests.support.hook import make_hook_script

VERSION = "580.95.05"
LIBCUDA = f"libcuda.so.{VERSION}"
TRIPLET = f"{platform.machine()}-linux-gnu"


@pytest.fixture(scope="module")
def libcuda(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "built"
    command = ["cc", "-shared", "-nostdlib", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", path]
    subprocess.run(command, input=b"int x;", check=True)
    return path.read_bytes()


def set_elf_machine(library, machine_code):
    return library[:18] + struct.pack("<H", machine_code) + library[20:]


def create_file(host, path, content=b"", link=None):
    target = host.root / path.lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.symlink_to(link) if link else target.write_bytes(content)


@pytest.mark.parametrize(
    "directory",
    [f"/usr/lib/{TRIPLET}", "/usr/lib64", "/usr/lib", "/home/kubernetes/bin/nvidia/lib64"],
)
def test_driver_is_found_in_distribution_directories(host, libcuda, directory):
    create_file(host, f"{directory}/{LIBCUDA}", libcuda)

    assert find_driver(host, VERSION).libraries == {"libcuda.so.1": f"{directory}/{LIBCUDA}"}


def test_absolute_symlinks_resolve_within_host_root(host, libcuda):
    create_file(host, f"/nix/store/a/lib/{LIBCUDA}", libcuda)
    create_file(host, "/run/opengl-driver", link="/nix/store/a")
    create_file(host, "/opt/smi", b"program")
    create_file(host, "/usr/bin/nvidia-smi", link="../../../../opt/smi")
    create_file(host, "/usr/bin/nvidia-debugdump", link="nvidia-debugdump")

    files = find_driver(host, VERSION)

    assert files.libraries == {"libcuda.so.1": f"/nix/store/a/lib/{LIBCUDA}"}
    assert files.programs == {"nvidia-smi": "/opt/smi"}


def test_symlink_loop_is_treated_as_missing_file(host, libcuda):
    create_file(host, f"/usr/lib64/{LIBCUDA}", libcuda)
    for path in ("/run/nvidia-persistenced", "/usr/lib", "/etc/ld.so.conf", "/lib"):
        create_file(host, path, link=path)

    assert list(find_driver(host, VERSION).libraries) == ["libcuda.so.1"]


def test_linker_directories_are_searched_except_cuda_compat(host, libcuda):
    create_file(host, "/etc/ld.so.conf", b"include ld.so.conf.d/*.conf\ninclude /etc/ld.so.conf")
    create_file(host, "/etc/ld.so.conf.d/a.conf", b"/usr/local/cuda/compat\n/opt/gpu # ours\n")
    create_file(host, f"/usr/local/cuda/compat/{LIBCUDA}", libcuda)
    assert find_driver(host, VERSION) is None

    create_file(host, f"/opt/gpu/{LIBCUDA}", libcuda)
    assert find_driver(host, VERSION).libraries == {"libcuda.so.1": f"/opt/gpu/{LIBCUDA}"}


def test_search_paths_take_priority(host, libcuda):
    for directory in ("/usr/lib64", "/mine"):
        create_file(host, f"{directory}/{LIBCUDA}", libcuda)

    assert find_driver(host, VERSION, ["/mine"]).libraries["libcuda.so.1"] == f"/mine/{LIBCUDA}"


def test_loaded_version_is_preferred_over_other_versions(host, libcuda):
    create_file(host, "/usr/lib64/libcuda.so.590.44", libcuda)
    assert find_driver(host, VERSION).version == "590.44"

    create_file(host, f"/usr/lib64/{LIBCUDA}", libcuda)
    assert find_driver(host, VERSION).libraries == {"libcuda.so.1": f"/usr/lib64/{LIBCUDA}"}


def test_arm64_uses_native_libraries_and_directory(host, libcuda):
    create_file(host, f"/usr/lib64/{LIBCUDA}", set_elf_machine(libcuda, 3))  # i386
    assert find_driver(host, VERSION, machine="aarch64") is None

    path = f"/usr/lib/aarch64-linux-gnu/{LIBCUDA}"
    create_file(host, path, set_elf_machine(libcuda, 183))
    files = find_driver(host, VERSION, machine="aarch64")

    assert ContainerEditsBuilder(files, [], {}, "aarch64").build_plain_mounts() == {
        f"{directory}/{name}": path
        for directory in ("/usr/lib/aarch64-linux-gnu", "/usr/lib64")
        for name in ("libcuda.so.1", "libcuda.so")
    }


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.data())
def test_corrupt_library_or_linker_config_is_ignored(host, libcuda, data):
    corrupt = bytearray(libcuda[: data.draw(st.sampled_from([0, 10, 100, 9000, len(libcuda)]))])
    for _ in range(4 if corrupt else 0):
        corrupt[data.draw(st.integers(0, min(len(corrupt), 500) - 1))] = data.draw(
            st.integers(0, 255)
        )
    create_file(host, f"/usr/lib64/{LIBCUDA}", libcuda)
    create_file(host, f"/usr/lib/libnvidia-ml.so.{VERSION}", bytes(corrupt))
    create_file(host, "/etc/ld.so.conf", b"include " + data.draw(st.binary(max_size=20)))

    assert find_driver(host, VERSION).libraries["libcuda.so.1"] == f"/usr/lib64/{LIBCUDA}"


def test_firmware_and_loader_files_map_to_standard_container_paths(host, libcuda):
    create_file(host, f"/usr/lib64/{LIBCUDA}", libcuda)
    create_file(host, "/lib", link="usr/lib")
    create_file(host, f"/usr/lib/firmware/updates/nvidia/{VERSION}/gsp_ga10x.bin")
    create_file(host, "/usr/share/vulkan/icd.d/nvidia_icd.json")

    assert find_driver(host, VERSION).data == {
        f"/lib/firmware/nvidia/{VERSION}/gsp_ga10x.bin": (
            f"/usr/lib/firmware/updates/nvidia/{VERSION}/gsp_ga10x.bin"
        ),
        "/etc/vulkan/icd.d/nvidia_icd.json": "/usr/share/vulkan/icd.d/nvidia_icd.json",
    }


@pytest.mark.parametrize(
    ("root", "library_directory", "linker_config", "search_paths"),
    [
        ("/usr/local/nvidia", "lib64", "", []),
        ("/usr/local/nvidia", "lib", "", []),
        ("/usr/local/nvidia", "lib64", "/usr/local/nvidia/lib64", []),
        ("/home/kubernetes/bin/nvidia", "lib64", "", []),
        ("/opt/gpu", "lib64", "/opt/gpu/lib64/", []),
        ("/opt/gpu", f"lib/{TRIPLET}", f"/opt/gpu/lib/{TRIPLET}", []),
        ("/opt/gpu", "lib64", "", ["/opt/gpu"]),
        ("/opt/gpu", "lib", "", ["/opt/gpu/"]),
        ("/opt/gpu", "lib64", "", ["/opt/gpu/lib64"]),
        ("/opt/gpu/usr", "lib64", "", ["/opt/gpu"]),
    ],
)
def test_all_driver_files_under_a_root_are_mounted(
    host, libcuda, root, library_directory, linker_config, search_paths
):
    firmware = f"firmware/nvidia/{VERSION}/gsp_ga10x.bin"
    expected = {
        f"/usr/lib/{TRIPLET}/libcuda.so.1": f"{root}/{library_directory}/{LIBCUDA}",
        "/usr/bin/nvidia-smi": f"{root}/bin/nvidia-smi",
        "/etc/OpenCL/vendors/nvidia.icd": f"{root}/etc/OpenCL/vendors/nvidia.icd",
        "/etc/vulkan/icd.d/nvidia_icd.json": f"{root}/share/vulkan/icd.d/nvidia_icd.json",
        "/usr/share/glvnd/egl_vendor.d/10_nvidia.json": (
            f"{root}/share/glvnd/egl_vendor.d/10_nvidia.json"
        ),
        f"/lib/{firmware}": f"{root}/lib/{firmware}",
    }
    for path in expected.values():
        create_file(host, path, libcuda)
    create_file(host, "/etc/ld.so.conf", linker_config.encode())

    spec = ContainerEditsBuilder(find_driver(host, VERSION, search_paths), [], {}).build_cdi_spec(
        None
    )

    mounts = {
        mount["containerPath"]: mount["hostPath"] for mount in spec["containerEdits"]["mounts"]
    }
    assert mounts.items() >= expected.items()


def test_gke_has_firmware_and_vulkan_files_directly_under_its_root(host, libcuda):
    root = "/home/kubernetes/bin/nvidia"
    firmware, icd = f"firmware/nvidia/{VERSION}/gsp_ga10x.bin", "vulkan/icd.d/nvidia_icd.json"
    for path in (f"lib64/{LIBCUDA}", firmware, icd):
        create_file(host, f"{root}/{path}", libcuda)

    assert find_driver(host, VERSION).data == {
        f"/lib/{firmware}": f"{root}/{firmware}",
        f"/etc/{icd}": f"{root}/{icd}",
    }


@pytest.mark.parametrize(
    ("loaded_root", "stale_root", "search_paths"),
    [
        ("/usr/local/nvidia", "/usr", []),
        ("/usr", "/usr/local/nvidia", []),
        ("/opt/new", "/opt/old", ["/opt/old", "/opt/new"]),
        ("/usr", "/opt/old", ["/opt/old"]),
    ],
)
def test_programs_and_loader_files_come_from_the_root_of_the_loaded_version(
    host, libcuda, loaded_root, stale_root, search_paths
):
    for root, version in ((loaded_root, VERSION), (stale_root, "570.10")):
        for path in (f"lib64/libcuda.so.{version}", "bin/nvidia-smi", "share/nvidia/nvoptix.bin"):
            create_file(host, f"{root}/{path}", libcuda)

    files = find_driver(host, VERSION, search_paths)

    assert files.programs == {"nvidia-smi": f"{loaded_root}/bin/nvidia-smi"}
    assert list(files.data.values()) == [f"{loaded_root}/share/nvidia/nvoptix.bin"]


async def test_nvidia_smi_loads_libraries_that_the_linker_cache_does_not_list(tmp_path):
    """Like NVIDIA's nvidia-smi, the fake has no RUNPATH and loads NVML by its soname."""
    nvml, smi = tmp_path / f"my driver/libnvidia-ml.so.{VERSION}", tmp_path / "nvidia-smi"
    nvml.parent.mkdir()
    nvml.with_name("libnvidia-ml.so.1").symlink_to(nvml.name)
    subprocess.run(
        ["cc", "-shared", "-Wl,-soname,libnvidia-ml.so.1", "-xc", "-", "-o", nvml],
        input=b'const char *get_name(void) { return "test NVML"; }',
        check=True,
    )
    subprocess.run(
        ["cc", "-Wl,--no-as-needed", nvml, "-xc", "-", "-o", smi],
        input=b"#include <stdio.h>\nconst char *get_name(void); int main() { puts(get_name()); }",
        check=True,
    )
    files = DriverFiles(VERSION, {"libnvidia-ml.so.1": str(nvml)}, {"nvidia-smi": str(smi)})

    assert (
        await run_nvidia_smi(HostFilesystem(tmp_path.parents[-1]), files, timeout_seconds=30)
        == b"test NVML\n"
    )


HOST_HOOK = "/usr/bin/nvidia-cdi-hook"


@pytest.mark.parametrize(
    ("host_version", "expected_with_bundled", "expected_without_bundled"),
    [
        (None, INSTALLED_PATH, None),
        ("devel", INSTALLED_PATH, None),
        ("1.16.2", INSTALLED_PATH, None),
        ("1.17.7", INSTALLED_PATH, None),
        ("1.17.8", INSTALLED_PATH, HOST_HOOK),
        ("1.19.1", INSTALLED_PATH, HOST_HOOK),
        ("1.20.0-rc.1", INSTALLED_PATH, None),
        ("1.20.0", INSTALLED_PATH, None),
        ("1.20.1", INSTALLED_PATH, HOST_HOOK),
        ("1.20.2", HOST_HOOK, HOST_HOOK),
        ("v1.100.0", HOST_HOOK, HOST_HOOK),
    ],
)
def test_hook_is_selected_by_host_version(
    host, tmp_path, host_version, expected_with_bundled, expected_without_bundled
):
    bundled = tmp_path / "bundled"
    create_file(host, HOST_HOOK, make_hook_script(host_version).encode())
    hook = find_hook(host, [], bundled)
    assert (hook and hook.path) == expected_without_bundled

    bundled.write_text(make_hook_script("1.20.3"))
    assert find_hook(host, [], bundled).path == expected_with_bundled


def test_bundled_hook_with_known_defect_is_not_used(host, tmp_path):
    bundled = tmp_path / "bundled"
    bundled.write_text(make_hook_script("1.20.0"))

    assert find_hook(host, [], bundled) is None


def test_hook_gets_only_supported_commands(host, tmp_path):
    bundled, required = tmp_path / "bundled", frozenset({"create-symlinks", "update-ldcache"})
    assert find_hook(host, [], bundled) is None

    bundled.write_text("create-symlinks update-ldcache enable-cuda-compat")
    expected = CDIHook(INSTALLED_PATH, required | {"enable-cuda-compat"}, bundled)
    assert find_hook(host, [], bundled) == expected

    create_file(host, HOST_HOOK, make_hook_script("1.20.3").encode())
    assert find_hook(host, [], bundled) == CDIHook(HOST_HOOK, required)


def test_pinned_toolkit_image_has_hook_with_all_fixes(host, tmp_path):
    image, bundled = Toolkit().image, tmp_path / "bundled"
    bundled.write_text(make_hook_script(None))
    create_file(host, HOST_HOOK, make_hook_script(image.rpartition(":")[2]).encode())

    assert f"ARG TOOLKIT_IMAGE={image}\n" in (ROOT / "Dockerfile").read_text()
    assert find_hook(host, [], bundled).path == HOST_HOOK


def test_bundled_hook_is_not_installed_on_noexec_mount(host, tmp_path, monkeypatch):
    bundled = tmp_path / "bundled"
    bundled.write_text("create-symlinks update-ldcache")
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(f_flag=os.ST_NOEXEC))

    assert find_hook(host, [], bundled) is None


def test_sockets_are_mounted_only_through_cdi():
    """If the source of a plain mount is missing, the runtime creates a directory there."""
    socket = "/run/nvidia-persistenced/socket"
    edits = ContainerEditsBuilder(DriverFiles(VERSION, {}, sockets=(socket,)), [], {})

    (mount,) = edits.build_cdi_spec(None)["containerEdits"]["mounts"]
    assert (mount["hostPath"], "ro" in mount["options"]) == (socket, False)
    assert edits.build_plain_mounts() == {}


def test_every_hook_has_an_explicit_environment():
    """Under runc before 1.3, a hook without `env` inherits the container's (CVE-2025-23266)."""
    commands = {
        "create-symlinks",
        "enable-cuda-compat",
        "update-ldcache",
        "disable-device-node-modification",
    }
    edits = ContainerEditsBuilder(
        DriverFiles(VERSION, {"libcuda.so.1": f"/usr/lib64/{LIBCUDA}"}), [], {}
    )

    hooks = edits.build_cdi_spec(CDIHook(INSTALLED_PATH, frozenset(commands)))["containerEdits"][
        "hooks"
    ]

    assert {hook["args"][1]: hook.get("env") for hook in hooks} == {
        command: ["NVIDIA_CTK_DEBUG=false"] for command in commands
    }
