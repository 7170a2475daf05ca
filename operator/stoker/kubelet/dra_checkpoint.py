"""Reading the kubelet's own record of prepared claims.

The PodResources API omits claim uids, init containers and pods that were deleted by force, and the
kubelet will still call NodeUnprepareResources for those. The format is
checkpoint.dra.kubelet.k8s.io/v1, from pkg/kubelet/cm/dra/state in Kubernetes.
"""

import json
from stat import S_ISREG

from stoker.api import names
from stoker.api.base import Object
from stoker.core.kubelet_claims import KubeletClaim, KubeletDevice
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet.pod_resources import list_kubelet_roots

_FILE_NAME = "dra_manager_state"
CDI_KINDS = frozenset({names.CDI_KIND, names.CLAIM_CDI_KIND})


class InvalidCheckpointError(Exception):
    """The kubelet's checkpoint names Stoker's CDI devices, and cannot be parsed."""


def read_prepared_claims(host: HostFilesystem) -> list[KubeletClaim]:
    """Return the claims of every driver, from the newest file among the kubelet's roots."""
    paths = (f"{root}/{_FILE_NAME}" for root in list_kubelet_roots(host))
    modified_at = {
        path: status.st_mtime_ns for path in paths if (status := host.stat(path, S_ISREG))
    }
    if not modified_at:
        return []
    path = max(modified_at, key=modified_at.__getitem__)
    text = host.resolve_path(path).read_text(errors="replace")
    try:
        return [
            KubeletClaim(claim["Namespace"], claim["ClaimName"], claim["ClaimUID"], driver, devices)
            for claim in json.loads(json.loads(text)["Data"])["ClaimInfoStateList"] or ()
            for driver, state in claim["DriverState"].items()
            if (devices := tuple(map(_parse_device, state["Devices"] or ())))
        ]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        if any(kind in text for kind in CDI_KINDS):
            raise InvalidCheckpointError(f"{path} cannot be parsed: {error!r}.") from None
        return []


def _parse_device(device: Object) -> KubeletDevice:
    request = next(iter(device["RequestNames"] or ()), "")
    return KubeletDevice(device["DeviceName"], request, tuple(device["CDIDeviceIDs"] or ()))
