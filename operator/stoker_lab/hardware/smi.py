"""Reads `nvidia-smi -q -x`, the reference that Stoker's results are compared with."""

import asyncio
import re
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from stoker.core.hardware import DriverFiles
from stoker.host.commands import HostCommandError, run_nvidia_smi
from stoker.host.filesystem import HostFilesystem
from stoker_lab.errors import LabError
from stoker_lab.sim import smi_xml

_TIMEOUT_SECONDS = 60
# An unused GPU reports a few MiB. A CUDA context takes several times this.
_IDLE_MEMORY_MIB = 32
_NUMBER = re.compile(r"P?(-?[0-9]+(?:\.[0-9]+)?) ?(?:MiB|MHz|W|C|%|x|us)?")
_BOOLEANS = {"Yes": 1.0, "No": 0.0, "Active": 1.0, "Not Active": 0.0}


@dataclass(frozen=True)
class SmiGpu:
    """One <gpu> element. Paths are ElementTree's, relative to it."""

    element: Element
    driver_version: str

    @property
    def uuid(self) -> str:
        return smi_xml.get_raw_text(self.element, "uuid")

    @property
    def has_unified_memory(self) -> bool:
        return not self.get_numbers("fb_memory_usage/total")

    @property
    def is_partitioned(self) -> bool:
        return self.get_text("mig_mode/current_mig") == "Enabled"

    def get_text(self, path: str) -> str | None:
        return smi_xml.get_text(self.element, path)

    def get_numbers(self, *paths: str) -> list[float]:
        """Return the value of every element at `paths` that has one, without its unit."""
        texts = [
            smi_xml.get_raw_text(element, ".")
            for path in paths
            for element in self.element.findall(path)
        ]
        return [
            float(match[1]) if (match := _NUMBER.fullmatch(text)) else _BOOLEANS[text]
            for text in texts
            if text in _BOOLEANS or _NUMBER.fullmatch(text)
        ]

    def describe_usage(self) -> str | None:
        """Return the evidence that the GPU is in use, or None if it is idle.

        Processes in another PID namespace are not listed, so memory and utilization count too.
        """
        if processes := self.element.findall("processes/process_info"):
            return f"nvidia-smi lists {len(processes)} process(es) on it"
        if (used_mib := sum(self.get_numbers("fb_memory_usage/used"))) > _IDLE_MEMORY_MIB:
            return f"{used_mib:.0f} MiB of its memory is used"
        if percent := sum(self.get_numbers("utilization/gpu_util")):
            return f"its utilization is {percent:.0f}%"
        return None


@dataclass(frozen=True)
class SmiReport:
    root: Element

    @property
    def gpus(self) -> dict[str, SmiGpu]:
        """By UUID, in NVML's order."""
        version = smi_xml.get_text(self.root, "kmd_version", "driver_version") or ""
        gpus = [SmiGpu(element, version) for element in self.root.findall("gpu")]
        return {gpu.uuid: gpu for gpu in gpus}

    @property
    def is_simulated(self) -> bool:
        return self.root.find("simulated") is not None


def query_smi(files: DriverFiles) -> SmiReport:
    try:
        output = asyncio.run(
            run_nvidia_smi(
                HostFilesystem(Path("/")), files, "-q", "-x", timeout_seconds=_TIMEOUT_SECONDS
            )
        )
        return SmiReport(smi_xml.parse_report(output.decode(errors="replace")))
    except (HostCommandError, ValueError) as error:
        raise LabError(f"cannot read `nvidia-smi -q -x`: {error}") from error
