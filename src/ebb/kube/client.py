"""A few typed verbs against the API server, with failures turned into words."""

import asyncio
import random
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from contextvars import ContextVar
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple, Self

import aiohttp
import msgspec

from ebb import __version__
from ebb.clock import Clock
from ebb.errors import ClusterError
from ebb.inputs.decoding.resources import Resource
from ebb.inputs.files.sources import as_text
from ebb.inputs.http import SOCKS_ERRORS, UNREACHABLE, Proxy, is_untrusted, why_unreachable
from ebb.kube.credentials import Credentials
from ebb.kube.kubeconfig import Connection
from ebb.kube.tasks import all_of
from ebb.model.schema import json_or_none

MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

write_guards: ContextVar[tuple[Callable[[], None], ...]] = ContextVar("write_guards", default=())
"""Each is called just before every write of this task and its children, and may raise."""

on_outage: ContextVar[Callable[[ClusterError, float], None] | None] = ContextVar(
    "on_outage", default=None
)
"""If set, this task's requests outlast an outage. It hears of each failure, with the seconds since
the first, and raises to give up."""

# Bookmarks are not promised, so only a watch's end proves that its connection is alive.
WATCH_SECONDS, _OPTIONAL_WATCH_SECONDS, WATCH_GRACE_SECONDS = 12, 60, 5

_PAGE = 500
_STEPS_TO_SEND = 3
_TRIES = 4
_OUTAGE_RETRY_SECONDS = 1
_APPLY = "application/apply-patch+yaml"
_REQUEST = aiohttp.ClientTimeout(total=120, connect=10, sock_read=30)


class ApiError(ClusterError):
    """The server answered, with a failure."""

    def __init__(self, status: int, message: str, causes: Collection[str] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.is_from_pdb = "DisruptionBudget" in causes
        self.is_namespace_terminating = "NamespaceTerminating" in causes
        self.retry_after: int | None = None
        """The seconds that the server asked to wait."""


class Forbidden(ApiError):
    """403: RBAC or admission refuses."""


class NotFound(ApiError):
    """404."""


class Conflict(ApiError):
    """409: the object exists already, or has changed since it was read."""


class Expired(ApiError):
    """410: the server no longer has that resource version."""


class Invalid(ApiError):
    """422, which is also the answer when a test in a JSON patch fails."""


_ERRORS = {403: Forbidden, 404: NotFound, 409: Conflict, 410: Expired, 422: Invalid}


class Unreachable(ClusterError):
    """The server gave no answer. A write may have been stored all the same."""


def is_outage(error: Exception) -> bool:
    return isinstance(error, Unreachable) or (isinstance(error, ApiError) and error.status >= 500)


class Page(NamedTuple):
    """One page of a list."""

    items: list[msgspec.Raw]
    resource_version: str


class WatchEvent(msgspec.Struct):
    """One line of a watch."""

    type: str
    object: msgspec.Raw


class _ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _List(msgspec.Struct):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None


class _Cause(msgspec.Struct):
    reason: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] = []


class _Status(msgspec.Struct):
    message: str
    details: _Details = msgspec.field(default_factory=_Details)


class Client:
    """Use it with `async with`."""

    def __init__(self, connection: Connection, clock: Clock | None = None) -> None:
        self.clock = clock or Clock()
        self.connection = connection
        self._credentials = Credentials(connection, self.clock)
        self._proxy = Proxy(connection.server, connection.proxy)

    async def __aenter__(self) -> Self:
        headers = {"User-Agent": f"ebb/{__version__}", "Accept": "application/json"}
        self._session = aiohttp.ClientSession(
            headers=headers,
            connector=self._proxy.connector(),
            read_bufsize=1 << 20,
            # Through the pod proxy, any pod could set one.
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        # A watch that has met a dead connection must not be handed an idle one that died with it.
        brief = self._proxy.connector(keepalive_seconds=WATCH_GRACE_SECONDS / 2)
        self._watching = aiohttp.ClientSession(
            headers=headers, connector=brief, read_bufsize=1 << 18
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()
        await self._watching.close()

    async def get(self, path: str) -> Any:
        return self._decode(await self.request("GET", path), Any)

    async def find(self, path: str) -> Any:
        """None if there is no such object."""
        try:
            return await self.get(path)
        except NotFound:
            return None

    async def find_everywhere(self, resource: Resource, name: str) -> list[Any]:
        """The objects of this name in all namespaces. Empty for a user who may not look."""
        try:
            listed = await self.get(f"{resource.path()}?fieldSelector=metadata.name%3D{name}")
        except Forbidden:
            return []
        return list(listed.get("items") or ())

    async def apply(
        self,
        resource: Resource,
        body: dict[str, Any],
        field_manager: str = "ebb",
        force: bool = True,
    ) -> Any:
        """Server-side apply, which RBAC can confine to one name even where it creates."""
        metadata = body["metadata"]
        path = resource.path(metadata.get("namespace", ""), metadata["name"])
        whole = {"apiVersion": resource.api_version, "kind": resource.kind, **body}
        query = {"fieldManager": field_manager, "force": str(force).lower()}
        return self._decode(await self.request("PATCH", path, whole, _APPLY, query), Any)

    async def delete(self, path: str, **preconditions: str) -> bool:
        """False if it was gone already."""
        try:
            await self.request("DELETE", path, {"preconditions": preconditions})
        except NotFound:
            return False
        return True

    async def create(self, path: str, body: object) -> Any:
        return self._decode(await self.request("POST", path, body), Any)

    async def warnings_of_dry_run(self, path: str, body: object, field_manager: str) -> list[str]:
        """What admission would say to this update. Nothing is stored."""
        query = {"dryRun": "All", "fieldManager": field_manager}
        async with self._open("PUT", path, body, "application/json", query, _REQUEST) as response:
            return response.headers.getall("Warning", [])

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = "application/json",
        query: Mapping[str, str] | None = None,
        retries: bool = True,
    ) -> bytes:
        started = self.clock.monotonic()
        while True:
            try:
                opening = self._open(method, path, body, content_type, query, _REQUEST, retries)
                async with opening as response:
                    return await response.read()
            except ClusterError as error:
                note_outage = on_outage.get()
                if not (retries and is_outage(error) and note_outage):
                    raise
                note_outage(error, self.clock.monotonic() - started)
            await asyncio.sleep(_OUTAGE_RETRY_SECONDS)

    @asynccontextmanager
    async def get_unread(
        self, path: str, headers: Mapping[str, str], buffer_bytes: int
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """For a reply that is not the server's own: one try, any status, and no decompression."""
        identity = await self._credentials.current()
        try:
            async with self._session.get(
                self.connection.server + path,
                headers=[*identity.headers, *headers.items()],
                ssl=identity.tls,
                server_hostname=self.connection.tls_server_name,
                proxy=self._proxy.http_url,
                allow_redirects=False,
                auto_decompress=False,
                read_bufsize=buffer_bytes,
            ) as response:
                yield response
        except (EOFError, *SOCKS_ERRORS) as error:
            raise ClusterError(why_unreachable(error)) from error

    async def pages(self, resource: Resource, namespace: str = "") -> AsyncGenerator[Page, None]:
        """One consistent list. A 410 on the way means that the caller must start over."""
        path, query = self._collection(resource, namespace)
        query["limit"] = str(_PAGE)
        page = self._decode(await self.request("GET", path, query=query), _List)
        while page.metadata.next_page:
            # The server prepares the next page while the caller works on this one.
            query["continue"] = page.metadata.next_page
            coming = asyncio.create_task(self.request("GET", path, query=query))
            try:
                for _ in range(_STEPS_TO_SEND):
                    await asyncio.sleep(0)
                yield Page(page.items or [], page.metadata.resource_version)
                page = self._decode(await coming, _List)
            finally:
                coming.cancel()
        yield Page(page.items or [], page.metadata.resource_version)

    async def watch(
        self, resource: Resource, since: str, namespace: str = "", is_optional: bool = False
    ) -> AsyncGenerator[list[WatchEvent], None]:
        """Events in the batches in which they arrive. An empty first one says the watch is open."""
        seconds = round(
            (_OPTIONAL_WATCH_SECONDS if is_optional else WATCH_SECONDS) * random.uniform(0.75, 1)
        )
        path, query = self._collection(resource, namespace)
        query |= {
            "watch": "true",
            "resourceVersion": since,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        timeout = aiohttp.ClientTimeout(
            total=seconds + WATCH_GRACE_SECONDS, connect=WATCH_GRACE_SECONDS
        )
        async with self._open("GET", path, None, "", query, timeout) as response:
            yield []
            pending = bytearray()
            async for chunk in response.content.iter_any():
                pending += chunk
                if b"\n" in chunk:
                    *lines, rest = bytes(pending).split(b"\n")
                    pending = bytearray(rest)
                    yield [self._decode(line, WatchEvent) for line in lines if line.strip()]

    async def require(self, needs: Sequence[tuple[str, Resource]], namespace: str = "") -> None:
        """Fails now if one of these verbs would be refused later."""
        answers = await all_of(self.is_allowed(*need, namespace) for need in needs)
        pairs = zip(needs, answers, strict=True)
        if missing := [
            f"{verb} {resource.plural}" for (verb, resource), allowed in pairs if not allowed
        ]:
            where = f"namespace {namespace}" if namespace else "all namespaces"
            raise ClusterError(
                f"a permission is missing: ebb must be allowed to {', '.join(missing)} in {where}"
            )

    def _collection(self, resource: Resource, namespace: str) -> tuple[str, dict[str, str]]:
        if not resource.only_name:
            return resource.path(namespace), {}
        path = resource.path(self.connection.state_namespace if resource.is_own else "")
        return path, {"fieldSelector": f"metadata.name={resource.only_name}"}

    async def is_allowed(self, verb: str, resource: Resource, namespace: str = "") -> bool:
        plural, _, subresource = resource.plural.partition("/")
        asked = {"verb": verb, "group": resource.group, "resource": plural}
        asked |= {"subresource": subresource, "name": resource.only_name}
        review = await self.create(
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            {"spec": {"resourceAttributes": asked | {"namespace": namespace}}},
        )
        return bool(review["status"]["allowed"])

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        body: object,
        content_type: str,
        query: Mapping[str, str] | None,
        timeout: aiohttp.ClientTimeout,
        retries: bool = True,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        server = self.connection.server
        session = self._watching if query and "watch" in query else self._session
        for attempt in range(1, _TRIES + 1):
            identity = await self._credentials.current()
            if method != "GET":
                for guard in write_guards.get():
                    guard()
            typed = [] if body is None else [("Content-Type", content_type)]
            asked = self.clock.monotonic()
            try:
                async with session.request(
                    method,
                    server + path,
                    params=query,
                    data=None if body is None else msgspec.json.encode(body),
                    headers=[*identity.headers, *typed],
                    ssl=identity.tls,
                    server_hostname=self.connection.tls_server_name,
                    proxy=self._proxy.http_url,
                    timeout=timeout,
                    allow_redirects=False,
                ) as response:
                    if date := parsedate_tz(response.headers.get("Date", "")):
                        self.clock.set_by_server(mktime_tz(date), asked)
                    if response.status < 300:
                        yield response
                        return
                    failure = api_error(method, path, response.status, await response.read())
            except UNREACHABLE as error:
                if is_untrusted(error) and attempt == 1 and self.connection.authority_file:
                    self._credentials.refused(identity)
                    continue
                raise Unreachable(
                    f"cannot reach the cluster at {server}: {why_unreachable(error)}"
                ) from error
            if (wait := response.headers.get("Retry-After", "")).isdecimal():
                failure.retry_after = int(wait)
            if response.status == 401 and attempt == 1 and self._credentials.refused(identity):
                continue
            if response.status == 401 and (why := self._credentials.why_expired()):
                raise ApiError(response.status, why)
            if attempt == _TRIES or not retries or failure.retry_after is None:
                raise failure
            await asyncio.sleep(min(failure.retry_after, 30) * random.uniform(1, 1.25))

    def _decode(self, data: bytes, expected: Any) -> Any:
        try:
            return msgspec.json.decode(data, type=expected)
        except msgspec.DecodeError as error:
            server = self.connection.server
            raise ClusterError(f"{server} does not answer like an API server: {error}") from error


def api_error(method: str, path: str, code: int, body: bytes) -> ApiError:
    """The body is a Kubernetes Status, unless a proxy or the server's rate limiter answered."""
    status = json_or_none(body, _Status) or _Status(" ".join(as_text(body)[:200].split()))
    causes = {cause.reason for cause in status.details.causes}
    if code == 401:
        message = (
            "the cluster does not accept these credentials (401). Log in again, or renew them."
        )
    elif code == 403 and "NamespaceTerminating" not in causes:
        message = f"a permission is missing: {status.message}"
    else:
        message = f"{method} {path} failed with {code}: {status.message}"
    return _ERRORS.get(code, ApiError)(code, message, causes)
