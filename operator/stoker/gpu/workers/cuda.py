"""The worker that loads CUDA. It lists the GPUs, or checks the one in CUDA_VISIBLE_DEVICES.

One starts every minute and imports dominate its cost, so keep them few.
"""

import ctypes
import json
import os
import sys
from contextlib import suppress
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint32, c_uint64, c_void_p
from typing import Any

from stoker.gpu.workers import protocol as protocol_worker

KERNEL_PATH = os.path.join(os.path.dirname(__file__), "check.ptx")  # noqa: PTH118, PTH120

# The argument types of each entry point, by the symbol of its current version in libcuda.
SIGNATURES: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuDriverGetVersion": [POINTER(c_int)],
    "cuDeviceGetCount": [POINTER(c_int)],
    "cuDeviceGetUuid": [c_void_p, c_int],
    "cuDeviceGetPCIBusId": [c_char_p, c_int, c_int],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetName": [c_char_p, c_int, c_int],
    "cuDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cuDeviceTotalMem_v2": [POINTER(c_size_t), c_int],
    "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuCtxSynchronize": [],
    "cuModuleLoadData": [POINTER(c_void_p), c_char_p],
    "cuModuleGetFunction": [POINTER(c_void_p), c_void_p, c_char_p],
    "cuMemAlloc_v2": [POINTER(c_uint64), c_size_t],
    "cuMemcpyHtoD_v2": [c_uint64, c_void_p, c_size_t],
    "cuMemcpyDtoH_v2": [c_void_p, c_uint64, c_size_t],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), POINTER(c_void_p)],
}

_INTEGRATED, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 18, 75, 76
_BLOCK_COUNT, _THREAD_COUNT, _VALUE_COUNT = (
    4,
    256,
    1000,
)  # Fewer values than threads, so the bound is exercised.


class CudaError(Exception):
    def __init__(self, function: str, code: int, name: str) -> None:
        super().__init__(f"{function} returns {name} ({code})")
        self.code = code


class CudaLibrary:
    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        for function, arguments in SIGNATURES.items():
            getattr(self._library, function).argtypes = arguments

    def call(self, function: str, *arguments: Any) -> None:
        if code := getattr(self._library, function)(*arguments):
            name = c_char_p()
            self._library.cuGetErrorName(code, byref(name))
            raise CudaError(function, code, (name.value or b"an unknown error").decode())

    def call_for_result(self, function: str, *arguments: Any) -> Any:
        """Call `function`, and return the output parameter that is its first argument."""
        result = SIGNATURES[function][0]._type_()
        self.call(function, byref(result), *arguments)
        return result.value


def _describe_device(cuda: CudaLibrary, device: int) -> dict[str, object]:
    name, address, uuid_buffer = map(ctypes.create_string_buffer, (256, 32, 16))
    cuda.call("cuDeviceGetUuid", uuid_buffer, device)
    cuda.call("cuDeviceGetPCIBusId", address, len(address), device)
    domain, _, slot = address.value.decode(errors="replace").lower().partition(":")
    cuda.call("cuDeviceGetName", name, len(name), device)
    integrated, major, minor = (
        cuda.call_for_result("cuDeviceGetAttribute", attribute, device)
        for attribute in (_INTEGRATED, _CAPABILITY_MAJOR, _CAPABILITY_MINOR)
    )
    digits = uuid_buffer.raw.hex()
    groups = (digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:])
    return {
        "address": f"{domain.lstrip('0'):0>4}:{slot}",
        "uuid": "-".join(("GPU", *groups)),
        "name": name.value.decode(errors="replace"),
        "integrated": bool(integrated),
        "compute_capability": [major, minor],
        "memory_mib": cuda.call_for_result("cuDeviceTotalMem_v2", device) // 2**20,
    }


def read_kernel(cuda: CudaLibrary, device: int) -> bytes:
    """Return the PTX source. Only Kepler gets the sm_30 target, which new drivers may reject."""
    is_kepler = cuda.call_for_result("cuDeviceGetAttribute", _CAPABILITY_MAJOR, device) < 5
    with open(KERNEL_PATH, "rb") as stream:  # noqa: PTH123
        source = stream.read()
    return source.replace(b".target sm_50", b".target sm_30") if is_kepler else source


def _verify_kernel(cuda: CudaLibrary, device: int) -> bool:
    """Run the kernel and verify its output. The input is random, so stale memory cannot match."""
    cuda.call("cuCtxSetCurrent", cuda.call_for_result("cuDevicePrimaryCtxRetain", device))
    module = cuda.call_for_result("cuModuleLoadData", read_kernel(cuda, device))
    kernel = cuda.call_for_result("cuModuleGetFunction", module, b"stoker_check")

    factor = int.from_bytes(os.urandom(4)) | 1
    inputs = (c_uint32 * _VALUE_COUNT).from_buffer_copy(os.urandom(4 * _VALUE_COUNT))
    outputs, size = (c_uint32 * _VALUE_COUNT)(), ctypes.sizeof(inputs)
    source, target = (
        cuda.call_for_result("cuMemAlloc_v2", size),
        cuda.call_for_result("cuMemAlloc_v2", size),
    )
    values = (c_uint64(source), c_uint64(target), c_uint32(factor), c_uint32(_VALUE_COUNT))
    parameters = (c_void_p * len(values))(*map(ctypes.addressof, values))

    cuda.call("cuMemcpyHtoD_v2", source, inputs, size)
    cuda.call(
        "cuLaunchKernel", kernel, _BLOCK_COUNT, 1, 1, _THREAD_COUNT, 1, 1, 0, None, parameters, None
    )
    cuda.call("cuCtxSynchronize")
    cuda.call("cuMemcpyDtoH_v2", outputs, target, size)
    return list(outputs) == [(value * factor + i) % 2**32 for i, value in enumerate(inputs)]


def _list_gpus(cuda: CudaLibrary) -> dict[str, object]:
    gpus = []
    for ordinal in range(cuda.call_for_result("cuDeviceGetCount")):
        with suppress(CudaError):  # A faulty GPU must not hide the others.
            gpus.append(_describe_device(cuda, cuda.call_for_result("cuDeviceGet", ordinal)))
    return {"gpus": gpus, "version": cuda.call_for_result("cuDriverGetVersion")}


def _handle_request(request: str) -> dict[str, object]:
    response: dict[str, object] = {"ran_kernel": False, "code": None}
    try:
        cuda = CudaLibrary()
        cuda.call("cuInit", 0)
        if request == "list":
            return _list_gpus(cuda)
        device = cuda.call_for_result("cuDeviceGet", 0)
        response["ran_kernel"] = request == "check"
        if request == "check" and not _verify_kernel(cuda, device):
            response["error"] = "the kernel gives a wrong answer"
    except CudaError as error:
        response |= {"error": str(error), "code": error.code}
    except (OSError, AttributeError) as error:
        response["error"] = f"libcuda does not load: {error}"
    return response


if __name__ == "__main__":
    reply = protocol_worker.create_responder()
    # The context is destroyed when the process exits.
    reply(_handle_request(json.loads(sys.stdin.readline())))
