"""What the HTTP clients share: the proxy, chosen as kubectl does, and why a request failed."""

import os
import ssl
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import unquote, urlsplit

import aiohttp
import aiohttp_socks

from ebb.errors import InputError
from ebb.model.pod_endpoints import is_loopback

SOCKS_ERRORS = (
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
)
# EOFError: a SOCKS proxy has hung up during its handshake.
UNREACHABLE = (aiohttp.ClientError, TimeoutError, EOFError, *SOCKS_ERRORS)
_SOCKS = ("socks5", "socks5h")


def is_untrusted(error: Exception) -> bool:
    return isinstance(error.__cause__, ssl.SSLCertVerificationError)


def why_unreachable(error: Exception) -> str:
    if is_untrusted(error):
        return f"its certificate is not trusted ({error.__cause__})"
    if isinstance(error, SOCKS_ERRORS):
        return f"the SOCKS proxy failed: {error}"
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        return "connection refused" if refused else str(error.os_error) or "the connection was cut"
    if isinstance(error, aiohttp.ClientPayloadError | aiohttp.ServerDisconnectedError):
        return "the connection was cut"
    return "no answer in time" if isinstance(error, TimeoutError) else str(error) or repr(error)


class Proxy:
    """The way to one server: direct, or through an HTTP or SOCKS5 proxy."""

    def __init__(self, server: str, stated: str | None = None) -> None:
        url = stated or proxy_from_environment(server)
        # The URL is never quoted, since it may hold a password.
        source = "the kubeconfig's proxy-url" if stated else "the environment's proxy"
        try:
            self._address = address = urlsplit(url or "")
            self._port = address.port
        except ValueError as error:
            raise InputError(f"{source} has a bad host or port") from error
        if url and not (address.scheme in ("http", "https", *_SOCKS) and address.hostname):
            raise InputError(f"{source} must be http://, https:// or socks5://, and then a host")
        self.http_url = None if address.scheme in _SOCKS else url
        """For each request. A SOCKS proxy is the connector's work instead."""

    def connector(self, keepalive_seconds: float = 15) -> aiohttp.TCPConnector:
        address = self._address
        if address.scheme not in _SOCKS:
            return aiohttp.TCPConnector(keepalive_timeout=keepalive_seconds)
        return aiohttp_socks.ProxyConnector(
            address.hostname or "",
            self._port or 1080,
            username=unquote(address.username or ""),
            password=unquote(address.password or ""),
            rdns=True,
            keepalive_timeout=keepalive_seconds,
        )


def proxy_from_environment(server: str) -> str | None:
    """aiohttp's own lookup knows no CIDRs, and would send credentials from ~/.netrc."""
    address = urlsplit(server)
    host, url = address.hostname or "", _variable(f"{address.scheme}_proxy")
    if not url or host == "localhost" or is_loopback(host):
        return None
    port = str(address.port or (443 if address.scheme == "https" else 80))
    entries = _variable("no_proxy").lower().split(",")
    if any(_covers(entry.strip(), host, port) for entry in entries):
        return None
    return url if "://" in url else f"http://{url}"


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _covers(entry: str, host: str, port: str) -> bool:
    """Go ignores an entry that it cannot read, and never resolves a name to match an address."""
    if entry == "*":
        return True
    own = _ip(host)
    if "/" in entry:
        try:
            return own is not None and own in ip_network(entry, strict=False)
        except ValueError:
            return False
    if ":" in entry and _ip(entry) is None:
        entry, _, only_port = entry.rpartition(":")
        if only_port not in ("", port):
            return False
    if own is not None:
        return own == _ip(entry.strip("[]"))
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")


def _ip(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text)
    except ValueError:
        return None
