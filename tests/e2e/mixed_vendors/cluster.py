"""A lab with one policy for nodes of every kind."""

import json

from tests.e2e.partitioning.cluster import PartitionCluster
from tests.support.domains import make_domain
from tests.support.waiting import wait_until

LIST_DEVICES = (
    "trap exit TERM; echo /dev/* /dev/*/* /dev/*/*/*; export; echo done; sleep 100000 & wait"
)
_QUERY_IMEX_SCRIPT = """
import glob, os
(config,) = glob.glob("/tmp/*/imex.cfg")
driver = os.path.dirname(config) + "/driver"
arguments = [driver + "/nvidia-imex-ctl", "-c", config, "-N", "-j"]
os.execve(arguments[0], arguments, {"LD_LIBRARY_PATH": driver})
"""


class MixedCluster(PartitionCluster):
    def start_pod_with_claims(self, node, *templates, script=LIST_DEVICES):
        return self.start_pod(
            node,
            script=script,
            container={"resources": {"claims": [{"name": template} for template in templates]}},
            resourceClaims=[
                {"name": template, "resourceClaimTemplateName": template} for template in templates
            ],
        )

    def create_claim_template(self, name, device_class, config=(), **request):
        request = {"name": "it", "exactly": {"deviceClassName": device_class, **request}}
        self.apply(
            {
                "apiVersion": "resource.k8s.io/v1",
                "kind": "ResourceClaimTemplate",
                "metadata": {"name": name},
                "spec": {"spec": {"devices": {"requests": [request], "config": list(config)}}},
            }
        )
        return name

    def list_pod_files(self, pod, directory):
        """Return the files under `directory` in a pod that runs LIST_DEVICES."""
        listed = self.wait_for_output(pod).partition("\n")[0].split()
        return [
            path.removeprefix(f"{directory}/")
            for path in listed
            if path.startswith(f"{directory}/")
        ]

    def assert_pending_with_event(self, pod, expected_text):
        def check_events():
            assert expected_text in " ".join(messages := self.list_event_messages(pod)), messages
            return True

        wait_until(check_events)
        assert self.get("pod", pod)["status"]["phase"] == "Pending"

    def create_domain(self, name, **options):
        self.apply(body := make_domain(name, **options))
        namespace = body["metadata"]["namespace"]
        wait_until(lambda: self.get("resourceclaimtemplate", name, namespace))
        return self.get("computedomain", name, namespace)["metadata"]["uid"]

    def wait_for_domain(self, name, node_count):
        def check_status():
            status = self.get("computedomain", name)["status"]
            assert (status.get("joinedNodes"), status.get("readyNodes")) == (
                node_count,
                node_count,
            ), status
            return status

        return wait_until(check_status)

    def get_imex_pid(self, node):
        """Return the process ID of the node's nvidia-imex, or None."""
        pods = self.list_stoker_pods("imex", node)
        for pid in self.list_pids(pods[0]) if pods else ():
            if (
                self.lab.exec(node, "cat", f"/proc/{pid}/comm", check=False).stdout
                == "nvidia-imex\n"
            ):
                return pid
        return None

    def list_connected_indexes(self, node):
        """Return the indexes to which the node's daemon reports a connection."""
        pod = self.wait_for_stoker_pod("imex", node)["metadata"]["name"]
        result = self.kubectl(
            "exec", "-nstoker", pod, "--", "python3", "-c", _QUERY_IMEX_SCRIPT, check=False
        )
        assert result.stdout, result.stderr
        index = self.get_slot_index(node)
        imex_nodes = json.loads(result.stdout)["nodes"]
        assert str(index) in imex_nodes, imex_nodes
        links = imex_nodes[str(index)]["connections"].items()
        return {int(peer_index) for peer_index, link in links if link["status"] == "CONNECTED"} - {
            index
        }

    def get_slot_index(self, node):
        """A node releases its old slot before its status names the new clique."""
        clique_name = self.get("gpunode", node)["status"].get("clique")
        clique = (clique_name and self.get("nvlinkclique", clique_name)) or {}
        indexes = {slot["node"]: int(index) for index, slot in clique.get("seats", {}).items()}
        assert node in indexes, (clique_name, indexes)
        return indexes[node]

    def list_claim_files(self, node):
        patterns = "/var/lib/stoker/devices.json /var/run/cdi/stoker.dev-*.com-* /run/stoker-imex"
        patterns += " /dev/nvidia-caps/nvidia-cap4323"
        return self.lab.exec(node, "sh", "-c", f"ls -d {patterns} 2>/dev/null; true").stdout.split()
