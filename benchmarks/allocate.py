"""The agent's latency for the kubelet's calls that admit a container."""

import json
import statistics
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import click
from google.protobuf.message import Message

from benchmarks.cluster import start_ready_cluster
from stoker.kubelet import deviceplugin_pb2 as api
from stoker.kubelet import dra_pb2
from tests.support.lab import LabCluster
from tests.support.waiting import wait_until

NODE, ALLOCATE_LIMIT_MS, PREPARE_LIMIT_MS = "hgx", 5, 50
_PLUGIN, _DRIVER = "/v1beta1.DevicePlugin/", "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/"
_KUBELET = "/var/lib/kubelet"
_CLIENT_SCRIPT = Path(__file__).with_name("grpc_client.py").read_text()

Call = tuple[str, Message]


def time_calls(
    cluster: LabCluster, socket: str, calls: Sequence[Call]
) -> list[tuple[float, bytes]]:
    """Return the milliseconds and the response of each call."""
    encoded_calls = json.dumps(
        [(method, request.SerializeToString().hex()) for method, request in calls]
    )
    output = cluster.lab.exec(
        NODE, "python3", "-c", _CLIENT_SCRIPT, socket, input=encoded_calls
    ).stdout
    return [
        (milliseconds, bytes.fromhex(response)) for milliseconds, response in json.loads(output)
    ]


def check_latency_limit(
    limit_ms: float, title: str, results: Sequence[tuple[float, bytes]]
) -> bool:
    times = [milliseconds for milliseconds, _ in results]
    median, tail = statistics.median(times), statistics.quantiles(times, n=100)[-1]
    click.echo(f"{title}: {median:.2f} ms, and {tail:.2f} at p99, of {limit_ms} allowed")
    return tail < limit_ms


def measure_device_plugin(cluster: LabCluster, replicas: int, count: int) -> list[bool]:
    cluster.apply_policy_and_wait({"sharing": {"replicas": replicas}})
    uuids = [gpu.uuid for gpu in cluster.lab.host(NODE).gpus]
    # A recently allocated ID stays advertised, in place of the last replica.
    ids = [f"{uuid}::{n}" for uuid in uuids for n in range(replicas - 1)] or uuids
    requests: dict[str, Sequence[Message]] = {
        "GetPreferredAllocation": [
            api.PreferredAllocationRequest(containers=[{"available_ids": ids, "size": 1}])
        ],
        "Allocate": [api.AllocateRequest(containers=[{"device_ids": [item]}]) for item in ids],
    }
    (socket,) = cluster.list_plugin_sockets(NODE)
    limits_met = []
    for method, messages in requests.items():
        calls = [(_PLUGIN + method, item) for item in islice(cycle(messages), count)]
        results = time_calls(cluster, f"{_KUBELET}/device-plugins/{socket}", calls)
        limits_met.append(
            check_latency_limit(ALLOCATE_LIMIT_MS, f"{method}, {len(ids)} ids", results)
        )
    return limits_met


def create_allocated_claim(cluster: LabCluster, device: str) -> dra_pb2.ClaimsRequest:
    """Create a claim for `device`, with the status that the scheduler would write."""
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"}}
    claim = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim"}
    cluster.apply(
        claim | {"metadata": {"name": device}, "spec": {"devices": {"requests": [request]}}}
    )
    result = {"request": "gpu", "driver": "gpu.nvidia.com", "pool": NODE, "device": device}
    status = {"status": {"allocation": {"devices": {"results": [result]}}}}
    cluster.patch("resourceclaim", device, status, subresource="status")
    uid = cluster.kubectl("get", "resourceclaim", device, "-ojsonpath={.metadata.uid}").stdout
    return dra_pb2.ClaimsRequest(claims=[{"namespace": "default", "name": device, "uid": uid}])


def measure_dra_driver(cluster: LabCluster, count: int) -> bool:
    """Each prepare follows an unprepare, so it reads the claim again and saves it to disk."""
    cluster.apply_policy_and_wait({"dra": {"enabled": True}, "rollout": {"maxUnavailable": "100%"}})
    listing = f"--field-selector=spec.nodeName={NODE}", "-ojsonpath={..devices[*].name}"
    devices = wait_until(lambda: cluster.kubectl("get", "resourceslices", *listing).stdout.split())
    claims = [create_allocated_claim(cluster, device) for device in devices]
    socket = cluster.lab.exec(NODE, "sh", "-c", f"ls {_KUBELET}/plugins_registry/stoker-dra-*")
    calls = [
        (_DRIVER + method, claim)
        for claim in islice(cycle(claims), count)
        for method in ("NodePrepareResources", "NodeUnprepareResources")
    ]
    prepares = time_calls(cluster, socket.stdout.strip(), calls)[::2]
    for _, response in prepares:
        (prepared,) = dra_pb2.PrepareResponse.FromString(response).claims.values()
        if not prepared.devices:
            raise click.ClickException(prepared.error)
    return check_latency_limit(PREPARE_LIMIT_MS, "NodePrepareResources", prepares)


@click.command(help=__doc__)
@click.option("--calls", default=5000, show_default=True, help="Of each kind.")
def main(calls: int) -> None:
    with start_ready_cluster() as cluster:
        limits_met = [
            *measure_device_plugin(cluster, 1, calls),
            *measure_device_plugin(cluster, 16, calls),
            measure_dra_driver(cluster, calls),
        ]
    if not all(limits_met):
        raise click.ClickException("over a limit")


if __name__ == "__main__":
    main()
