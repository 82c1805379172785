"""Where the webhook's certificates come from: a Secret that the replicas share, or files."""

import base64
import logging
import secrets
import ssl
from pathlib import Path
from typing import NamedTuple

from ebb.actions.writers.registration import is_ebbs
from ebb.errors import ClusterError, InputError
from ebb.inputs.decoding.resources import SECRET
from ebb.inputs.files.sources import read_file
from ebb.kube.client import Client, Forbidden
from ebb.kube.retry import retry_if_stale
from ebb.kube.tls import Certificate, KeyPair, certificates_in, load_key_pair, self_signed
from ebb.model.markers import MANAGED_BY

log = logging.getLogger(__name__)

_GENERATIONS = ("previous", "current")


class ServingCertificate(NamedTuple):
    """A key pair that the webhook can serve."""

    pair: KeyPair
    authorities: list[Certificate]
    """What the API server must trust before this pair is served."""


class SharedSecret:
    """Any replica renews the certificate at half its life. The old one stays while it is valid."""

    def __init__(self, client: Client, host: str, seconds: float) -> None:
        self._client = client
        self._host = host
        self._seconds = seconds
        self._unshared: list[ServingCertificate] = []

    @property
    def _path(self) -> str:
        return SECRET.path(self._client.connection.state_namespace, SECRET.only_name)

    async def read(self) -> list[ServingCertificate]:
        """The newest stands last."""
        try:
            return await self._read_shared()
        except Forbidden as error:
            if not self._unshared:
                message = "cannot share the certificate, so run one replica only"
                log.warning(message, extra={"cause": str(error)})
            self._unshared = self._renewed(self._unshared)
            return self._unshared

    @retry_if_stale
    async def _read_shared(self) -> list[ServingCertificate]:
        secret = await self._client.find(self._path)
        if secret and not is_ebbs(secret):
            raise ClusterError(f"the Secret {SECRET.only_name} exists, and is not ebb's")
        stored = {
            key: base64.b64decode(encoded)
            for key, encoded in (secret or {}).get("data", {}).items()
        }
        pairs = (
            KeyPair(stored.get(f"{generation}.crt", b""), stored.get(f"{generation}.key", b""))
            for generation in _GENERATIONS
        )
        found = [
            ServingCertificate(pair, certificates_in(pair.certificate))
            for pair in pairs
            if _problem(pair) is None
        ]
        wanted = self._renewed(found)
        if wanted[-1] in found:
            return wanted
        data = {
            f"{name}.{part}": base64.b64encode(value).decode()
            for name, serving in zip(_GENERATIONS[-len(wanted) :], wanted, strict=True)
            for part, value in zip(("crt", "key"), serving.pair, strict=True)
        }
        if secret:
            await self._client.request("PUT", self._path, {**secret, "data": data})
        else:
            namespace = self._client.connection.state_namespace
            metadata = {"name": SECRET.only_name, "namespace": namespace, "labels": MANAGED_BY}
            # With a name of its own and no force, the slower of two replicas conflicts.
            manager = f"ebb-{secrets.token_hex(4)}"
            await self._client.apply(SECRET, {"metadata": metadata, "data": data}, manager, False)
        log.info("made a certificate for the webhook")
        return wanted

    def _renewed(self, found: list[ServingCertificate]) -> list[ServingCertificate]:
        now, host = self._client.clock.now(), self._host.encode("idna").decode()
        good = [
            serving
            for serving in found
            if serving.authorities[0].expires > now and host in serving.authorities[0].hosts
        ]
        if good and (newest := good[-1].authorities[0]).made + newest.expires > 2 * now:
            return good
        pair = self_signed([self._host], now, self._seconds)
        return [*good[-1:], ServingCertificate(pair, certificates_in(pair.certificate))]


class MountedSecret:
    """A mounted TLS Secret, as cert-manager keeps one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def read(self) -> list[ServingCertificate]:
        folder = self._folder
        pair = KeyPair(read_file(folder / "tls.crt"), read_file(folder / "tls.key"))
        if problem := _problem(pair):
            raise InputError(f"--tls-dir: {folder} holds no usable tls.crt and tls.key: {problem}")
        stated = (
            certificates_in(read_file(folder / "ca.crt")) if (folder / "ca.crt").exists() else []
        )
        return [ServingCertificate(pair, stated or certificates_in(pair.certificate)[-1:])]


def _problem(pair: KeyPair) -> str | None:
    if not certificates_in(pair.certificate):
        return "there is no certificate"
    try:
        load_key_pair(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), pair)
    except ssl.SSLError as error:
        return str(error.reason or "the key cannot be read").lower().replace("_", " ")
    return None
