"""Validation of Stoker objects, and their conversion to the newest API version."""

import json
from collections.abc import Iterator
from typing import Any, TypeGuard

from stoker.api import versions
from stoker.api.base import API_VERSION, GROUP, VERSION, Object
from stoker.cli.common import yaml_loader
from stoker.cli.validate import get_manifest_name, is_policy_candidate, validate_policy
from stoker.core.managed_fields import convert_entries

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

_OLD_API_VERSION = f"{GROUP}/{versions.ALPHA}"
_NO_OBJECTS_ERROR = (
    f"it contains no Stoker object; a Stoker policy has apiVersion: {API_VERSION} "
    "and kind: ClusterPolicy. It contains no configuration of NVIDIA's operator, "
    "device plugin or mig-parted either. If `helm get values` has printed null, "
    "add --all to it, or use --from-cluster. For a HelmRelease or an "
    "Application, pass only its values"
)


def find_stoker_objects(values: list[Any]) -> list[Any]:
    items = [item for value in values for item in yaml_loader.get_list_items(value)]
    return [
        item
        for item in items
        if _is_gpu_node(item) or (is_policy_candidate(item) and not _is_nvidia_object(item))
    ]


def validate_documents(values: list[Any]) -> Iterator[str]:
    items = [item for value in values for item in yaml_loader.get_list_items(value)]
    candidates = [item for item in items if is_policy_candidate(item) or _is_gpu_node(item)]
    if not candidates:
        yield _NO_OBJECTS_ERROR
    for item in candidates:
        prefix = f"{item.get('kind')} {get_manifest_name(item)}: " if len(candidates) > 1 else ""
        yield from (prefix + problem for problem in _validate_object(item))


def convert_document(document: Any) -> Any:
    items = yaml_loader.get_list_items(document)
    if items == [document]:
        return _convert_object(document)
    result = document | {"items": [_convert_object(item) for item in items]}
    return (
        result | {"apiVersion": API_VERSION}
        if document.get("apiVersion") == _OLD_API_VERSION
        else result
    )


def _is_nvidia_object(item: Object) -> bool:
    return str(item.get("apiVersion")).startswith("nvidia.com/")


def _is_gpu_node(item: Any) -> bool:
    return (
        isinstance(item, dict)
        and item.get("kind") == "GPUNode"
        and str(item.get("apiVersion")).partition("/")[0] == GROUP
    )


def _has_old_version(item: Any) -> TypeGuard[Object]:
    return (
        isinstance(item, dict)
        and item.get("apiVersion") == _OLD_API_VERSION
        and item.get("kind") in versions.KINDS
    )


def _validate_object(item: Object) -> Iterator[str]:
    if not _is_gpu_node(item):
        yield from validate_policy(item)
    elif item["apiVersion"] not in versions.API_VERSIONS:
        yield f"apiVersion: must be {API_VERSION}"
    else:
        yield from versions.find_misplaced_fields(item)
    if _has_old_version(item) and _get_metadata(item).get("managedFields"):
        try:
            convert_entries(item, item["kind"])
        except AttributeError, KeyError, TypeError:
            yield "metadata.managedFields: is not in the API server's format; remove it"


def _get_metadata(item: Object) -> Object:
    metadata = item.get("metadata")
    return metadata if isinstance(metadata, dict) else {}


def _convert_object(item: Any) -> Any:
    if not _has_old_version(item):
        return item
    result = versions.convert_object(item, VERSION)
    metadata = _get_metadata(result)
    if metadata.get("managedFields"):
        metadata["managedFields"] = convert_entries(result, result["kind"])
    for _, applied in list(versions.iter_values(metadata, ("annotations", LAST_APPLIED))):
        metadata["annotations"][LAST_APPLIED] = _convert_last_applied(applied)
    return result


def _convert_last_applied(annotation: Any) -> Any:
    """Convert the annotation that `kubectl apply` uses to find the fields to remove."""
    try:
        item = yaml_loader.expand_aliases(json.loads(annotation))
    except TypeError, ValueError, RecursionError, yaml_loader.ManifestError:
        return annotation
    if not _has_old_version(item):
        return annotation
    current = versions.convert_object(item, VERSION)
    text = json.dumps(current, separators=(",", ":"), sort_keys=True)
    return text + "\n" * annotation.endswith("\n")
