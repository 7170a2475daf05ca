import hashlib

import pytest

from stoker_lab.downloads.http import MAX_ATTEMPTS, download_file, read_text
from stoker_lab.errors import LabError

BODY = b"a program"


def download_body(url, directory):
    path = directory / "file"
    download_file(url, path, sha256=hashlib.sha256(BODY).hexdigest(), report=print)
    return path.read_bytes()


@pytest.mark.parametrize("failure", [503, 429, "truncated", "garbled"])
def test_transient_failure_is_retried(site, tmp_path, failure):
    site.files["/f"], site.failures["/f"] = BODY, [failure] * (MAX_ATTEMPTS - 1)
    assert download_body(f"{site.url}/f", tmp_path) == BODY
    assert len(site.requests) == MAX_ATTEMPTS


def test_truncated_response_is_retried_without_checksum(site):
    site.files["/f"], site.failures["/f"] = BODY, ["truncated"]
    assert read_text(f"{site.url}/f") == BODY.decode()


def test_checksum_mismatch_is_rejected_and_deleted(site, tmp_path):
    site.files["/f"] = b"another program"
    with pytest.raises(LabError, match=rf"{site.url}/f: its SHA-256 is"):
        download_body(f"{site.url}/f", tmp_path)
    assert not (tmp_path / "file").exists()


def test_not_found_is_reported_without_retry(site, tmp_path):
    with pytest.raises(LabError, match=r"/f: HTTP Error 404.*HTTPS_PROXY"):
        download_body(f"{site.url}/f", tmp_path)
    assert site.requests == ["/f"]


def test_invalid_url_is_reported():
    with pytest.raises(LabError, match="cannot download debian/InRelease"):
        read_text("debian/InRelease")


def test_ssl_cert_file_sets_trusted_ca(private_site, tmp_path, monkeypatch):
    site, ca_certificate = private_site
    site.files["/f"] = BODY
    with pytest.raises(LabError, match=r"CERTIFICATE_VERIFY_FAILED.*SSL_CERT_FILE"):
        download_body(f"{site.url}/f", tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_certificate))
    assert download_body(f"{site.url}/f", tmp_path) == BODY


def test_http_proxy_is_used(start_site, tmp_path, monkeypatch):
    site, proxy = start_site(), start_site()
    proxy.files[f"{site.url}/f"] = BODY
    monkeypatch.setenv("http_proxy", proxy.url)
    assert download_body(f"{site.url}/f", tmp_path) == BODY
    assert site.requests == []
