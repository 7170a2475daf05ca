import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from stoker_lab.downloads.cache import MAX_VERSIONS, get_cache_directory, get_or_create_entry
from stoker_lab.errors import LabError
from stoker_lab.images.image import get_or_build_image


def run_python(script, *args):
    prelude = "import os, sys\nfrom stoker_lab.downloads.cache import get_or_create_entry\n"
    return subprocess.run([sys.executable, "-c", prelude + script, *args], check=False)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "/home/ada/.cache/stoker-lab"),
        ({"XDG_CACHE_HOME": "/xdg"}, "/xdg/stoker-lab"),
        ({"XDG_CACHE_HOME": "relative"}, "/home/ada/.cache/stoker-lab"),
        ({"XDG_CACHE_HOME": "/xdg", "STOKER_LAB_CACHE": "/mine"}, "/mine"),
    ],
)
def test_cache_directory_follows_environment(monkeypatch, variables, expected):
    unset = {"XDG_CACHE_HOME": "", "STOKER_LAB_CACHE": "", "HOME": "/home/ada"}
    for name, value in (unset | variables).items():
        monkeypatch.setenv(name, value)
    assert get_cache_directory() == Path(expected)


def test_concurrent_callers_create_entry_once_and_see_it_complete(cache, tmp_path):
    script = """
from concurrent.futures import ThreadPoolExecutor
def populate(directory):
    with open(sys.argv[1], "a") as log:
        log.write("filled ")
    for number in range(2000):
        (directory / str(number)).touch()
def count(_):
    return len(os.listdir(get_or_create_entry("entry", populate)))
assert set(ThreadPoolExecutor(4).map(count, range(4))) == {2000}
"""
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: run_python(script, tmp_path / "log"), range(4)))
    assert [result.returncode for result in results] == [0] * 4
    assert (tmp_path / "log").read_text() == "filled "


def test_killed_download_is_discarded_and_retried(cache):
    script = 'get_or_create_entry("a", lambda d: ((d / "half").touch(), os.kill(os.getpid(), 9)))'
    killed = run_python(script)
    assert killed.returncode == -signal.SIGKILL
    entry = get_or_create_entry("a", lambda directory: (directory / "whole").touch())
    assert [path.name for path in entry.iterdir()] == ["whole"]
    assert sorted(path.name for path in cache.iterdir()) == ["a", "locks"]


def test_failed_entry_leaves_no_files(cache):
    with pytest.raises(LabError, match=r"No space left.*STOKER_LAB_CACHE"):
        get_or_create_entry("a", lambda _: Path("/dev/full").write_text("x"))
    assert [path.name for path in cache.iterdir()] == ["locks"]


def test_unwritable_cache_error_names_variable(cache):
    cache.touch()
    with pytest.raises(LabError, match=r"cannot write to the cache.*STOKER_LAB_CACHE"):
        get_or_create_entry("a", print)


def test_least_recently_used_images_are_evicted(cache):
    def get_image(version):
        return get_or_build_image("x", version, lambda get_image: get_image.archive.touch())

    reused, others = get_image("favourite"), []
    for number in range(MAX_VERSIONS + 2):
        others.append(get_image(str(number)))
        get_image("favourite")
    kept = {reused.archive, *(other.archive for other in others[1 - MAX_VERSIONS :])}
    assert set(cache.rglob("*.tar")) == kept
