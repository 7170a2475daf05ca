"""`python -c TEXT KIND`, on a node: a device plugin that advertises the CDI device KIND=all."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from stoker.kubelet import deviceplugin_pb2 as api

DIRECTORY = "unix:///var/lib/kubelet/device-plugins"


def serve_plugin(kind):
    def list_and_watch(*_):
        yield api.ListAndWatchResponse(devices=[{"id": "all", "health": "Healthy"}])
        threading.Event().wait()

    def serialize(message):
        return message.SerializeToString()

    def make_constant_handler(response):
        return grpc.unary_unary_rpc_method_handler(lambda *_: response, None, serialize)

    allocated = api.AllocateResponse(containers=[{"cdi_devices": [{"name": f"{kind}=all"}]}])
    methods = {
        "GetDevicePluginOptions": make_constant_handler(api.DevicePluginOptions()),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch, None, serialize),
        "Allocate": make_constant_handler(allocated),
    }
    handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
    server = grpc.server(ThreadPoolExecutor(), [handler])
    server.add_insecure_port(f"{DIRECTORY}/cdi.sock")
    server.start()
    channel = grpc.insecure_channel(f"{DIRECTORY}/kubelet.sock")
    register = channel.unary_unary("/v1beta1.Registration/Register", serialize)
    register(api.RegisterRequest(version="v1beta1", endpoint="cdi.sock", resource_name=kind))
    server.wait_for_termination()


if __name__ == "__main__":
    serve_plugin(sys.argv[1])
