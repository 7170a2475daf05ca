"""The installer must not depend on cluster DNS, which the startup taint can keep Pending."""

import pytest

from stoker.api.driver import Driver
from stoker.components.driver import manifests as driver_manifests
from stoker.core.installation import InstallationSettings
from tests.support.rollout_simulation import make_build


def use_proxy(address):
    return {"access": {"proxy": {"https_proxy": address}}}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "Default"),
        ({"precompiled": True}, "Default"),
        ({"env": {"NVFM_CONFIG_FABRIC_MODE": "1"}}, "Default"),
        (use_proxy("http://proxy.example.com:3128"), "Default"),
        (use_proxy("http://10.0.0.7:3128"), "Default"),
        (use_proxy("http://squid:3128"), "ClusterFirst"),
        (use_proxy("http://squid.proxies:3128"), "ClusterFirst"),
        (use_proxy("http://squid.proxies.svc:3128"), "ClusterFirst"),
        (use_proxy("http://squid.proxies.svc.cluster.local"), "ClusterFirst"),
        ({"env": {"APT_PROXY": "http://user:secret.a.b@cache.apt:3142/"}}, "ClusterFirst"),
        ({"access": {"mirror_config_map": "mirror"}}, "ClusterFirst"),
        ({"access": {"secret_env": "proxy"}}, "ClusterFirst"),
        ({"image": "example.com/driver:{version}"}, "ClusterFirst"),
    ],
)
def test_installer_uses_node_dns_unless_it_may_need_a_service(settings, expected):
    installation = InstallationSettings(namespace="stoker", image="stoker")

    daemon_set = driver_manifests.build_installer_daemon_set(
        make_build(settings), Driver(**settings), {}, installation
    )

    assert daemon_set["spec"]["template"]["spec"].get("dnsPolicy", "ClusterFirst") == expected
