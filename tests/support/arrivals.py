"""A steady stream of short GPU pods, for counting those that the kubelet rejects."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from stoker.kube.resources import PODS
from tests.support.waiting import wait_until

INTERVAL_SECONDS = 0.5


class PodStream:
    """GPU pods for one node, created every INTERVAL_SECONDS and bound by the real scheduler.

    With `max_unfinished`, it skips a pod while that many have yet to finish.
    """

    def __init__(self, cluster, node, max_unfinished=None):
        self.created_count = 0
        self._cluster = cluster
        self._node = node
        self._max_unfinished = max_unfinished
        self._id = uuid.uuid4().hex[:8]

    @contextmanager
    def keep_creating(self):
        """Create pods until the block exits. It is entered once the first has started."""
        stopped = threading.Event()

        def create_pods():
            while not stopped.wait(INTERVAL_SECONDS):
                if self._max_unfinished and self._count_unfinished() >= self._max_unfinished:
                    continue
                self._cluster.create(PODS.in_namespace("default"), self._build_pod())
                self.created_count += 1

        with ThreadPoolExecutor(1) as executor:
            creation = executor.submit(create_pods)
            try:
                wait_until(lambda: self._list_pods("status.phase!=Pending") or creation.done())
                yield
            finally:
                stopped.set()
        creation.result()

    def delete_unscheduled(self):
        selectors = (f"--selector=stream={self._id}", "--field-selector=spec.nodeName=")
        self._cluster.kubectl("delete", "pods", *selectors)

    def collect_failures(self):
        """Wait until every pod has finished, and return the message of each failed one."""
        while unfinished_count := self._count_unfinished():
            wait_until(lambda: self._count_unfinished() < unfinished_count, interval=1)
        return [pod["status"].get("message") for pod in self._list_pods("status.phase=Failed")]

    def _count_unfinished(self):
        return len(self._list_pods("status.phase!=Succeeded,status.phase!=Failed"))

    def _list_pods(self, fields):
        return self._cluster.list_objects("pod", labels=f"stream={self._id}", fields=fields)

    def _build_pod(self):
        container = {
            "name": "main",
            "image": "stoker.local/cuda-check",
            "command": ["sleep", "0"],
            "resources": {"limits": {"nvidia.com/gpu": 1}},
        }
        return {
            "metadata": {"generateName": "stream-", "labels": {"stream": self._id}},
            "spec": {
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 0,
                "automountServiceAccountToken": False,
                "nodeSelector": {"kubernetes.io/hostname": self._node},
                "containers": [container],
            },
        }
