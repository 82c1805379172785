"""Prometheus's query API, which Thanos and Mimir also serve, with failures turned into words."""

import asyncio
import base64
import math
import re
import ssl
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote, urlencode, urlsplit

import aiohttp
import msgspec

from ebb import __version__
from ebb.errors import ClusterError, InputError
from ebb.inputs.files.sources import as_text, read_file
from ebb.inputs.http import UNREACHABLE, Proxy, is_untrusted, why_unreachable
from ebb.model.schema import json_or_none

# Prometheus gives up after 120 s, and then says why.
_TIMEOUT = aiohttp.ClientTimeout(connect=30, sock_read=130)
_MAX_BYTES = 256 << 20
_MATCHER = r'\s*([a-zA-Z_]\w*)\s*(=~|!~|!=|=)\s*("(?:[^"\\]|\\.)*"|[^\s",{}=~][^\s",{}]*)\s*'
_HEADER_VALUE = re.compile(r"[!-~]+")
_SIGN_IN = "Check --prometheus-token-file, and for Mimir --prometheus-tenant"
_SIGV4 = (
    "Amazon Managed Prometheus takes only requests that are signed with SigV4, which ebb does not "
    "do. Run aws-sigv4-proxy, and give its URL"
)
_AMAZON = re.compile(r"aps-workspaces[\w.-]*\.(amazonaws\.com|api\.aws)")
_HINTS = {
    401: _SIGN_IN,
    403: _SIGN_IN,
    404: "The URL must end where /api/v1 begins: for Mimir, in /prometheus",
}


class QueryResult(msgspec.Struct):
    """One result of a query: `values` for a range, and `value` for an instant."""

    metric: dict[str, str]
    values: list[tuple[float, float]] = []
    value: tuple[float, float] = (0, math.nan)


class _Data(msgspec.Struct):
    result: list[QueryResult] | None


class _Reply(msgspec.Struct):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None


class QueryRefused(ClusterError):
    """The server may answer for a shorter range. No field says whether a limit was the cause."""


class Prometheus:
    """A server, and the labels that pick one cluster's series from it."""

    def __init__(
        self,
        url: str,
        token_file: Path | None = None,
        authority: Path | None = None,
        tenant: str | None = None,
        selector: str | None = None,
    ) -> None:
        parts = _parsed(url)
        prefix = re.sub(r"(/api/v1(/query(_range)?)?|/graph)?/*$", "", parts.path, count=1)
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{quote(prefix, '/%:@')}"
        """With no password."""
        self.warnings: dict[str, None] = {}
        """What its replies warned of. Thanos says so when a store did not answer."""
        self._matchers = _matchers(selector or "")
        self._headers = _headers(parts, token_file, tenant)
        self._tls = _trusting(authority)
        self._proxy = Proxy(self.url)

    def select(self, metric: str, *matchers: str) -> str:
        labels = ",".join([*self._matchers, *matchers])
        return f"{metric}{{{labels}}}" if labels else metric

    def at(self, query: str, time: float) -> list[QueryResult]:
        return self._ask("query", query=query, time=time)

    def between(self, query: str, start: float, end: float, step: float) -> list[QueryResult]:
        return self._ask("query_range", query=query, start=start, end=end, step=step)

    def _ask(self, path: str, **parameters: object) -> list[QueryResult]:
        status, body = asyncio.run(self._get(f"{self.url}/api/v1/{path}?{urlencode(parameters)}"))
        reply = json_or_none(body, _Reply, strict=False) or _Reply("unreadable")
        if status == 200 and reply.status == "success" and reply.data:
            self.warnings |= dict.fromkeys(reply.warnings or ())
            return reply.data.result or []
        if status == 200 and not reply.error:
            raise ClusterError(
                f"{self.url} did not answer as Prometheus does. Give the URL of its API, and not "
                "that of Grafana or a sign-in page"
            )
        said = reply.error or as_text(body[:200]).strip().partition("\n")[0]
        cause = f": {said[:300]}" if said and not said.startswith("<") else ""
        hint = "ebb follows no redirect: give the final URL" if status // 100 == 3 else None
        hint = _HINTS.get(status, hint)
        is_amazon = _AMAZON.search(self.url) or "Missing Authentication Token" in said
        if status in (401, 403) and is_amazon:
            hint = _SIGV4
        failure = QueryRefused if status in (400, 422) else ClusterError
        raise failure(f"{self.url} answered {status}{cause}" + (f". {hint}" if hint else ""))

    async def _get(self, url: str) -> tuple[int, bytes]:
        """It follows no redirect, since the credentials are for the URL that the user gave."""
        session = aiohttp.ClientSession(
            connector=self._proxy.connector(), headers=self._headers, timeout=_TIMEOUT
        )
        request = session.get(url, ssl=self._tls, proxy=self._proxy.http_url, allow_redirects=False)
        body = bytearray()
        try:
            async with session, request as response:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > _MAX_BYTES:
                        raise QueryRefused(f"{self.url} sent more than {_MAX_BYTES >> 20} MiB")
                return response.status, bytes(body)
        except (*UNREACHABLE, UnicodeError) as error:
            cause = why_unreachable(error)
            if is_untrusted(error):
                cause += ". Name its authority with --prometheus-ca"
            raise ClusterError(f"cannot read from {self.url}: {cause}") from error


def _parsed(url: str) -> SplitResult:
    wrong = InputError("--prometheus takes a URL such as http://localhost:9090, with no ? or #")
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError as error:
        raise wrong from error
    if not is_whole or parts.query or parts.fragment:
        raise wrong
    return parts


def _matchers(selector: str) -> list[str]:
    text = selector.strip().removeprefix("{").removesuffix("}")
    if text and not re.fullmatch(f"{_MATCHER}(,{_MATCHER})*", text):
        raise InputError(f"--prometheus-selector takes labels such as cluster=prod, not {text!r}")
    return [
        label + operator + (value if value.startswith('"') else f'"{value}"')
        for label, operator, value in re.findall(_MATCHER, text)
    ]


def _headers(url: SplitResult, token_file: Path | None, tenant: str | None) -> dict[str, str]:
    headers = {"User-Agent": f"ebb/{__version__}", "Accept": "application/json"}
    if url.username and token_file:
        raise InputError("give either a user in the URL or --prometheus-token-file")
    if url.username:
        pair = unquote(f"{url.username}:{url.password or ''}")
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    if token_file:
        token = as_text(read_file(token_file)).strip().removeprefix("Bearer ")
        if not _HEADER_VALUE.fullmatch(token):
            raise InputError(f"{token_file} must hold one token, and nothing else")
        headers["Authorization"] = f"Bearer {token}"
    if tenant:
        if not _HEADER_VALUE.fullmatch(tenant):
            raise InputError(f"--prometheus-tenant takes a tenant's ID, not {tenant!r}")
        headers["X-Scope-OrgID"] = tenant
    return headers


def _trusting(authority: Path | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise InputError(f"{authority}: cannot read a PEM certificate: {error.strerror}") from error
    # Python 3.13 would refuse many private authorities, which curl and Go accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
