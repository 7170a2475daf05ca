"""Parsing of counters files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.components.monitoring import counters_file
from stoker.components.monitoring.counters_file import (
    InvalidCountersError,
    parse_config_map,
    parse_counters,
)
from stoker.components.monitoring.dcgm_fields import FIELD_BY_NAME, FIELDS
from tests.support.metrics import read_default_counters

TEMPERATURE = "DCGM_FI_DEV_GPU_TEMP"


def get_metric_types(selection):
    return {counter.name: counter.metric_type for counter in selection.counters}


def test_default_fields_match_dcgm_exporter(shared_data):
    upstream = parse_counters((shared_data / "metrics/default-counters.csv").read_text())

    assert (
        get_metric_types(counters_file.DEFAULT_SELECTION)
        == get_metric_types(upstream)
        == read_default_counters(shared_data)
    )
    assert not upstream.unsupported


def test_fields_suggested_by_dcgm_exporter_are_supported_except_one(shared_data):
    suggested = read_default_counters(shared_data, commented=True)

    assert suggested.keys() - FIELD_BY_NAME.keys() == {"DCGM_FI_DEV_NVLINK_BANDWIDTH_L0"}


def test_field_names_are_unique():
    assert len(FIELD_BY_NAME) == sum(1 + bool(field.new_name) for field in FIELDS)


@pytest.mark.parametrize(
    ("text", "help_text"),
    [
        (f"{TEMPERATURE},gauge,Heat", "Heat"),
        (f"\ufeff# From Windows\r\n{TEMPERATURE} ,\tGauge , Heat\r\n\r\n", "Heat"),
        (f"  # indented\r  {TEMPERATURE}, gauge, Heat, in C", "Heat, in C"),
        (f'"{TEMPERATURE}", "gauge", "Heat, ""hot"" \\ cold"', 'Heat, "hot" \\ cold'),
        (f"{TEMPERATURE}, gauge, Wärme # kept\n{TEMPERATURE}, counter, Again", "Wärme # kept"),
        (f"{TEMPERATURE}, gauge", FIELD_BY_NAME[TEMPERATURE].help_text),
    ],
)
def test_line_syntax_variants_parse_equally(text, help_text):
    assert [counter[:3] for counter in parse_counters(text).counters] == [
        (TEMPERATURE, "gauge", help_text)
    ]


def test_unsupported_fields_are_reported_and_others_kept():
    selection = parse_counters(
        "DCGM_EXP_P2P_STATUS, gauge, a\nDCGM_FI_DEV_SERIAL, gauge, "
        f"b\n{TEMPERATURE}, histogram, c\nDCGM_FI_DEV_GPU_TEMP_CELSIUS, gauge, d"
    )

    assert get_metric_types(selection) == {"DCGM_FI_DEV_GPU_TEMP_CELSIUS": "gauge"}
    assert list(selection.unsupported) == ["DCGM_EXP_P2P_STATUS", "DCGM_FI_DEV_SERIAL", TEMPERATURE]


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("# only this\n", "lists 0 fields"),
        (f"\n{TEMPERATURE}; gauge; Heat", "line 2 must be a field, a type"),
        (f'{TEMPERATURE}{{a="b"}}, gauge, Heat', "line 1 must be"),
        (f"{TEMPERATURE}, guage, Heat", "line 1 has the type 'guage'"),
        ("".join(f"F{n}, gauge, x\n" for n in range(513)), "must list 1 to 512"),
        ("dcgm_sm_clock, gauge, x\nDCGM_FI_DRIVER_VERSION, label, x", "no gauge or counter"),
        (
            f"{TEMPERATURE}, gauge, Heat DCGM_FI_DEV_FB_USED, gauge, Used",
            "line 1 has several fields",
        ),
        ("#" * (counters_file.MAX_BYTES + 1), "larger than 128 KiB"),
    ],
    ids=range(8),
)
def test_invalid_file_is_rejected_with_line_number(text, expected_error):
    with pytest.raises(InvalidCountersError, match=expected_error):
        parse_counters(text)


def test_config_map_key_is_detected_or_error_lists_keys():
    valid = f"{TEMPERATURE}, gauge, Heat"

    for files in (
        {"any": valid},
        {"a": "", "dcgm-metrics.csv": valid},
        {"a": "", "metrics": valid},
    ):
        assert get_metric_types(parse_config_map(files)) == {TEMPERATURE: "gauge"}
    assert parse_config_map({"metrics": "", "b": valid}, "b").counters
    for key in (None, "c"):
        with pytest.raises(InvalidCountersError, match=r"counters.key \(its keys: a, b\)"):
            parse_config_map({"a": valid, "b": valid}, key)


@given(
    st.lists(st.sampled_from([TEMPERATURE, "gauge", "label", *',"\n\r#\0 ']) | st.text(max_size=3))
)
def test_arbitrary_text_is_rejected_or_yields_valid_metric_names(pieces):
    try:
        selection = parse_counters("".join(pieces))
    except InvalidCountersError:
        return
    assert all(
        counter.name in FIELD_BY_NAME and "\n" not in counter.help for counter in selection.counters
    )
    assert all(name.isidentifier() for name in selection.unsupported)
