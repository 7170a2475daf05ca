"""Maintains the webhook's Secret, and loads its certificate into the server's TLS context."""

import asyncio
import ssl
import tempfile
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import UTC, datetime

import structlog

from stoker.api import names
from stoker.api.base import Object
from stoker.controller.owner_reference import DeploymentOwner
from stoker.controller.webhook.certificates import KeyPair, SecretData, rotate_certificates
from stoker.core.installation import InstallationSettings
from stoker.kube.client import Client
from stoker.kube.informer import Informer, select_by_name
from stoker.kube.resources import SECRETS
from stoker.kube.workqueue import WorkQueue

log = structlog.get_logger(__name__)

_RECHECK_SECONDS = 3600


class CertificateRotator:
    """Every replica may write the Secret: a new one must be ready before the old leader stops."""

    def __init__(
        self,
        client: Client,
        installation: InstallationSettings,
        owner: DeploymentOwner,
        on_change: Callable[[], None],
    ) -> None:
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.ca_bundle: str | None = None
        """The caBundle for the certificate in `tls`, or None until one is loaded."""
        self._first_attempt_done = asyncio.Event()
        self._client = client
        self._owner = owner
        self._on_change = on_change
        self._is_issuer = installation.webhook.certificates == "Stoker"
        self._host = f"{names.WEBHOOK}.{installation.namespace}.svc"
        self._queue = WorkQueue()
        self._secrets = Informer(
            client,
            SECRETS.in_namespace(installation.namespace),
            _decode_secret,
            lambda *_: self._queue.add(names.WEBHOOK),
            select_by_name(names.WEBHOOK),
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._secrets.run())
            await self._secrets.synced.wait()
            self._queue.add(names.WEBHOOK)
            await self._queue.run(self._reconcile)

    async def wait_for_first_attempt(self) -> None:
        """Wait until a certificate has been loaded, or that has failed once."""
        await self._first_attempt_done.wait()

    async def _reconcile(self, name: str) -> float:
        current = self._secrets.get(name)
        try:
            if self._is_issuer:
                desired = rotate_certificates(current or {}, self._host, datetime.now(UTC))
                if desired != current:
                    await self._write_secret(desired, exists=current is not None)
        finally:  # Serve the old certificate if the rotation fails.
            self._load_certificate(self._secrets.get(name) or {})
            self._first_attempt_done.set()
        return _RECHECK_SECONDS

    async def _write_secret(self, secret_data: SecretData, *, exists: bool) -> None:
        """If two replicas write concurrently, one gets a conflict and loads the other's data."""
        secrets, name = self._secrets, names.WEBHOOK
        data = {key: b64encode(content).decode() for key, content in secret_data.items()}
        if exists:
            version = secrets.get_version(name)
            result = await self._client.merge_patch(secrets.resource, name, {"data": data}, version)
        else:
            metadata = {
                "name": name,
                "labels": names.APP,
                "ownerReferences": self._owner.get_owner_references(),
            }
            secret = {"metadata": metadata, "type": "kubernetes.io/tls", "data": data}
            result = await self._client.create(secrets.resource, secret)
        secrets.record_write(result)
        log.info("certificate issued", secret=name)

    def _load_certificate(self, data: SecretData) -> None:
        pair = KeyPair.from_secret(data, "tls", self._host)
        if pair is None:
            log.warning("no usable certificate", secret=names.WEBHOOK, host=self._host)
            return
        # OpenSSL reads only files, and the key should touch no disk.
        with tempfile.TemporaryFile(dir="/dev/shm", buffering=0) as memory_file:
            memory_file.write(pair.certificate + b"\n" + pair.key)
            self.tls.load_cert_chain(f"/proc/self/fd/{memory_file.fileno()}")
        bundle = b64encode(data.get("ca.crt") or pair.certificate).decode()
        if bundle != self.ca_bundle:
            self.ca_bundle = bundle
            self._on_change()


def _decode_secret(secret: Object) -> SecretData:
    return {key: b64decode(text or "") for key, text in secret.get("data", {}).items()}
