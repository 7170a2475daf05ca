"""Runs on a node: prints the time when the kubelet lists a GPU as healthy, and when it stops."""

import sys
import time

import grpc

if __name__ == "__main__":
    uuid = sys.argv[1].encode()
    socket = "unix:/var/lib/kubelet/pod-resources/kubelet.sock"
    with grpc.insecure_channel(socket, [("grpc.default_authority", "localhost")]) as channel:
        get_allocatable = channel.unary_unary("/v1.PodResourcesLister/GetAllocatableResources")
        for expected in (True, False):
            while (uuid in get_allocatable(b"", timeout=5)) is not expected:
                time.sleep(0.015)  # The kubelet serves at most 100 requests a second.
            print(time.time(), flush=True)
