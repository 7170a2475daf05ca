"""The CUDA client. A context uses hundreds of MiB, so each request runs in a new process."""

from collections.abc import Mapping, Sequence

from stoker.core import gpu_identity, nvml_results
from stoker.core.hardware import CudaCheck, CudaCheckResult, GPUInfo, Inventory
from stoker.gpu.worker_process import WorkerError, WorkerProcess, WorkerStartError
from stoker.process.timeouts import Timing

_WORKER_MODULE = "stoker.gpu.workers.cuda"
# Codes from cuda.h that do not mean a broken GPU.
_RESULT_BY_ERROR_CODE = {
    2: CudaCheckResult.BUSY,  # OUT_OF_MEMORY
    46: CudaCheckResult.REFUSED,  # DEVICE_UNAVAILABLE, as in exclusive mode
    216: CudaCheckResult.REFUSED,  # CONTEXT_ALREADY_IN_USE
    802: CudaCheckResult.FABRIC_DOWN,  # SYSTEM_NOT_READY
}
# NOT_INITIALIZED, NO_DEVICE and INVALID_DEVICE: a working driver that has no device to list.
_NO_DEVICE_CODES = (3, 100, 101)
_DEFERRED = CudaCheck(CudaCheckResult.PASSED, ran_kernel=False, deferred=True)


class CudaClient:
    def __init__(self, environment: Mapping[str, str], timing: Timing) -> None:
        # The JIT cache is under the home directory, which is read-only in the agent's container.
        self._environment = {**environment, "CUDA_CACHE_DISABLE": "1"}
        self._timeout_seconds = timing.cuda_timeout
        self._workers: dict[str | None, WorkerProcess] = {}

    async def check_device(self, uuid: str, *, run_kernel: bool = True) -> CudaCheck:
        return await self._run_check(uuid, run_kernel=run_kernel)

    async def check_initialization(self, uuid: str) -> CudaCheck:
        """Check that CUDA initializes for a GPU in MIG mode that has no instance."""
        check = await self._run_check(uuid, run_kernel=False, ignored_codes=_NO_DEVICE_CODES)
        return (
            check
            if check.result in (CudaCheckResult.FAILED, CudaCheckResult.FABRIC_DOWN)
            else _DEFERRED
        )

    async def _run_check(
        self, uuid: str, *, run_kernel: bool, ignored_codes: Sequence[int] = ()
    ) -> CudaCheck:
        device_filter = {"CUDA_VISIBLE_DEVICES": uuid}
        try:
            response = await self._get_worker(uuid).run_once(
                "check" if run_kernel else "touch",
                self._environment | device_filter,
                self._timeout_seconds,
            )
        except WorkerError as error:
            result = (
                CudaCheckResult.BUSY
                if isinstance(error, WorkerStartError)
                else CudaCheckResult.FAILED
            )
            return CudaCheck(result, f"The CUDA check {error}.", run_kernel)
        if "error" not in response or response["code"] in ignored_codes:
            return CudaCheck(CudaCheckResult.PASSED, ran_kernel=response["ran_kernel"])
        result = _RESULT_BY_ERROR_CODE.get(response["code"], CudaCheckResult.FAILED)
        return CudaCheck(result, f"In the CUDA check, {response['error']}.", response["ran_kernel"])

    async def check_devices(self, uuids: Sequence[str], *, run_kernel: bool = True) -> CudaCheck:
        """Return the first check that does not pass, else the last one."""
        result = _DEFERRED
        for uuid in uuids:
            if not (result := await self.check_device(uuid, run_kernel=run_kernel)).passed:
                break
        return result

    async def discover_gpus(self) -> Inventory:
        """Return the GPUs that CUDA lists, without creating a context."""
        try:
            response = await self._get_worker(None).run_once(
                "list", self._environment, self._timeout_seconds
            )
        except WorkerError:
            return Inventory()
        if "error" in response:
            return Inventory()
        gpus = tuple(
            GPUInfo(**gpu | {"compute_capability": tuple(gpu["compute_capability"])})
            for gpu in response["gpus"]
            if nvml_results.is_uuid(gpu["uuid"]) and nvml_results.is_valid_name(gpu["name"])
        )
        return Inventory(gpus, gpu_identity.split_cuda_version(response["version"]))

    def _get_worker(self, uuid: str | None) -> WorkerProcess:
        """Each GPU has its own worker, so that one stuck in the kernel does not fail the others."""
        return self._workers.setdefault(uuid, WorkerProcess(_WORKER_MODULE, max_stuck_count=1))
