"""Pure functions that each check one aspect of the host. None affects the overall status."""

from stoker.cli.doctor.checks import container_runtime, driver, gpus, passthrough
from stoker.cli.doctor.checks.result import CheckResult
from stoker.cli.doctor.inputs import DoctorInput

# Ordered from cause to effect, which is also the order in which to fix them.
_CHECKS = (
    gpus.check_pci_bus,
    driver.check_nouveau,
    driver.check_kernel_headers,
    driver.check_kernel_module,
    driver.check_secure_boot,
    gpus.check_nvml,
    gpus.check_cuda,
    gpus.check_kernel_log,
    gpus.check_processes,
    container_runtime.check_runtime,
    passthrough.check_iommu,
    passthrough.check_spare_gpus,
)


def run_checks(inputs: DoctorInput) -> list[CheckResult]:
    """Run all checks, or only the PCI check if the host has no NVIDIA GPU."""
    return [check(inputs) for check in (_CHECKS if inputs.pci_devices else _CHECKS[:1])]
