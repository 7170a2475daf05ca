import pytest

from stoker.kube.connection import format_host_port
from stoker.kube.kubeconfig import get_proxy_url

PROXY = "http://proxy.example:3128"


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        ("https://api.example:6443", "", True),
        ("https://api.example:6443", "other.example,ple", True),
        ("https://api.example:6443", "a, .example", False),
        ("https://api.example:6443", "api.example:6443", False),
        ("https://api.example", "*", False),
        ("https://192.0.2.1", "192.0.2.0/24", False),
        ("https://192.0.2.1", "198.51.100.0/24", True),
        ("https://127.0.0.1:6443", "", False),
        ("https://[::1]:6443", "", False),
        ("https://localhost:6443", "", False),
    ],
)
def test_proxy_selection_matches_kubectl(monkeypatch, server, no_proxy, proxied):
    monkeypatch.setenv("https_proxy", PROXY)
    monkeypatch.setenv("no_proxy", no_proxy)

    assert get_proxy_url(server) == (PROXY if proxied else None)


def test_ipv4_and_ipv6_addresses_are_formatted_for_urls():
    assert [format_host_port(host, 443) for host in ("192.0.2.1", "fd00::1")] == [
        "192.0.2.1:443",
        "[fd00::1]:443",
    ]
