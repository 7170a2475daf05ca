import json

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from stoker.cli.main import main
from tests.support.cluster import make_policy

VALID_COUNTERS = "# Clocks\nDCGM_FI_DEV_SM_CLOCK, gauge, SM clock (in MHz).\n"
INVALID_COUNTERS = VALID_COUNTERS + "DCGM_FI_DEV_GPU_TEMP, gage, Temperature\n"


def make_config_map(data):
    return yaml.safe_dump({"kind": "ConfigMap", "metadata": {"name": "mine"}, "data": data})


def run_validate(data):
    result = CliRunner().invoke(main, ["validate", "-ojson", "-"], input=data)
    (report,) = json.loads(result.stdout)
    assert result.exit_code == (2 if report["errors"] else 0)
    return report


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (VALID_COUNTERS, "the counters file"),
        (VALID_COUNTERS.replace("\n", "\r\n").encode("utf-8-sig"), "the counters file"),
        (make_config_map({"metrics": VALID_COUNTERS}), "metrics in the ConfigMap mine"),
        (
            make_config_map({"fields": VALID_COUNTERS, "prices.csv": "a,b"}),
            "fields in the ConfigMap mine",
        ),
        (
            f"{json.dumps(make_policy())}\n---\n{make_config_map({'a.csv': VALID_COUNTERS})}",
            "a.csv in the ConfigMap mine",
        ),
    ],
)
def test_validate_finds_counters_in_file_or_config_map(data, name):
    report = run_validate(data)

    assert (report["counters"], report["errors"], report["warnings"]) == ([name], [], [])


@pytest.mark.parametrize(
    ("data", "expected_error"),
    [
        (INVALID_COUNTERS, "line 3 has the type 'gage'"),
        (VALID_COUNTERS.encode() + b"# \xb0C\n", "not UTF-8"),
        (make_config_map({"a.csv": INVALID_COUNTERS}), "a.csv in the ConfigMap mine: line 3"),
        (make_config_map({"dcgm-metrics.csv": ""}), "it lists 0 fields"),
        (make_config_map({"dcgm-metrics.csv": ["DCGM_FI_DEV_SM_CLOCK"]}), "must be text"),
        (
            make_config_map({"rules": "expr: DCGM_FI_DEV_GPU_TEMP > 90"}),
            "It is not a counters file",
        ),
        (make_config_map(None), "It is not a counters file"),
    ],
)
def test_validate_rejects_invalid_counters(data, expected_error):
    (error,) = run_validate(data)["errors"]

    assert expected_error in error


def test_validate_warns_about_unsupported_field(tmp_path):
    path = tmp_path / "mine.CSV"
    path.write_text("DCGM_FI_DEV_GPU_TEMPP, gauge, Temperature\n" + VALID_COUNTERS)

    result = CliRunner().invoke(main, ["validate", str(path)])

    assert result.exit_code == 0
    warning, summary = result.stdout.splitlines()
    assert "warning: DCGM_FI_DEV_GPU_TEMPP is not exported" in warning
    assert warning.endswith("did you mean DCGM_FI_DEV_GPU_TEMP?")
    assert summary == f"{path}: the counters file is valid"


def test_validate_treats_csv_file_as_counters(tmp_path):
    (tmp_path / "a.csv").write_text("kind: ClusterPolicy\n")

    result = CliRunner().invoke(main, ["validate", str(tmp_path / "a.csv")])

    assert (result.exit_code, "line 1 must be a field" in result.stderr) == (2, True)


@pytest.mark.parametrize("data", [VALID_COUNTERS, make_config_map({"metrics": VALID_COUNTERS})])
def test_plan_rejects_file_with_only_counters(data):
    result = CliRunner().invoke(main, ["plan", "-f-"], input=data)

    assert (result.exit_code, "contains no policy" in result.stderr) == (2, True)


def test_validate_accepts_dcgm_exporter_default_counters(shared_data):
    report = run_validate((shared_data / "metrics/default-counters.csv").read_bytes())

    assert (report["valid"], report["counters"]) == (True, ["the counters file"])


@given(st.text(st.characters(codec="utf-8")))
def test_validate_result_is_same_for_file_and_config_map(suffix):
    standalone, embedded = (
        run_validate(VALID_COUNTERS + suffix),
        run_validate(make_config_map({"metrics": VALID_COUNTERS + suffix})),
    )

    assert (standalone["valid"], standalone["counters"]) == (
        embedded["valid"],
        ["the counters file"],
    )
