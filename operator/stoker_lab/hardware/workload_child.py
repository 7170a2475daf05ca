"""A CUDA workload on the one visible GPU. It replies once, and runs until standard input closes.

Usage: python -m stoker_lab.hardware.workload_child context|load|fill
"""

import ctypes
import os
import select
import sys
from collections.abc import Callable
from ctypes import c_uint32, c_uint64, c_void_p

from stoker.gpu.workers import protocol as protocol_worker
from stoker.gpu.workers.cuda import CudaError, CudaLibrary, read_kernel

_ATTRIBUTE_INTEGRATED = 18
_ERROR_OUT_OF_MEMORY = 2
_VALUE_COUNT, _THREADS_PER_BLOCK, _LAUNCHES_PER_BATCH = 2**24, 256, 200
_LARGEST_ALLOCATION, _SMALLEST_ALLOCATION = 2**34, 2**20


def fill_memory(cuda: CudaLibrary, device: int) -> int:
    """Allocate device memory until none is left, and return the number of bytes."""
    if cuda.call_for_result("cuDeviceGetAttribute", _ATTRIBUTE_INTEGRATED, device):
        sys.exit("Refusing to fill unified memory, which would exhaust the host's.")
    total, size = 0, _LARGEST_ALLOCATION
    while size >= _SMALLEST_ALLOCATION:
        try:
            cuda.call_for_result("cuMemAlloc_v2", size)
            total += size
        except CudaError as error:
            if error.code != _ERROR_OUT_OF_MEMORY:
                raise
            size //= 2
    return total


def prepare_load(cuda: CudaLibrary, device: int) -> Callable[[], None]:
    """Return a function that runs one batch of Stoker's check kernel, over 64 MiB."""
    module = cuda.call_for_result("cuModuleLoadData", read_kernel(cuda, device))
    kernel = cuda.call_for_result("cuModuleGetFunction", module, b"stoker_check")
    buffers = [c_uint64(cuda.call_for_result("cuMemAlloc_v2", 4 * _VALUE_COUNT)) for _ in range(2)]
    values = (*buffers, c_uint32(3), c_uint32(_VALUE_COUNT))
    dimensions = (_VALUE_COUNT // _THREADS_PER_BLOCK, 1, 1, _THREADS_PER_BLOCK, 1, 1)

    def run_batch() -> None:
        parameters = (c_void_p * len(values))(*map(ctypes.addressof, values))
        for _ in range(_LAUNCHES_PER_BATCH):
            cuda.call("cuLaunchKernel", kernel, *dimensions, 0, None, parameters, None)
        cuda.call("cuCtxSynchronize")

    return run_batch


def main(mode: str) -> None:
    reply, cuda = protocol_worker.create_responder(), CudaLibrary()
    cuda.call("cuInit", 0)
    device = cuda.call_for_result("cuDeviceGet", 0)
    cuda.call("cuCtxSetCurrent", cuda.call_for_result("cuDevicePrimaryCtxRetain", device))
    if mode == "fill":
        reply(fill_memory(cuda, device))
    else:
        run_batch = prepare_load(cuda, device)
        reply(None)
        os.nice(10)
        while mode == "load" and not select.select([sys.stdin], [], [], 0)[0]:
            run_batch()
    sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
