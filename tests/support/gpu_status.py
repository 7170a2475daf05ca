"""Factories for the GPUNode status of whole, partitioned, shared and DRA GPUs."""

from stoker.api.gpunode import GPU, GPUNodeStatus, MIGInstance
from tests.support.factories import AGENT_INFO, make_pci_address

SMALL_PROFILE, LARGE_PROFILE = "1g.5gb", "3g.20gb"


def make_gpu(**fields):
    return {"schedulable": True, **fields}


def make_mig_gpu(*profiles, resource="nvidia.com/mig-{}", **fields):
    instances = [
        MIGInstance(
            uuid=f"MIG-{index}", profile=profile, resource=resource and resource.format(profile)
        )
        for index, profile in enumerate(profiles)
    ]
    return make_gpu(instances=instances, **fields)


def make_node_status(*gpus, **fields):
    allocatable, is_reconfiguring = (
        sum(gpu["schedulable"] for gpu in gpus),
        "rearrangement" in fields,
    )
    diagnostic = ("ChangingLayout", "To all-balanced.") if is_reconfiguring else ("AsExpected", "")
    return GPUNodeStatus(
        **{"phase": "Ready" if allocatable else "Standby", **fields},
        capacity=len(gpus),
        allocatable=allocatable,
        agent=AGENT_INFO,
        gpus=[
            GPU(pci_address=make_pci_address(index), uuid=f"GPU-{index}", **gpu)
            for index, gpu in enumerate(gpus)
        ],
        conditions=[
            {
                "type": kind,
                "status": str(is_true),
                "reason": diagnostic[0],
                "message": diagnostic[1],
            }
            | {"lastTransitionTime": AGENT_INFO.started_at}
            for kind, is_true in (("Ready", bool(allocatable)), ("Reconciling", is_reconfiguring))
        ],
    )
