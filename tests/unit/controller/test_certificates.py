from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.controller.webhook.certificates import ROTATION_PERIOD, KeyPair, rotate_certificates

HOST = "stoker-webhook.stoker.svc"
START = datetime(2026, 1, 1, tzinfo=UTC)


def assert_secret_is_valid(files, now):
    serving = KeyPair.from_secret(files, "tls", HOST)
    assert serving.issued_at <= now < serving.expires_at - timedelta(days=7)
    assert serving.certificate in files["ca.crt"]
    assert files["ca.crt"].count(b"BEGIN") <= 3
    assert rotate_certificates(files, HOST, now) == files


@given(st.lists(st.integers(0, ROTATION_PERIOD.days), min_size=1, max_size=20))
def test_served_certificate_is_trusted_throughout_rotation(gaps):
    now, files = START, rotate_certificates({}, HOST, START)
    for days in gaps:
        now += timedelta(days=days)
        before, files = files, rotate_certificates(files, HOST, now)

        assert_secret_is_valid(files, now)
        assert files["tls.crt"] in before["ca.crt"]  # A replica may be quicker than the CRDs,
        assert before["tls.crt"] in files["ca.crt"]  # or slower.


@pytest.mark.parametrize("days", [ROTATION_PERIOD.days, 340, 400, 4000, -400])
def test_new_certificate_is_issued_after_downtime_or_clock_jump(days):
    first, now = rotate_certificates({}, HOST, START), START + timedelta(days=days)

    files = rotate_certificates(first, HOST, now)

    assert_secret_is_valid(files, now)
    assert files["tls.key"] != first["tls.key"]


@pytest.mark.parametrize("name", ["tls.crt", "tls.key", "next.crt", "next.key", "ca.crt"])
@pytest.mark.parametrize("damage", ["empty", "truncated", "another's"])
def test_damaged_secret_is_repaired(name, damage):
    files = rotate_certificates({}, HOST, START)
    others = rotate_certificates({}, "other.svc", START)
    content = {"empty": b"", "truncated": files[name][:99], "another's": others[name]}[damage]

    assert_secret_is_valid(rotate_certificates(files | {name: content}, HOST, START), START)
