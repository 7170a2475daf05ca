import re
import shutil

import pytest

from stoker_lab import images
from stoker_lab.downloads.architecture import get_host_architecture
from tests.lab.images.container import Container

pytestmark = pytest.mark.lab

MULTIARCH = f"/usr/lib/{get_host_architecture().machine}-linux-gnu"


@pytest.fixture(params=["latest", "rhel"])
def cuda(request, tmp_path):
    make = {"latest": images.cuda_check_image, "rhel": images.cuda_check_rhel_image}
    image = make[request.param]()
    assert image.reference == f"stoker.local/cuda-check:{request.param}"
    return Container(image, tmp_path)


def test_cuda_image_contains_no_driver_files(cuda):
    assert cuda.environment.keys() == {"PATH", "NVIDIA_VISIBLE_DEVICES"}
    assert cuda.environment["NVIDIA_VISIBLE_DEVICES"] == "all"
    assert "Entrypoint" not in cuda.config
    assert [*cuda.root.rglob("libcuda*"), *cuda.root.rglob("libnvidia*")] == []
    check = cuda.run(*cuda.config["Cmd"])
    assert check.returncode != 0
    assert "libcuda.so.1" in check.stdout + check.stderr


def test_cuda_image_has_shell_and_linker_cache(cuda):
    assert "libc.so.6" in cuda.get_output("sh", "-c", "ldconfig -p | grep libc | sort")
    assert (cuda.root / "tmp").stat().st_mode & 0o7777 == 0o1777


@pytest.mark.parametrize(
    ("make", "searched", "ignored"),
    [
        (images.cuda_check_image, MULTIARCH, "/usr/lib64"),
        (images.cuda_check_rhel_image, "/usr/lib64", MULTIARCH),
    ],
)
def test_debian_and_rhel_images_search_different_directories(make, searched, ignored, tmp_path):
    container = Container(make(), tmp_path)

    def is_found_in(directory):
        (tmp_path / directory[1:]).mkdir(exist_ok=True)
        shutil.copy(tmp_path / "etc/passwd", tmp_path / directory[1:] / "libcuda.so.1")
        check = container.run("cuda-check")
        return bool(
            re.search(rf"{directory.removeprefix('/usr')}/libcuda", check.stdout + check.stderr)
        )

    assert not is_found_in(ignored)
    assert is_found_in(searched)


def test_pause_image_is_single_static_binary(tmp_path):
    pause = Container(images.pause_image(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["pause"]
    assert "catatonit" in pause.get_output(pause.config["Entrypoint"][0], "--version")
