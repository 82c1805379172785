"""How the controller was asked to run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from ebb.actions.writers.registration import REVIEW_PATH, Address
from ebb.errors import InputError
from ebb.inputs.files.config import Config

_SERVICE_LISTEN = ":8443"
SWITCHES: dict[str, Callable[["ControllerOptions"], bool]] = {
    "--all-workloads": lambda options: options.all_workloads,
    "--dry-run": lambda options: options.dry_run,
    "--ask-pods": lambda options: options.asks_pods,
    "--taint-ebbing-nodes": lambda options: options.taints_ebbing,
    "--shelter-nodes": lambda options: options.shelters,
    "--consolidate": lambda options: options.consolidates,
    "--rebalance": lambda options: options.rebalances,
    "--evacuate": lambda options: options.evacuates,
    "--land": lambda options: options.nominates,
    "--no-leader-elect": lambda options: not options.elects_leader,
}


class ListenAddress(NamedTuple):
    """Where a server listens."""

    host: str | None
    """None is every interface."""
    port: int


class Webhook(NamedTuple):
    """Where the API server calls the webhook, and where that listens."""

    address: Address
    listen: ListenAddress
    is_shared: bool = False
    """Something stands between the API server and this process, so others may serve it too."""


class Tls(NamedTuple):
    """The webhook's mounted certificate, and whose calls it accepts."""

    folder: Path | None = None
    client_authority: Path | None = None
    client_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class ControllerOptions:
    """The flags of `ebb run`."""

    config: Config
    webhook: Webhook | None
    """None in standing mode."""
    metrics: ListenAddress | None = None
    all_workloads: bool = False
    dry_run: bool = False
    taints_ebbing: bool = False
    consolidates: bool = False
    rebalances: bool = False
    elects_leader: bool = True
    tls: Tls = field(default_factory=Tls)
    shelters: bool = False
    nominates: bool = False
    evacuates: bool = False
    asks_pods: bool = False

    def __post_init__(self) -> None:
        if self.tls.client_names and not self.tls.client_authority:
            raise InputError("--webhook-client-name needs --webhook-client-ca")
        if any(self.tls) and not self.webhook:
            raise InputError("--tls-dir and --webhook-client-ca need admission mode")
        if (self.nominates or self.evacuates) and not self.webhook:
            raise InputError("--land and --evacuate need --webhook-url or --webhook-service")

    @property
    def evicts(self) -> bool:
        return self.consolidates or self.rebalances

    @property
    def reads_everything(self) -> bool:
        """To tell where a pod would fit."""
        return self.evicts or self.evacuates

    @property
    def flags(self) -> tuple[str, ...]:
        return tuple(flag for flag, is_on in SWITCHES.items() if is_on(self))

    @property
    def mode(self) -> str:
        return "admission" if self.webhook else "standing"


def parse_listen(text: str, flag: str) -> ListenAddress:
    host, colon, port = text.rpartition(":")
    if not (colon and _is_port(port)):
        raise InputError(f"{flag} takes HOST:PORT or :PORT, not {text!r}")
    return ListenAddress(host.strip("[]") or None, int(port))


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
    direct, chosen = (
        parse_listen(text, "--webhook-listen")
        for text in (default_listen, listen or default_listen)
    )
    return Webhook(address, chosen, is_shared=bool(service) or chosen != direct)


def _is_port(text: str) -> bool:
    return text.isdecimal() and len(text) <= 5 and 0 < int(text) < 65536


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
    if not (namespace and name and _is_port(port or "443") and text.isascii()):
        raise InputError(f"--webhook-service takes NAMESPACE/NAME[:PORT], not {text!r}")
    service = {"namespace": namespace, "name": name, "port": int(port or 443), "path": REVIEW_PATH}
    return Address({"service": service}, f"{name}.{namespace}.svc", namespace)
