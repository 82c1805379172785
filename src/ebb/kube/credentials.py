"""The token and certificate for the next request, renewed when they age or are refused."""

import asyncio
import base64
import json
import math
import os
import ssl
import sys
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ebb.clock import Clock
from ebb.errors import ClusterError, InputError
from ebb.inputs.files.sources import as_text, read_file
from ebb.kube.kubeconfig import Connection, ExecPlugin
from ebb.kube.tls import KeyPair, load_key_pair
from ebb.model.times import format_time, parse_time

_FILE_SECONDS = 60
_EXEC_SECONDS = 300
_RENEW_EARLY_SECONDS = 10


class Identity(NamedTuple):
    """What a request presents to the API server."""

    headers: list[tuple[str, str]]
    tls: ssl.SSLContext
    expires: float


class Credentials:
    """Keeps the `Identity` fresh."""

    def __init__(self, connection: Connection, clock: Clock) -> None:
        self._clock = clock
        self._connection = connection
        self._identity: Identity | None = None
        self._renewing = asyncio.Lock()
        # A new context means new connections, so it changes only with a certificate.
        self._tls: tuple[tuple[KeyPair | None, bytes | None], ssl.SSLContext] | None = None

    async def current(self) -> Identity:
        async with self._renewing:
            if self._identity is None or self._identity.expires < self._clock.now():
                self._identity = await self._obtain()
            return self._identity

    def refused(self, identity: Identity) -> bool:
        """Forget an identity that was not accepted. True if the next one may differ."""
        if self._identity is identity:
            self._identity = None
        return bool(self._connection.token_file or self._connection.exec_plugin)

    def why_expired(self) -> str | None:
        """ebb renews no oidc token, as that can void the refresh token in the kubeconfig."""
        expiry = _expiry(self._connection.token or "") if self._connection.is_oidc else None
        if expiry is None or expiry > self._clock.now():
            return None
        return (
            f"the kubeconfig's oidc id-token expired at {format_time(expiry)}. Renew it with any "
            "kubectl command that calls the cluster, or use an exec plugin such as kubelogin."
        )

    async def _obtain(self) -> Identity:
        connection = self._connection
        token, expires, pair = connection.token, math.inf, None
        if connection.certificate and connection.key:
            pair = KeyPair(connection.certificate, connection.key)
        if connection.token_file:
            token = read_file(connection.token_file).decode().strip()
            expires = self._clock.now() + _FILE_SECONDS
        elif connection.exec_plugin and not token:
            status = await _run_plugin(connection.exec_plugin, connection)
            token = status.get("token")
            if "clientCertificateData" in status and "clientKeyData" in status:
                pair = KeyPair(
                    status["clientCertificateData"].encode(), status["clientKeyData"].encode()
                )
            expiry = parse_time(status.get("expirationTimestamp") or "")
            expires = expiry - _RENEW_EARLY_SECONDS if expiry else math.inf
        authority = connection.authority
        if connection.authority_file:
            authority = read_file(connection.authority_file)
            expires = min(expires, self._clock.now() + _FILE_SECONDS)
        if self._tls is None or self._tls[0] != (pair, authority):
            self._tls = (pair, authority), _tls_context(connection, pair, authority)
        bearer = [("Authorization", f"Bearer {token}")] if token else []
        return Identity([*connection.headers, *bearer], self._tls[1], expires)


def _expiry(jwt: str) -> float | None:
    try:
        expiry = float(json.loads(base64.urlsafe_b64decode(jwt.split(".")[1] + "=="))["exp"])
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None
    return expiry if expiry >= 0 else None


class _TlsContext(ssl.SSLContext):
    """It applies tls-server-name itself, because the SOCKS connector drops a request's."""

    connection: Connection

    def wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool = False,
        server_hostname: str | bytes | None = None,
        session: ssl.SSLSession | None = None,
    ) -> ssl.SSLObject:
        # An https proxy is checked under its own name.
        is_server = server_hostname == urlsplit(self.connection.server).hostname
        name = (is_server and self.connection.tls_server_name) or server_hostname
        return super().wrap_bio(incoming, outgoing, server_side, name, session)


def _tls_context(
    connection: Connection, pair: KeyPair | None, authority: bytes | None
) -> ssl.SSLContext:
    try:
        context = _TlsContext(ssl.PROTOCOL_TLS_CLIENT)
        context.connection = connection
        if authority:
            context.load_verify_locations(cadata=authority.decode())
        else:
            context.load_default_certs()
        # Not VERIFY_X509_STRICT: many clusters' authorities lack extensions that it demands.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if connection.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if pair:
            load_key_pair(context, pair)
    except (ssl.SSLError, ValueError, TypeError) as error:
        raise InputError(f"a certificate or key in the kubeconfig is unusable: {error}") from error
    return context


async def _run_plugin(plugin: ExecPlugin, connection: Connection) -> dict[str, Any]:
    interactive = (
        plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    )
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = {
            "server": connection.server,
            "certificate-authority-data": base64.b64encode(connection.authority or b"").decode(),
            "config": connection.exec_cluster_config,
        }
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    environment = {**os.environ, "KUBERNETES_EXEC_INFO": json.dumps(request)}
    environment |= {variable.get("name", ""): variable.get("value", "") for variable in plugin.env}
    who = f"the kubeconfig's credential plugin {plugin.command}"
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env=environment,
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=None if interactive else asyncio.subprocess.PIPE,
        )
    except OSError as error:
        message = f"cannot run {who}: {error.strerror}. {plugin.install_hint}"
        raise ClusterError(message.strip()) from error
    try:
        output, complaint = await asyncio.wait_for(process.communicate(), _EXEC_SECONDS)
    except TimeoutError as error:
        raise ClusterError(f"{who} did not finish in {_EXEC_SECONDS} s") from error
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        said = " ".join(as_text(complaint or b"").split())[-500:]
        raise ClusterError(f"{who} failed with status {process.returncode}. {said}".strip())
    try:
        return dict(json.loads(output)["status"])
    except (ValueError, KeyError, TypeError) as error:
        raise ClusterError(f"{who} printed no ExecCredential") from error
