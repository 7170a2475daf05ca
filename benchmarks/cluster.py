"""The cluster that the benchmarks run on: the demo's, under the default policy."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stoker_lab.cluster import Lab, NodeSpec
from stoker_lab.demo import NODES
from tests.support.lab import LabCluster


@contextmanager
def start_ready_cluster(nodes: Sequence[NodeSpec] = NODES) -> Iterator[LabCluster]:
    with tempfile.TemporaryDirectory() as directory, Lab.up(nodes, Path(directory) / "lab") as lab:
        # Next to an agent or a replica, the controller would share pages and lower both PSS values.
        lab.install(
            r"--set=controller.nodeSelector.kubernetes\.io/hostname=cpu",
            "--set=controller.replicas=1",
        )
        cluster = LabCluster(lab)
        cluster.apply_policy_and_wait()
        yield cluster
