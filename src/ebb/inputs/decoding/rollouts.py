"""Argo Rollouts: how far an update may surge and dip, and whether one is under way."""

import re

from msgspec import field

from ebb.inputs.decoding import meta, wire
from ebb.inputs.decoding.wire import Nothing, Time, Wire
from ebb.model.policies import RolloutStrategy, TemplateSource
from ebb.model.refs import Ref


class _BlueGreen(Wire):
    max_unavailable: int | str = "25%"


class _Canary(Wire):
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"
    traffic_routing: Nothing | None = None


class _Strategy(wire.Strategy):
    blue_green: _BlueGreen | None = None
    canary: _Canary | None = None


class _WorkloadRef(Wire):
    kind: str = ""
    name: str = ""
    scale_down: str = "never"


class _Spec(wire.WorkloadSpec):
    workload_ref: _WorkloadRef | None = None
    strategy: _Strategy | None = None
    restart_at: Time | None = None


class _Status(Wire):
    stable_hash: str = field(default="", name="stableRS")
    current_pod_hash: str = ""
    abort: bool = False
    pause_conditions: tuple[Nothing, ...] = ()
    restarted_at: Time | None = None


class Rollout(wire.Workload, kw_only=True):
    """An Argo Rollout. With `workloadRef` it has no template, but its ReplicaSets do."""

    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def template_source(rollout: Rollout, namespace: str) -> TemplateSource | None:
    stated = rollout.spec.workload_ref
    if stated is None:
        return None
    scales_it_down = stated.scale_down in ("onsuccess", "progressively")
    return TemplateSource(Ref(stated.kind, namespace, stated.name), scales_it_down)


def strategy_of(rollout: Rollout) -> RolloutStrategy:
    spec, status = rollout.spec, rollout.status
    stated = spec.strategy or _Strategy()
    canary = stated.canary or _Canary()
    # An aborted update keeps its hash until the next one, with all its pods on the stable revision.
    is_updating = status.stable_hash != status.current_pod_hash and not status.abort
    is_restarted = spec.restart_at == status.restarted_at
    return RolloutStrategy(
        # Blue-green states none, and runs a whole second copy in each update.
        max_surge=_count_or_share(canary.max_surge),
        max_unavailable=_count_or_share((stated.blue_green or canary).max_unavailable),
        is_paused=spec.paused or bool(status.pause_conditions),
        is_updating=is_updating,
        restart_at=None if is_restarted else meta.seconds(spec.restart_at),
        routes_by_revision=bool(stated.blue_green or canary.traffic_routing),
    )


def _count_or_share(stated: int | str) -> int | str:
    """The API server stores any value here. Argo reads digits in a string as a percentage."""
    if isinstance(stated, int):
        return max(stated, 0)
    return f"{stated.removesuffix('%')}%" if re.fullmatch("[0-9]{1,9}%?", stated) else 0
