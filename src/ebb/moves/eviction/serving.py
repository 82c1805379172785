"""Whether a move fails requests although its workload stays Ready, and how to fail the fewest.

A Service sends requests to a pod from when it is Ready until every proxy has heard that it is
stopping. Without a readiness probe, the first come before it can serve them. Without a preStop
pause, the last come after it has stopped.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ebb.model.cluster import Cluster
from ebb.model.objects import Pod, PodShape
from ebb.model.ownership import owner_note, workload_of
from ebb.model.policies import Service
from ebb.model.reasons import Code, Reason, listed
from ebb.model.spec.resources import Server
from ebb.scheduling.selector_index import SelectorIndex

# ebb cannot see when such a pod begins to serve, and one that starts slowly mostly has a probe.
_OVERLAP_WITHOUT_PROBE = 10
# kube-proxy syncs once a second at most, and a pod turns Ready at a time in whole seconds.
_OVERLAP_WITHOUT_PAUSE = 3

_PROBE = "a readinessProbe"
_PAUSE = "a preStop pause (lifecycle.preStop.sleep.seconds: 5)"


class Unguarded(NamedTuple):
    """A container that a Service sends requests to, and what it lacks."""

    service: str
    container: str
    lacks_probe: bool
    lacks_pause: bool

    @property
    def overlap_seconds(self) -> float:
        """How long the old pod should go on serving beside a replacement that is Ready."""
        return _OVERLAP_WITHOUT_PROBE if self.lacks_probe else _OVERLAP_WITHOUT_PAUSE

    @property
    def fix(self) -> str:
        lacking = [_PROBE] if self.lacks_probe else []
        if self.lacks_pause:
            lacking.append(_PAUSE)
        return f"Give the container {self.container} {' and '.join(lacking)}"

    @property
    def warning(self) -> Reason:
        message = f"some requests to the Service {self.service} will fail. {self.fix}"
        return Reason(Code.FAILS_REQUESTS, message)


def unguarded(cluster: Cluster, pod: Pod) -> Unguarded | None:
    """None if no request need fail. A pod that is not Ready gets none."""
    if not pod.ready or not cluster.services_by_namespace[pod.namespace]:
        return None
    memo, key = cluster.memo_in(pod.namespace), (Unguarded, pod.shape, bool(pod.grace_seconds))
    if key not in memo:
        memo[key] = _worst(_services_of(cluster, pod.shape), pod)
    found: Unguarded | None = memo[key]
    return found


def failed_request_warnings(cluster: Cluster, moving: Iterable[Pod]) -> Iterator[Reason]:
    """One for all the workloads, with the fix for the first."""
    by_workload = {
        workload_of(cluster, pod): lacking for pod in moving if (lacking := unguarded(cluster, pod))
    }
    if refs := sorted(by_workload):
        message = (
            f"moves will fail some requests to {listed([ref.name for ref in refs], 3)}, so by "
            f"default the loops leave such pods. For {refs[0]}: {by_workload[refs[0]].fix}"
        )
        message += owner_note(cluster, refs[0])
        yield Reason(Code.FAILS_REQUESTS, message, tuple(map(str, refs)))


def _services_of(cluster: Cluster, shape: PodShape) -> list[Service]:
    memo = cluster.memo_in(shape.namespace)
    if Service not in memo:
        services = cluster.services_by_namespace[shape.namespace].values()
        memo[Service] = SelectorIndex((service.selector, service) for service in services)
    return sorted(memo[Service].selecting(shape.labels), key=lambda service: service.ref)


def _worst(services: list[Service], pod: Pod) -> Unguarded | None:
    found = []
    for service in services:
        for port in service.target_ports:
            if server := _server_at(pod.shape, port):
                # With no grace period, the kubelet does not wait for the hook.
                lacks_pause = not (server.has_pre_stop and pod.grace_seconds)
                found.append(
                    Unguarded(service.ref.name, server.name, not server.has_probe, lacks_pause)
                )
    lacking = (each for each in found if each.lacks_probe or each.lacks_pause)
    return max(lacking, key=lambda each: (each.lacks_probe, each.lacks_pause), default=None)


def _server_at(shape: PodShape, port: int | str) -> Server | None:
    """A container need not declare a port that a Service names by number."""
    for server in shape.servers:
        if port in server.ports:
            return server
    return shape.servers[0] if shape.servers and isinstance(port, int) else None
