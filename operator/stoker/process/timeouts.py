"""The agent's intervals and timeouts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """Intervals and timeouts, in seconds."""

    poll_interval: float = 5
    nvml_call_timeout: float = 10
    """For one NVML call, or one read of procfs."""
    nvml_init_timeout: float = 60
    """For NVML's initialization, which may have to initialize every GPU."""
    cuda_timeout: float = 60
    mig_timeout: float = 60
    """For one MIG operation, which can include a GPU reset."""
    rebind_timeout: float = 20
    """For a kernel driver to bind or unbind a device."""
    claim_timeout: float = 35
    """For each wait while a claim is prepared. The kubelet's own timeout is 45 seconds."""
    poll_timeout: float = 15
    """A hardware poll that runs longer is reported as hung until it completes."""
    initial_backoff: float = 2
    """The delay after the first failure.

    It doubles up to `max_backoff` or `circuit_open_duration`.
    """
    max_backoff: float = 60
    circuit_open_duration: float = 300
    """The maximum delay for an NVML call that hangs or crashes, as each attempt restarts NVML."""
    memory_poll_interval: float = 0.2
    """The maximum interval between reads of the available memory on a unified-memory node."""
    eviction_cooldown: float = 5
    """How long an evicted pod's processes may take to exit before another pod can be evicted.

    A warning names the same pod for twice as long.
    """
