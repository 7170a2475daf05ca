"""Call the simulated libraries as their users do: through pynvml, and through ctypes."""

import ctypes
import functools
from concurrent.futures import ThreadPoolExecutor, wait
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p

import pynvml


def get_handle(index=0):
    pynvml.nvmlInit()
    return pynvml.nvmlDeviceGetHandleByIndex(index)


def get_nvml_status(function, *arguments):
    try:
        function(*arguments)
    except pynvml.NVMLError as error:
        return error.value
    return pynvml.NVML_SUCCESS


def get_fabric_state(device):
    info = pynvml.c_nvmlGpuFabricInfoV_t()
    pynvml.nvmlDeviceGetGpuFabricInfoV(device, byref(info))
    return info.state


def read_recovery_action(device):
    (field,) = pynvml.nvmlDeviceGetFieldValues(device, [230])
    assert field.nvmlReturn == pynvml.NVML_SUCCESS
    return field.value.uiVal


def read_ecc_errors(device):
    kind = (pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC)
    return pynvml.nvmlDeviceGetTotalEccErrors(device, *kind)


def build_gpm_query(first, last, metrics):
    query = pynvml.c_nvmlGpmMetricsGet_t(
        pynvml.NVML_GPM_METRICS_GET_VERSION, len(metrics), first, last
    )
    for slot, metric in zip(query.metrics, metrics, strict=False):
        slot.metricId = metric
    return query


def register_xid_events(*devices):
    events = pynvml.nvmlEventSetCreate()
    for device in devices:
        pynvml.nvmlDeviceRegisterEvents(device, pynvml.nvmlEventTypeXidCriticalError, events)
    return events


def assert_hangs_until_cleared(host, fault, call, gpu=None):
    host.set_fault(fault, gpu=gpu)
    with ThreadPoolExecutor() as pool:
        future = pool.submit(call)
        finished = wait([future], timeout=0.2).done
        host.set_fault(fault, gpu=gpu, clear=True)
        assert not finished
        future.result()


class CudaError(Exception):
    """The message is the error's name, without CUDA_ERROR_."""


class _Cuda:
    @functools.cached_property
    def library(self):
        return ctypes.CDLL("libcuda.so.1")

    def __getattr__(self, function):
        def call(*arguments):
            if result := getattr(self.library, function)(*arguments):
                name = ctypes.c_char_p()
                self.library.cuGetErrorName(result, byref(name))
                raise CudaError(name.value.decode().removeprefix("CUDA_ERROR_"))

        if not function.startswith("cu"):
            raise AttributeError(function)
        return call


cuda = _Cuda()


def get_cuda_status(function, *arguments):
    try:
        function(*arguments)
    except CudaError as error:
        return str(error)
    return "SUCCESS"


def call_with_output(function, output_type, *arguments):
    """Call `function`, whose first argument is an output, and return that output."""
    result = output_type()
    function(byref(result), *arguments)
    return result.value


def create_context(device=0):
    cuda.cuInit(0)
    return c_void_p(call_with_output(cuda.cuCtxCreate_v2, c_void_p, 0, device))


def allocate_memory(size):
    return c_uint64(call_with_output(cuda.cuMemAlloc_v2, c_uint64, c_size_t(size)))


def load_module(ptx):
    return c_void_p(call_with_output(cuda.cuModuleLoadData, c_void_p, ptx.encode()))


def render_kernel(body, *, version="6.0", target="sm_50"):
    """Return the PTX of a kernel with `body`, which finds its buffer's address in %rd0."""
    return f"""
        .version {version}
        .target {target}
        .address_size 64
        .visible .entry test(.param .u64 buffer) {{
            .reg .pred %p<2>; .reg .b32 %r<8>; .reg .b64 %rd<4>;
            ld.param.u64 %rd0, [buffer]; /* as nvcc would: */ cvta.to.global.u64 %rd0, %rd0;
            {body}
            ret; // the end
        }}"""


def launch_kernel(ptx, words, *, grid=(1, 1, 1), block=(1, 1, 1)):
    """Run the kernel on a buffer of 32-bit `words`, and return the buffer's final contents."""
    function = c_void_p(
        call_with_output(cuda.cuModuleGetFunction, c_void_p, load_module(ptx), b"test")
    )
    values = (c_uint32 * len(words))(*words)
    size = c_size_t(ctypes.sizeof(values))
    buffer = allocate_memory(size.value)
    cuda.cuMemcpyHtoD_v2(buffer, values, size)
    parameters = (c_void_p * 1)(ctypes.addressof(buffer))
    cuda.cuLaunchKernel(function, *grid, *block, 0, None, parameters, None)
    cuda.cuCtxSynchronize()
    cuda.cuMemcpyDtoH_v2(values, buffer, size)
    cuda.cuMemFree_v2(buffer)
    return list(values)
