import json
import re
import subprocess
from itertools import combinations

import pytest
import yaml

from stoker_lab.programs import program
from tests.support.cluster import ROOT

TEXT = (ROOT / "config/monitoring/dashboard.json").read_text()
DASHBOARD = json.loads(TEXT)
PANELS = DASHBOARD["panels"]


@pytest.mark.downloads
def test_promtool_parses_every_query(tmp_path):
    queries = [target["expr"] for panel in PANELS for target in panel.get("targets", ())]
    rules = [{"record": f"query{index}", "expr": query} for index, query in enumerate(queries)]
    path = tmp_path / "rules.yaml"
    path.write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))

    result = subprocess.run(
        [program("promtool"), "check", "rules", path], capture_output=True, text=True
    )

    assert f"SUCCESS: {len(queries)} rules" in result.stdout, result.stderr


def test_dashboard_defines_every_variable_for_sidecar_loading():
    defined = {variable["name"] for variable in DASHBOARD["templating"]["list"]}

    assert set(re.findall(r"\$\{?(\w+)", TEXT)) == defined


def test_panels_have_unique_titles_and_do_not_overlap():
    def get_cells(x, y, w, h):
        return {(column, row) for column in range(x, x + w) for row in range(y, y + h)}

    for first, second in combinations(PANELS, 2):
        assert first["title"] != second["title"]
        assert not get_cells(**first["gridPos"]) & get_cells(**second["gridPos"])
