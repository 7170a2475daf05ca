"""A temporary certificate authority, bearer tokens, and kubeconfigs that contain both."""

import base64
import ipaddress
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

ADMIN_GROUP = "system:masters"
SERVER_NAMES = ("localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc")


@dataclass(frozen=True)
class Credentials:
    """One cluster's secrets, in a directory that only its owner can read."""

    directory: Path

    @property
    def ca_certificate(self) -> Path:
        return self.directory / "ca.crt"

    @property
    def certificate(self) -> Path:
        """The API server's certificate, both for serving and for calling kubelets."""
        return self.directory / "apiserver.crt"

    @property
    def key(self) -> Path:
        return self.directory / "apiserver.key"

    @property
    def signing_key(self) -> Path:
        """The key that signs service account tokens."""
        return self.directory / "service-accounts.key"

    @property
    def tokens(self) -> Path:
        return self.directory / "tokens.csv"

    def create(self, addresses: Iterable[str]) -> None:
        """Generate new keys for an API server that is reached at `addresses`."""
        self.directory.mkdir(mode=0o700, exist_ok=True)
        ca_key = ec.generate_private_key(ec.SECP256R1())
        self.ca_certificate.write_bytes(_issue_ca_certificate(ca_key))
        self.certificate.write_bytes(
            _issue_server_certificate(_write_key(self.key), ca_key, addresses)
        )
        _write_key(self.signing_key)
        self.tokens.write_text("")

    def add_user(self, user: str, group: str, *, server: str, kubeconfig: Path) -> None:
        """Write a self-contained kubeconfig for a new user. Tokens are read once, at start."""
        token = secrets.token_hex(24)
        with self.tokens.open("a") as tokens:
            tokens.write(f"{token},{user},{user},{group}\n")
        ca_data = base64.b64encode(self.ca_certificate.read_bytes()).decode()
        cluster = {"server": server, "certificate-authority-data": ca_data}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "stoker-lab", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [
                {"name": "stoker-lab", "context": {"cluster": "stoker-lab", "user": user}}
            ],
            "current-context": "stoker-lab",
        }
        kubeconfig.touch(mode=0o600)
        kubeconfig.write_text(yaml.safe_dump(document))


def _write_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    path.write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    return key


def _issue_ca_certificate(key: ec.EllipticCurvePrivateKey) -> bytes:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=True,
        crl_sign=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return _issue_certificate(
        "stoker-lab", key, key, x509.BasicConstraints(ca=True, path_length=0), usage
    )


def _issue_server_certificate(
    key: ec.EllipticCurvePrivateKey, signer: ec.EllipticCurvePrivateKey, addresses: Iterable[str]
) -> bytes:
    names: list[x509.GeneralName] = [x509.DNSName(name) for name in SERVER_NAMES]
    names += [x509.IPAddress(ipaddress.ip_address(address)) for address in addresses]
    usage = x509.ExtendedKeyUsage(
        [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    )
    return _issue_certificate(
        "kube-apiserver", key, signer, x509.SubjectAlternativeName(names), usage
    )


def _issue_certificate(
    subject: str,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
    *extensions: x509.ExtensionType,
) -> bytes:
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        subject_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]),
        issuer_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "stoker-lab")]),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=365),
    )
    # Python rejects a chain without key identifiers.
    for extension in (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
        *extensions,
    ):
        builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
    return builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
