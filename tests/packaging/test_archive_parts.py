"""Splitting, verification and extraction of the cluster archive, with small payloads."""

import random
import subprocess
import sys

import pytest

from stoker_lab import offline, prebuilt
from stoker_lab.errors import LabError
from stoker_lab.offline import extraction, parts, segments, sources

NAME = extraction.get_archive_name()
SIZE_LIMIT = 16_000
DIGEST = "0123456789ab"
PAYLOAD = random.Random(0).randbytes(30_000)
IMAGE = "images/stoker/1/image.tar"


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STOKER_LAB_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def archive_directory(tmp_path):
    directory = tmp_path / "machine" / "stoker-hardware"
    (directory / prebuilt.HARDWARE_ENTRIES).mkdir(parents=True)
    return directory


def write_parts(directory, payload=PAYLOAD, digest=DIGEST):
    return parts.write_parts(payload, directory, NAME, source_digest=digest, size_limit=SIZE_LIMIT)


def read_parts(directory):
    return parts.read_parts(parts.find_parts([directory], NAME), NAME, source_digest=DIGEST)


def build_payload(directory, last_layer=b"source"):
    head, tail = directory / "head", directory / "tail"
    head.write_bytes(PAYLOAD)
    tail.write_bytes(last_layer)
    members = {"base": {extraction.OPERATOR_IMAGE_HEAD: head}, "source": {IMAGE: tail}}
    return segments.compress_segments(members, preset=0)


@pytest.mark.parametrize(("size", "part_count"), [(1, 1), (11_904, 1), (11_905, 2), (140_000, 12)])
def test_parts_are_under_the_limit_and_join_to_the_payload(tmp_path, size, part_count):
    payload = random.Random(size).randbytes(size)
    paths = write_parts(tmp_path, payload)
    assert len(paths) == part_count
    assert all(path.stat().st_size < SIZE_LIMIT for path in paths)
    assert read_parts(tmp_path) == payload


def test_rebuild_removes_the_previous_parts(tmp_path):
    write_parts(tmp_path)
    paths = write_parts(tmp_path, b"smaller")
    assert list(tmp_path.iterdir()) == paths


def test_source_change_alters_only_the_last_part(tmp_path):
    before = write_parts(tmp_path / "before", build_payload(tmp_path))
    after = write_parts(tmp_path / "after", build_payload(tmp_path, b"edited"), digest="other")
    is_equal = [
        old.read_bytes() == new.read_bytes() for old, new in zip(before, after, strict=True)
    ]
    assert is_equal == [True, True, False]


def test_plain_tar_reads_every_segment(tmp_path):
    listing = subprocess.check_output(["tar", "-tJf", "-"], input=build_payload(tmp_path))
    assert listing.decode().split() == [extraction.OPERATOR_IMAGE_HEAD, IMAGE]


@pytest.mark.parametrize("index", range(3))
def test_missing_part_is_named(tmp_path, index):
    path = write_parts(tmp_path)[index]
    path.unlink()
    with pytest.raises(LabError, match=f"Missing: {path.name}"):
        read_parts(tmp_path)


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize(
    "corrupt",
    [lambda content: content[:-10], lambda content: b"", lambda content: b"edit" + content[4:]],
    ids=["truncated", "empty", "overwritten"],
)
def test_corrupt_part_is_named(tmp_path, index, corrupt):
    path = write_parts(tmp_path)[index]
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(LabError, match=f"{path.name} is .*corrupt"):
        read_parts(tmp_path)


def test_parts_of_another_source_are_rejected(tmp_path):
    write_parts(tmp_path, digest="other")
    with pytest.raises(LabError, match=f"from source other, .* from source {DIGEST}"):
        read_parts(tmp_path)


def test_sets_of_different_lengths_are_rejected(tmp_path):
    write_parts(tmp_path)
    (tmp_path / f"{NAME}.part1-of-4").touch()
    with pytest.raises(LabError, match="parts of different builds"):
        read_parts(tmp_path)


def test_parts_are_extracted_once_from_either_directory(tmp_path, archive_directory):
    first, *others = write_parts(archive_directory.parent, build_payload(tmp_path))
    first = first.move_into(archive_directory)
    extraction.extract_cluster_archive(archive_directory, DIGEST)
    for path in (first, *others):
        path.unlink()
    extraction.extract_cluster_archive(archive_directory, DIGEST)
    image = archive_directory / prebuilt.CLUSTER_ENTRIES / IMAGE
    assert image.read_bytes() == PAYLOAD + b"source"


def test_extraction_of_another_source_is_replaced(tmp_path, archive_directory):
    write_parts(archive_directory, build_payload(tmp_path), digest="older")
    extraction.extract_cluster_archive(archive_directory, "older")
    with pytest.raises(LabError, match="from source older"):
        extraction.extract_cluster_archive(archive_directory, DIGEST)
    write_parts(archive_directory, build_payload(tmp_path, b"edited"))
    extraction.extract_cluster_archive(archive_directory, DIGEST)
    image = archive_directory / prebuilt.CLUSTER_ENTRIES / IMAGE
    assert image.read_bytes() == PAYLOAD + b"edited"


def test_checkout_needs_no_cluster_archive():
    assert offline.get_cluster_unavailable_reason() is None


def test_cluster_is_unavailable_until_every_part_is_present(
    tmp_path, archive_directory, monkeypatch
):
    monkeypatch.setattr(sys, "prefix", str(archive_directory))
    monkeypatch.setattr(sources, "compute_cluster_digest", lambda: DIGEST)
    assert "make cluster-archive" in offline.get_cluster_unavailable_reason()

    first, *others = write_parts(tmp_path / "dist", build_payload(tmp_path))
    for path in others:
        path.move_into(archive_directory.parent)
    assert f"Missing: {first.name}" in offline.get_cluster_unavailable_reason()
    assert [path.name for path in archive_directory.iterdir()] == [prebuilt.HARDWARE_ENTRIES]

    first.move_into(archive_directory.parent)
    assert offline.get_cluster_unavailable_reason() is None
    assert prebuilt.find_entry(IMAGE).is_file()
