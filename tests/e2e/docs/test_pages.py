"""Consistency of the manual: links, the page index and command coverage."""

import re

import pytest
import yaml

from tests.e2e.docs import test_commands
from tests.e2e.docs.pages import PAGES, SKIP_REASONS, get_all_commands, get_runnable_commands
from tests.support.cluster import ROOT


def list_anchors(path):
    text = re.sub(r"^```.*?^```$", "", path.read_text(), flags=re.MULTILINE | re.DOTALL)
    titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_resolves(page):
    source = ROOT / page
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", source.read_text()):
        name, _, anchor = link.partition("#")
        target = source.parent / name if name else source
        assert target.exists(), link
        assert not anchor or anchor in list_anchors(target), link


def test_readme_lists_every_page():
    manual = (ROOT / "README.md").read_text().partition("## Manual")[2]

    assert set(re.findall(r"\((docs/\w+\.md)\)", manual)) == set(PAGES[1:])


def test_every_command_is_run_or_has_a_current_exemption():
    scripts = [test_commands.__file__, "tests/e2e/adoption/test_switching.py"]
    text = "".join((ROOT / item).read_text() for item in scripts)
    documented = [item for page in PAGES for item in get_all_commands(page)]

    assert set(re.findall(r'run_page\(\s*"([^"]+)"', text)) == set(
        filter(get_runnable_commands, PAGES)
    )
    assert [
        pattern
        for pattern in SKIP_REASONS
        if not any(re.search(pattern, item) for item in documented)
    ] == []


@pytest.mark.parametrize("page", ["README.md", "docs/chart.md", "docs/measurements.md"])
def test_stated_kubernetes_range_equals_the_charts(page):
    chart = yaml.safe_load((ROOT / "deploy/helm/stoker/Chart.yaml").read_text())
    minimum = re.fullmatch(r">=(1\.\d+)\.0-0", chart["kubeVersion"])[1]

    assert f"Kubernetes {minimum} or later" in (ROOT / page).read_text()


def test_no_install_command_pins_a_kubernetes_release():
    pin = re.compile(r"INSTALL_K3S_(CHANNEL|VERSION)=v|--kubernetes-version")

    assert [page for page in PAGES if pin.search((ROOT / page).read_text())] == []
