"""Where ebb may call a pod. Whoever writes a workload chooses the port and path, but no host."""

import re
from enum import StrEnum
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

from ebb.model.objects import Pod

_PATH = re.compile(r"/[\w.~/:-]{0,500}(\?[\w.~/:%=&,+-]{0,500})?", re.ASCII)
# Unlike its IPv4 twin, AWS's metadata service is not link-local here.
_METADATA_OVER_IPV6 = ip_address("fd00:ec2::254")


class Answer(StrEnum):
    """How asking one pod ended. With any value but the first, its load is unknown."""

    ANSWERED = "answered"
    HOST_NETWORK = "host-network"
    NO_ADDRESS = "no-address"
    REFUSED_ADDRESS = "refused-address"
    UNKNOWN_PORT = "unknown-port"
    UNREACHABLE = "unreachable"
    TIMEOUT = "timeout"
    REDIRECT = "redirect"
    FORBIDDEN = "forbidden"
    BAD_STATUS = "bad-status"
    TOO_LARGE = "too-large"
    UNREADABLE = "unreadable"
    NO_METRIC = "no-metric"


class PodEndpoint(NamedTuple):
    """A pod's own address, and one of its ports."""

    ip: IPv4Address | IPv6Address
    port: int

    def __str__(self) -> str:
        return f"[{self.ip}]:{self.port}" if self.ip.version == 6 else f"{self.ip}:{self.port}"


def is_plain_path(path: str) -> bool:
    """Through the API server's proxy, ".." would lead from the pod to the rest of the API."""
    return bool(_PATH.fullmatch(path)) and ".." not in path


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return False


def endpoint_of(pod: Pod, port: int | str, allows_loopback: bool) -> PodEndpoint | Answer:
    """Where to call the pod, or why not to."""
    if pod.shape.host_network:
        return Answer.HOST_NETWORK
    if not pod.ip:
        return Answer.NO_ADDRESS
    try:
        ip = ip_address(pod.ip)
    except ValueError:
        return Answer.REFUSED_ADDRESS
    if isinstance(ip, IPv6Address):
        if ip.scope_id or ip == _METADATA_OVER_IPV6:
            return Answer.REFUSED_ADDRESS
        ip = ip.ipv4_mapped or ip
    if ip.is_link_local or ip.is_multicast or ip.is_unspecified:
        return Answer.REFUSED_ADDRESS
    if ip.is_loopback and not allows_loopback:
        return Answer.REFUSED_ADDRESS
    number = pod.shape.named_ports.get(port, 0) if isinstance(port, str) else port
    return PodEndpoint(ip, number) if 0 < number < 65536 else Answer.UNKNOWN_PORT
