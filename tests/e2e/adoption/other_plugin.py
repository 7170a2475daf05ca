"""A device plugin that behaves like NVIDIA's and shares no logic with Stoker's.

Usage, in a pod: `python -c TEXT SOCKET GPUS`. GPUS maps each node to its device nodes by ID.
"""

import json
import os
import platform
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from stoker.kubelet import deviceplugin_pb2 as api

DIRECTORY = "/host/var/lib/kubelet/device-plugins"


def find_driver_roots():
    return [root for root in ("/run/nvidia/driver", "") if find_libraries(root)]


def find_libraries(root):
    directory = f"{root}/usr/lib/{platform.machine()}-linux-gnu"
    paths = (
        path
        for item in ("libcuda*", "libnvidia-*")
        for path in Path(f"/host{directory}").glob(item)
    )
    return {f"/usr/lib/{item.name}": f"{directory}/{item.name}" for item in paths}


def serve_plugin(socket, gpus, root):
    def list_devices(*_):
        yield api.ListAndWatchResponse(
            devices=[{"id": device_id, "health": "Healthy"} for device_id in gpus]
        )
        threading.Event().wait()

    def allocate(request, _):
        response = api.AllocateResponse()
        for container in api.AllocateRequest.FromString(request).containers:
            allocation = response.containers.add()
            for path in ("/dev/nvidiactl", "/dev/nvidia-uvm", *map(gpus.get, container.device_ids)):
                allocation.devices.add(container_path=path, host_path=root + path, permissions="rw")
            for container_path, host_path in find_libraries(root).items():
                allocation.mounts.add(
                    container_path=container_path, host_path=host_path, read_only=True
                )
        return response

    def encode_message(message):
        return message.SerializeToString()

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_devices, None, encode_message),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate, None, encode_message),
    }
    handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
    server = grpc.server(ThreadPoolExecutor(), [handler])
    server.add_insecure_port(f"unix://{DIRECTORY}/{socket}")
    server.start()
    channel = grpc.insecure_channel(f"unix://{DIRECTORY}/kubelet.sock")
    register = channel.unary_unary("/v1beta1.Registration/Register", encode_message)
    register(
        api.RegisterRequest(version="v1beta1", endpoint=socket, resource_name="nvidia.com/gpu")
    )
    server.wait_for_termination()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # Its socket stays behind.
    while not find_driver_roots():
        time.sleep(0.2)
    serve_plugin(sys.argv[1], json.loads(sys.argv[2])[os.environ["NODE"]], find_driver_roots()[0])
