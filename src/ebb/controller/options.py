"""How the controller was asked to run."""

from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from ebb.actions.registration import REVIEW_PATH, Address
from ebb.errors import InputError
from ebb.manifests.config_file import Config

_SERVICE_LISTEN = ":8443"


class Listen(NamedTuple):
    host: str | None
    """None is every interface."""
    port: int


class Webhook(NamedTuple):
    address: Address
    listen: Listen


@dataclass(frozen=True)
class Options:
    config: Config
    webhook: Webhook | None
    """None in standing mode."""
    metrics: Listen | None = None
    all_workloads: bool = False
    dry_run: bool = False

    @property
    def mode(self) -> str:
        return "admission" if self.webhook else "standing"


def parse_listen(text: str, flag: str) -> Listen:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and 0 < int(port) < 65536):
        raise InputError(f"{flag} takes HOST:PORT or :PORT, not {text!r}")
    return Listen(host.strip("[]") or None, int(port))


def parse_webhook(
    mode: str | None, url: str | None, service: str | None, listen: str | None
) -> Webhook | None:
    if url and service:
        raise InputError("give --webhook-url or --webhook-service, not both")
    if mode == "standing":
        return None
    if url:
        address, default_listen = _url(url)
    elif service:
        address, default_listen = _service(service), _SERVICE_LISTEN
    elif mode == "admission" or listen:
        raise InputError("admission mode needs --webhook-url or --webhook-service")
    else:
        return None
    return Webhook(address, parse_listen(listen or default_listen, "--webhook-listen"))


def _url(url: str) -> tuple[Address, str]:
    problem = InputError(f"--webhook-url takes https://HOST:PORT, not {url!r}")
    try:
        parts = urlsplit(url)
        port = parts.port or 443
        (parts.hostname or "").encode("idna")
    except ValueError as error:
        raise problem from error
    if parts.scheme != "https" or not parts.hostname or parts.query or parts.username:
        raise problem
    called = f"https://{parts.netloc}{parts.path.rstrip('/') or REVIEW_PATH}"
    return Address({"url": called}, parts.hostname), f"{parts.hostname}:{port}"


def _service(text: str) -> Address:
    namespace, _, rest = text.partition("/")
    name, _, port = rest.partition(":")
    if not (namespace and name and (port or "443").isdecimal() and text.isascii()):
        raise InputError(f"--webhook-service takes NAMESPACE/NAME[:PORT], not {text!r}")
    service = {"namespace": namespace, "name": name, "port": int(port or 443), "path": REVIEW_PATH}
    return Address({"service": service}, f"{name}.{namespace}.svc", namespace)
