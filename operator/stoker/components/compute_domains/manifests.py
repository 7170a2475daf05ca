"""The ResourceClaimTemplate of a ComputeDomain, and the DaemonSet that runs IMEX daemons."""

from stoker.api import names
from stoker.api.base import API_VERSION, Object
from stoker.components.compute_domains.status import DomainView
from stoker.components.daemon_set import DaemonSetTemplate, build_field_ref_env

# Its pod runs on a node of an NVLink clique while that node is in a ComputeDomain.
build_imex_daemon_sets = DaemonSetTemplate(
    "imex",
    names.IMEX_LABEL,
    # The lookup of an unused slot's name must fail at once, and no DNS server may resolve it.
    {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]}},
    environment=[build_field_ref_env("POD_IP", "status.podIP")],
).build_daemon_sets


def build_claim_template(domain: DomainView) -> Object:
    channel = domain.spec.channel
    parameters = {
        "apiVersion": "resource.nvidia.com/v1beta1",
        "kind": "ComputeDomainChannelConfig",
        "domainID": domain.uid,
        "allocationMode": channel.allocation_mode,
    }
    opaque = {"driver": names.CHANNEL_DRIVER, "parameters": parameters}
    devices = {
        "requests": [{"name": "channel", "exactly": {"deviceClassName": names.CHANNEL_CLASS}}],
        "config": [{"requests": ["channel"], "opaque": opaque}],
    }
    owner = {"apiVersion": API_VERSION, "kind": "ComputeDomain", "name": domain.name}
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaimTemplate",
        "metadata": {
            "name": channel.resource_claim_template.name,
            "namespace": domain.namespace,
            "labels": names.MANAGED,
            "ownerReferences": [owner | {"uid": domain.uid, "controller": True}],
        },
        "spec": {
            # With the name, an agent need not list the namespace to find the domain's UID.
            "metadata": {"annotations": {names.DOMAIN_ANNOTATION: domain.name}},
            "spec": {"devices": devices},
        },
    }
