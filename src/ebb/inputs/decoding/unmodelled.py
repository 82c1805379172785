"""What in a pod's spec the scheduler reads and ebb cannot judge."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from ebb.inputs.decoding import wire
from ebb.model.reasons import Code
from ebb.model.spec.resources import Unmodelled

_RULE_FIELDS = ("affinity", "tolerations", "topologySpreadConstraints")
_KNOWN_VALUES: dict[tuple[type, str], tuple[str, ...]] = {
    (wire.Expression, "operator"): ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"),
    (wire.Toleration, "operator"): ("", "Equal", "Exists"),
    (wire.SpreadConstraint, "whenUnsatisfiable"): ("DoNotSchedule", "ScheduleAnyway"),
    (wire.SpreadConstraint, "nodeAffinityPolicy"): ("Honor", "Ignore"),
    (wire.SpreadConstraint, "nodeTaintsPolicy"): ("Honor", "Ignore"),
}


def unknown_in_rules(document: dict[str, Any], rules: wire.Rules) -> list[str]:
    """Paths below `spec`."""
    stated = {key: document[key] for key in _RULE_FIELDS if key in document}
    paths = [path.removeprefix(".") for path in _unknown(stated, rules, "")]
    for field in ("containers", "initContainers"):
        for index, container in enumerate(document.get(field, ())):
            others = container.get("resources", {}).keys() - {"requests", "limits", "claims"}
            paths += (f"{field}[{index}].resources.{key}" for key in others)
    return paths


def unmodelled(rules: wire.Rules, is_template: bool) -> Iterator[Unmodelled]:
    for path in rules.unknown_fields:
        message = f"ebb does not know spec.{path}, which the scheduler may read"
        yield Unmodelled(Code.UNKNOWN_FIELD, message, may_relax=path.startswith(_RULE_FIELDS))
    if rules.resource_claims:
        yield Unmodelled(
            Code.RESOURCE_CLAIMS, "it claims devices through DRA, which ebb does not model"
        )
    containers = rules.init_containers + rules.containers
    actions = {rule.action for container in containers for rule in container.restart_policy_rules}
    if "RestartAllContainers" in actions or (rules.host_network and not rules.host_users):
        message = "it needs a node that declares a feature, which ebb does not model"
        yield Unmodelled(Code.DECLARED_FEATURES, message)
    if rules.workload_ref or rules.scheduling_group:
        yield Unmodelled(Code.GANG_SCHEDULED, "it is scheduled as one of a gang")
    if rules.scheduling_gates:
        gates = ", ".join(gate.name for gate in rules.scheduling_gates)
        yield Unmodelled(Code.SCHEDULING_GATE, f"it is not scheduled until someone lifts {gates}")
    if is_template and rules.runtime_class_name:
        message = f"RuntimeClass {rules.runtime_class_name} may add overhead and node rules to it"
        yield Unmodelled(Code.RUNTIME_CLASS, message, may_relax=True)


def _unknown(stated: Any, parsed: Any, path: str) -> Iterator[str]:
    if isinstance(parsed, tuple):
        for index, pair in enumerate(zip(stated, parsed, strict=True)):
            yield from _unknown(*pair, f"{path}[{index}]")
    elif isinstance(parsed, Struct):
        names = dict(zip(parsed.__struct_encode_fields__, parsed.__struct_fields__, strict=True))
        for key, value in stated.items():
            if key not in names:
                yield f"{path}.{key}"
            elif value not in _KNOWN_VALUES.get((type(parsed), key), (value,)):
                yield f"{path}.{key}={value}"
            else:
                yield from _unknown(value, getattr(parsed, names[key]), f"{path}.{key}")
