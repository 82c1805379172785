"""StatefulSets: the fields that say when a member is made again, and from which revision."""

from msgspec import field

from ebb.inputs.decoding import wire
from ebb.inputs.decoding.wire import Count, Wire, WorkloadSpec
from ebb.model.policies import MemberRules


class _RollingUpdate(Wire):
    partition: Count = 0


class _UpdateStrategy(Wire):
    type: str = "RollingUpdate"
    rolling_update: _RollingUpdate = field(default_factory=_RollingUpdate)


class _Ordinals(Wire):
    start: Count = 0


class _Spec(WorkloadSpec):
    pod_management_policy: str = "OrderedReady"
    update_strategy: _UpdateStrategy | None = None
    ordinals: _Ordinals | None = None


class _Status(Wire):
    current_revision: str = ""
    update_revision: str = ""


class StatefulSet(wire.Workload, kw_only=True):
    """A StatefulSet."""

    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def member_rules(stated: StatefulSet) -> MemberRules:
    spec, strategy = stated.spec, stated.spec.update_strategy or _UpdateStrategy()
    return MemberRules(
        is_ordered=spec.pod_management_policy != "Parallel",
        first_ordinal=spec.ordinals.start if spec.ordinals else 0,
        partition=0 if strategy.type == "OnDelete" else strategy.rolling_update.partition,
        current_revision=stated.status.current_revision,
        update_revision=stated.status.update_revision,
    )
