"""GET requests to pods: straight to their own addresses, or through the API server's pod proxy."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Self
from urllib.parse import urlsplit

import aiohttp

from ebb import __version__
from ebb.errors import ClusterError
from ebb.inputs.decoding.resources import POD
from ebb.kube.client import Client
from ebb.kube.pod_replies import NoAnswer, Reply, parse_load
from ebb.kube.worker_threads import in_worker
from ebb.model.objects import Pod
from ebb.model.pod_endpoints import Answer, PodEndpoint, endpoint_of, is_loopback

_CONNECTIONS = 256
# So that many long replies at once fill neither the memory nor one turn of the event loop.
_BUFFER_BYTES = 32 << 10
# Parsing this much takes less time than starting a thread.
_PARSED_IN_LOOP_BYTES = 512
_HEADERS = {
    "User-Agent": f"ebb/{__version__}",
    "Accept": "text/plain;version=0.0.4, */*;q=0.1",
    "Accept-Encoding": "identity",
}


class PodClient:
    """For one round of questions, with `async with`. The caller sets the deadline."""

    def __init__(self, client: Client, through_proxy: bool) -> None:
        self._client = client
        self._through_proxy = through_proxy
        # Only a cluster that runs on this machine, as the sandbox does, can have pods there.
        self._is_local = is_loopback(urlsplit(client.connection.server).hostname or "")
        self._parsing = asyncio.Lock()

    async def __aenter__(self) -> Self:
        # Not the API server's session, which knows its proxy.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=_CONNECTIONS, force_close=True, socket_factory=_small_socket
            ),
            headers=_HEADERS,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            read_bufsize=_BUFFER_BYTES,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def ask(
        self,
        pod: Pod,
        port: int | str,
        path: str,
        metric: str | None,
        parse: Callable[[bytes], Any] | None,
        reply: Reply | None = None,
    ) -> Any:
        """What the pod says. Raises `NoAnswer`."""
        endpoint = endpoint_of(pod, port, allows_loopback=self._is_local or self._through_proxy)
        if isinstance(endpoint, Answer):
            raise NoAnswer(endpoint)
        try:
            async with self._open(pod, endpoint, path) as response:
                text = await _read(response, reply or Reply(metric))
        except (aiohttp.ClientConnectionError, ClusterError, OSError):
            raise NoAnswer(Answer.UNREACHABLE) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError):
            raise NoAnswer(Answer.UNREADABLE) from None

        def parsed() -> Any:
            return parse(text) if parse else parse_load(text, metric)

        try:
            if len(text) <= _PARSED_IN_LOOP_BYTES:
                fact = parsed()
            else:
                async with self._parsing:
                    fact = await in_worker(parsed)
        except Exception:  # its message may quote the reply
            raise NoAnswer(Answer.UNREADABLE) from None
        if fact is None:
            raise NoAnswer(Answer.NO_METRIC)
        return fact

    def _open(
        self, pod: Pod, endpoint: PodEndpoint, path: str
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        # The proxy refuses loopback addresses.
        if self._through_proxy and not (self._is_local and endpoint.ip.is_loopback):
            proxy = f"{POD.path(pod.namespace, pod.name)}:{endpoint.port}/proxy"
            return self._client.get_unread(proxy + path, _HEADERS, _BUFFER_BYTES)
        return self._session.get(f"http://{endpoint}{path}", allow_redirects=False)


def _small_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    return opened


async def _read(response: aiohttp.ClientResponse, reply: Reply) -> bytes:
    if 300 <= response.status < 400:
        raise NoAnswer(Answer.REDIRECT)
    if response.status != 200:
        raise NoAnswer(Answer.FORBIDDEN if response.status in (401, 403) else Answer.BAD_STATUS)
    # A few compressed bytes can stand for any amount, and ebb has asked for none.
    if response.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise NoAnswer(Answer.UNREADABLE)
    if (response.content_length or 0) > reply.most:
        raise NoAnswer(Answer.TOO_LARGE)
    async for chunk in response.content.iter_any():
        reply.add(chunk)
    return reply.finish()
