"""The references of the driver images in the lab's registry."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker_lab.cluster.driver_images import REPOSITORY, describe_images, get_default_images
from stoker_lab.errors import InputError


def test_default_references_parse_to_their_images():
    images = get_default_images()
    assert images[f"{REPOSITORY}:580-6.8.0-87-generic-ubuntu24.04"].version == "580.178.04"
    for reference, image in images.items():
        assert describe_images(reference) == {reference: image}


def test_custom_tag_takes_explicit_version_and_os():
    (image,) = describe_images("example.com/kvm:1", version="580.95.05", os="buildroot").values()
    assert (image.version, image.system.os, image.precompiled) == ("580.95.05", "buildroot", False)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("latest", {}, "needs a driver version"),
        ("example.com/driver:1", {}, "needs a driver version"),
        ("nvidia/driver:580.95.05", {}, "is not REGISTRY/NAME:TAG"),
        ("example.com/../driver:580.95.05", {}, "is not REGISTRY/NAME:TAG"),
        ("example.com/driver:580.95.05-arch", {}, "unknown OS 'arch'"),
        ("580.95.05", {"fails": "badly"}, "build, hang, cuda"),
        ("580.95.05", {"on": "hgx"}, "requires `fails`"),
    ],
)
def test_invalid_image_is_rejected(name, options, message):
    with pytest.raises(InputError, match=message):
        describe_images(name, **options)


@given(st.lists(st.sampled_from(["a.b", "/", ":", "-", "..", "580", ".1", "rhel9", "\n"])))
def test_arbitrary_name_is_rejected_or_has_no_path_traversal(parts):
    try:
        images = describe_images("".join(parts))
    except InputError:
        return
    assert not {"", ".", ".."} & {part for reference in images for part in reference.split("/")}
