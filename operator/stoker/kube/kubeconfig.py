"""Finds a cluster as kubectl does. The official client reads and refreshes the credentials."""

import os
import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

from kubernetes import client, config

from stoker.kube.connection import SERVICE_ACCOUNT_DIRECTORY, Connection, create_tls_context


class KubeconfigError(Exception):
    """There is neither a usable kubeconfig nor a service account."""


def load_connection(kubeconfig: str | None = None, context: str | None = None) -> Connection:
    settings: Any = client.Configuration()
    settings.proxy = None  # It reads HTTPS_PROXY, but applies NO_PROXY only in its own pool.
    kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
    try:
        if _is_in_cluster(kubeconfig, context):
            config.load_incluster_config(settings)
        else:
            config.load_kube_config(kubeconfig, context, settings, persist_config=False)
        tls = create_tls_context(settings.ssl_ca_cert)
        if settings.cert_file:
            tls.load_cert_chain(settings.cert_file, settings.key_file)
    except Exception as error:  # A malformed kubeconfig can raise any exception type.
        raise KubeconfigError(str(error)) from error
    if not settings.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return Connection(
        settings.host.rstrip("/"),
        tls,
        lambda: next((setting["value"] for setting in settings.auth_settings().values()), None),
        settings.tls_server_name,
        settings.proxy or get_proxy_url(settings.host),
    )


def get_default_namespace(kubeconfig: str | None = None, context: str | None = None) -> str:
    """Return the namespace that kubectl would use.

    Call it after `load_connection` has succeeded.
    """
    kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
    if _is_in_cluster(kubeconfig, context):
        return (SERVICE_ACCOUNT_DIRECTORY / "namespace").read_text().strip()
    files = config.kube_config.KubeConfigMerger(kubeconfig or config.KUBE_CONFIG_DEFAULT_LOCATION)
    current_context = config.kube_config.KubeConfigLoader(files.config, context).current_context
    return str(current_context["context"].get("namespace") or "default")


def _is_in_cluster(kubeconfig: str | None, context: str | None) -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ and not (kubeconfig or context)


def get_proxy_url(server: str) -> str | None:
    """Return the environment's proxy by Go's rules: none for loopback, and CIDRs in NO_PROXY."""
    url, proxies = urlsplit(server), getproxies_environment()
    no_proxy_entries = ["localhost", "127.0.0.0/8", "::1", *proxies.get("no", "").split(",")]
    for entry in map(str.strip, no_proxy_entries):
        with suppress(ValueError):
            if ip_address(url.hostname or "") in ip_network(entry, strict=False):
                return None
        domain = f".{entry.lstrip('*.').lower()}"
        if entry == "*" or f".{url.hostname}".endswith(domain) or entry == url.netloc:
            return None
    return proxies.get(url.scheme)
