"""What a filter is. Work for the pod is done once; the checks that result follow the layout."""

from collections.abc import Callable
from typing import NamedTuple

from ebb.model.objects import Pod
from ebb.model.reasons import Code, Reason
from ebb.scheduling.incoming_pod import IncomingPod
from ebb.scheduling.layout import DomainCounter, Layout
from ebb.scheduling.node_table import Mask, Nodes
from ebb.scheduling.profile import SchedulerProfile


class FilterContext(NamedTuple):
    """What every filter is given."""

    layout: Layout
    pod: IncomingPod
    profile: SchedulerProfile


class Check(NamedTuple):
    """One condition that a node must meet for the pod."""

    code: str
    rejects: Callable[[Nodes], Mask]
    why: Callable[[int], Reason]
    is_fixed: bool = False
    """Its answer depends on the nodes alone, and not on where pods are."""


class Unknown(NamedTuple):
    """Why "fits" cannot be said."""

    reason: Reason
    may_relax: bool = False
    """Nor can "no"."""


def fixed(code: Code, rejected: Mask, message: Callable[[int], str], *objects: str) -> Check:
    return Check(
        code, rejected.__getitem__, lambda node: Reason(code, message(node), objects), True
    )


def refusing(code: Code, rejected: Mask, message: str, *objects: str) -> Check:
    """A fixed check that says the same of each node."""
    return fixed(code, rejected, lambda _: message, *objects)


def nowhere(context: FilterContext, code: Code, message: str, *objects: str) -> Check:
    return refusing(code, context.layout.table.every(), message, *objects)


def example_near(layout: Layout, counter: DomainCounter) -> Callable[[int], Pod]:
    """One of the pods behind a tally's count for a node's domain, to name in a reason."""
    stated = counter.domains.of_node
    seen: dict[int, Pod] = {}

    def example(node: int) -> Pod:
        pod = seen.get(stated[node])
        there = None if pod is None else layout.node_of(pod)
        if there is None or stated[there] != stated[node]:
            pods = (
                pod
                for shape in counter.shapes
                for pod in layout.cluster.pods_by_shape[shape].values()
            )
            for other in sorted(pods, key=lambda pod: pod.key, reverse=True):
                if (place := layout.node_of(other)) is not None:
                    seen[stated[place]] = other
        return seen[stated[node]]

    return example
