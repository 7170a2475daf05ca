"""Issues and rotates the webhook's certificates. Each is self-signed and is its own CA.

The next certificate is added to the CA bundle one ROTATION_PERIOD before a replica serves it, and
the previous one stays for one more period. The API server therefore trusts every replica throughout
a rotation.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

ROTATION_PERIOD = timedelta(days=90)
LIFETIME = timedelta(days=365)
_CLOCK_SKEW = timedelta(days=1)
_PEM = serialization.Encoding.PEM

SecretData = Mapping[str, bytes]


class KeyPair(NamedTuple):
    certificate: bytes
    key: bytes
    issued_at: datetime
    expires_at: datetime

    @classmethod
    def from_secret(cls, data: SecretData, stem: str, host: str) -> Self | None:
        """Return the pair `stem`, or None unless the key matches a certificate for `host`."""
        try:
            certificate, key = data[f"{stem}.crt"], data[f"{stem}.key"]
            parsed = x509.load_pem_x509_certificate(certificate)
            hosts = parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            public = serialization.load_pem_private_key(key, None).public_key()
        except KeyError, TypeError, ValueError, UnsupportedAlgorithm, x509.ExtensionNotFound:
            return None
        if public != parsed.public_key() or host not in hosts.get_values_for_type(x509.DNSName):
            return None
        issued_at = parsed.not_valid_before_utc + _CLOCK_SKEW
        return cls(certificate, key, issued_at, parsed.not_valid_after_utc)

    @classmethod
    def issue(cls, host: str, now: datetime) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        serial = x509.random_serial_number()
        # Some clients look up a CA by its subject and try only the first match.
        name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"stoker-{serial:x}")])
        certificate = (
            x509.CertificateBuilder(
                name, name, key.public_key(), serial, now - _CLOCK_SKEW, now + LIFETIME
            )
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(key, hashes.SHA256())
        )
        private = key.private_bytes(
            _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return cls(certificate.public_bytes(_PEM), private, now, now + LIFETIME)

    def is_usable(self, now: datetime) -> bool:
        return self.issued_at - _CLOCK_SKEW <= now < self.expires_at - ROTATION_PERIOD / 3


def rotate_certificates(data: SecretData, host: str, now: datetime) -> SecretData:
    """Return the desired Secret data, which is `data` unless a certificate is due or invalid."""
    serving, upcoming = (KeyPair.from_secret(data, stem, host) for stem in ("tls", "next"))
    if upcoming and not upcoming.is_usable(now):
        upcoming = None
    retired = b""
    if not (serving and serving.is_usable(now)) or (
        upcoming and now >= upcoming.issued_at + ROTATION_PERIOD
    ):
        retired = serving.certificate if serving else b""
        serving, upcoming = upcoming or KeyPair.issue(host, now), None
    elif upcoming and all(
        pair.certificate in data.get("ca.crt", b"") for pair in (serving, upcoming)
    ):
        return data
    upcoming = upcoming or KeyPair.issue(host, now)
    return {
        "tls.crt": serving.certificate,
        "tls.key": serving.key,
        "next.crt": upcoming.certificate,
        "next.key": upcoming.key,
        "ca.crt": retired + serving.certificate + upcoming.certificate,
    }
