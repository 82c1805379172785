"""Placeholders in a simulated cluster, and what Kubernetes does with their Jobs."""

from msgspec.structs import replace

from ebb.capacity.replacement.menu import Placeholder
from ebb.model.markers import HOSTNAME, ORDER, PLACEHOLDER_NAMESPACES
from ebb.model.objects import PodShape, Workload
from ebb.model.orders import KEPT_SECONDS, PRIORITY, Order, orders, placeholder_of
from ebb.model.refs import Owner, Ref
from ebb.model.spec.resources import Container, Sizing
from ebb.model.spec.rules import PodTerm, Toleration
from ebb.model.spec.selectors import NodeFilter, NodeTerm, Selector
from ebb.simulation.cluster import SimulatedCluster

_NAMESPACE = PLACEHOLDER_NAMESPACES[0]


def place(simulated: SimulatedCluster, placeholder: Placeholder, order: Order) -> Ref:
    job = Ref("Job", _NAMESPACE, f"node-{simulated.random.integers(2**48):012x}")
    notes = {ORDER: order.encoded()}
    simulated.cluster.put(
        Workload(job, job.name, "batch/v1", {}, notes, None, 1, None, 0, None, "")
    )
    pod = simulated.create(job.name, _shape(placeholder), Owner(job, job.name))
    simulated.cluster.put(replace(pod, annotations=notes))
    return job


def release(simulated: SimulatedCluster, job: Ref) -> None:
    if pod := placeholder_of(simulated.cluster, job):
        simulated.delete(pod)


def close(simulated: SimulatedCluster, job: Ref) -> None:
    release(simulated, job)
    simulated.cluster.remove(job)


def end_overdue(simulated: SimulatedCluster) -> None:
    for job, order in orders(simulated.cluster).items():
        if simulated.now >= order.until + KEPT_SECONDS:
            close(simulated, job)
        elif simulated.now >= order.until:
            release(simulated, job)


def _shape(placeholder: Placeholder) -> PodShape:
    milli = {name: 1000 * amount for name, amount in placeholder.requests.items()}
    milli["cpu"] = placeholder.requests["cpu"]
    sizing = Sizing((Container("pause", tuple(sorted(milli.items()))),))
    taints = placeholder.offering.type.taints
    return PodShape(
        _NAMESPACE,
        {},
        NodeFilter(terms=(NodeTerm(Selector.of(placeholder.requirements)),))
        if placeholder.requirements
        else NodeFilter(),
        tolerations=tuple(Toleration(taint.key, "Equal", taint.value) for taint in taints),
        anti_affinity=(PodTerm(HOSTNAME, Selector(), (_NAMESPACE,)),),
        sizing=sizing,
        requests=sizing.requests(),
        priority=PRIORITY,
        preempts=False,
    )
