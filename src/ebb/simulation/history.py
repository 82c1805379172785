"""A user's record of replica counts, and the workloads that its names mean."""

from collections.abc import Mapping
from typing import NamedTuple

from ebb.errors import InputError
from ebb.model.cluster import Cluster
from ebb.model.policies import Hpa
from ebb.model.reasons import Code, Reason, listed
from ebb.model.refs import Ref
from ebb.simulation.demand import History
from ebb.simulation.deployments import scalable


class Recording(NamedTuple):
    """The replica counts in a history file."""

    source: str
    counts: Mapping[Ref, Mapping[float, int]]
    """By time. A kind or a namespace that the file does not state is empty."""
    with_text: Mapping[Ref, str] = {}
    """Columns that hold text: notes, unless one names a workload. Then this is the fault."""


def matched(recording: Recording, cluster: Cluster) -> tuple[History, list[Reason]]:
    workloads = set(scalable(cluster))
    targets = [(ref, ref) for ref in sorted(workloads)]
    targets += [(hpa.ref, hpa.target) for hpa in cluster.every(Hpa) if hpa.target in workloads]
    meanings: dict[str, list[tuple[Ref, Ref]]] = {}
    for ref, target in targets:
        # A legend may have the namespace before or after the name.
        for spelling in ("{1}", "{0} {1}", "{1} {0}", "{0}.{1}", "{1}.{0}"):
            meanings.setdefault(spelling.format(*ref[1:]), []).append((ref, target))

    def meant_by(stated: Ref) -> list[Ref]:
        pairs = [
            (ref, target)
            for ref, target in meanings.get(stated.name, ())
            if stated.kind in ("", ref.kind) and stated.namespace in ("", ref.namespace)
        ]
        exact = {target for ref, target in pairs if ref.name == stated.name}
        return sorted(exact or {target for _, target in pairs})

    for stated, fault in recording.with_text.items():
        if meant_by(stated):
            raise InputError(f"{recording.source}: {fault}")
    history, unknown = {}, []
    stated_as: dict[Ref, str] = {}
    for stated, counts in recording.counts.items():
        found = meant_by(stated)
        if len(found) > 1:
            raise InputError(
                f"{recording.source}: {str(stated)!r} could be {' or '.join(map(str, found))}. "
                "Write one of those"
            )
        if not found:
            unknown.append(str(stated))
        elif found[0] in stated_as:
            raise InputError(
                f"{recording.source}: {stated_as[found[0]]!r} and {str(stated)!r} are both "
                f"{found[0]}. Keep one"
            )
        else:
            history[found[0]], stated_as[found[0]] = sorted(counts.items()), str(stated)
    if not history:
        raise InputError(
            f"{recording.source}: none of its names ({listed(unknown)}) is a Deployment, Rollout "
            "or bare ReplicaSet of the cluster, or the HPA of one"
        )
    message = f"the history of these is left out, as no such Deployment is known: {listed(unknown)}"
    warnings = [Reason(Code.UNKNOWN_WORKLOADS, message, tuple(unknown))] if unknown else []
    return dict(sorted(history.items())), warnings
