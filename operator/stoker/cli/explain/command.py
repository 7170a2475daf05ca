"""Parses the argument of `stoker explain`, and produces the explanation."""

from stoker.cli.common.errors import InputError
from stoker.cli.explain import node, pod
from stoker.cli.explain.fetch import InputFetcher
from stoker.kube.client import Client

_KIND_BY_ALIAS = {
    **dict.fromkeys(("node", "nodes", "no", "gpunode", "gpunodes", "gpunode.stoker.dev"), "node"),
    **dict.fromkeys(("pod", "pods", "po"), "pod"),
}


def parse_target(target: str) -> tuple[str, str]:
    """Return the kind and name in `target`, in any form that kubectl accepts or prints."""
    kind, slash, name = target.rpartition("/")
    if not name or (slash and kind.lower() not in _KIND_BY_ALIAS):
        raise InputError(
            f"cannot explain {target}. Give NODE, node/NAME or pod/NAME [-n NAMESPACE]."
        )
    return _KIND_BY_ALIAS.get(kind.lower(), "node"), name


async def fetch_node_explanation(client: Client, name: str) -> node.NodeExplanation:
    fetcher = InputFetcher(client)
    return node.explain_node(await fetcher.fetch_node_input(name), fetcher.missing_data)


async def fetch_pod_explanation(client: Client, namespace: str, name: str) -> pod.PodExplanation:
    fetcher = InputFetcher(client)
    return pod.explain_pod(await fetcher.fetch_pod_input(namespace, name), fetcher.missing_data)
