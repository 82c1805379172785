"""Fixes for the placement rules that leave a pod with nowhere to go."""

from dataclasses import replace
from typing import Any

from ebb.advice.blockers.patches import Fix, change_template, left_to_a_person, reshape
from ebb.model.objects import Pod, PodShape
from ebb.model.refs import Ref
from ebb.model.spec.rules import PodTerm, WeightedTerm
from ebb.model.spec.selectors import Selector

_WEIGHT = 100
_REVISION_LABELS = ("pod-template-hash", "controller-revision-hash")
_WHEN = "DuringSchedulingIgnoredDuringExecution"


def soften_spread(workload: Ref, pods: list[Pod]) -> Fix | None:
    advice = "Make its spread a preference. Its pods may then be spread unevenly"
    fields: dict[str, str | None] = {"whenUnsatisfiable": "ScheduleAnyway"}
    if any(rule.min_domains > 1 for pod in pods for rule in pod.shape.spread):
        # The API server takes minDomains only with DoNotSchedule.
        fields["minDomains"] = None
    return _change_spread(advice, workload, pods, fields, hard=False, min_domains=1)


def honor_taints(workload: Ref, pods: list[Pod]) -> Fix | None:
    advice = "Have its spread leave out a node that is being drained"
    # Kustomize finds the entry by whenUnsatisfiable too, and without it changes nothing.
    fields: dict[str, str | None] = {
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",
    }
    return _change_spread(advice, workload, pods, fields, honors_taints=True)


def _change_spread(
    advice: str, workload: Ref, pods: list[Pod], fields: dict[str, str | None], **in_model: Any
) -> Fix | None:
    """`fields` is the change to each hard spread as a manifest states it."""

    def change(shape: PodShape) -> PodShape:
        rules = (rule._replace(**in_model) if rule.hard else rule for rule in shape.spread)
        return replace(shape, spread=tuple(rules))

    rules = pods[0].shape.spread
    entries = [{"topologyKey": rule.topology_key, **fields} for rule in rules if rule.hard]
    if not entries:
        return None
    # A patch finds an entry by its topologyKey, so it cannot tell two with one key apart.
    if len({rule.topology_key for rule in rules}) < len(rules):
        return left_to_a_person(advice, workload, reshape(pods, change))
    template = {"spec": {"topologySpreadConstraints": entries}}
    return change_template(advice, workload, template, reshape(pods, change))


def soften_anti_affinity(workload: Ref, pods: list[Pod]) -> Fix | None:
    def change(shape: PodShape) -> PodShape:
        softened = tuple(WeightedTerm(_WEIGHT, term) for term in shape.anti_affinity)
        preferred = shape.preferred_anti_affinity + softened
        return replace(shape, anti_affinity=(), preferred_anti_affinity=preferred)

    shape = pods[0].shape
    if not shape.anti_affinity:
        return None
    terms = [
        {"weight": weight, "podAffinityTerm": _written(term, shape.namespace)}
        for weight, term in change(shape).preferred_anti_affinity
    ]
    rule = {f"required{_WHEN}": None, f"preferred{_WHEN}": terms}
    template = {"spec": {"affinity": {"podAntiAffinity": rule}}}
    # The old pods keep the new ones away until they are gone.
    advice = (
        "Make its anti-affinity a preference. Its pods may then fail together. "
        "The rollout needs a spare node, or a maxUnavailable of 1 or more"
    )
    return change_template(advice, workload, template, reshape(pods, change))


def _written(term: PodTerm, namespace: str) -> dict[str, object]:
    """The term as a template states it."""
    written: dict[str, Any] = {"topologyKey": term.topology_key}
    if term.selector is not None:
        lasting = []
        for rule in term.selector.requirements:
            # A revision's hash changes with the template, so only its key can stand there.
            if rule.key.endswith(_REVISION_LABELS) and rule.values:
                field = "matchLabelKeys" if rule.operator == "In" else "mismatchLabelKeys"
                written.setdefault(field, []).append(rule.key)
            else:
                lasting.append(rule)
        written["labelSelector"] = _written_selector(Selector.of(lasting))
    if term.namespace_selector is not None:
        written["namespaceSelector"] = _written_selector(term.namespace_selector)
    implied = (namespace,) if term.namespace_selector is None else ()
    if term.namespaces != implied:
        written["namespaces"] = list(term.namespaces)
    return written


def _written_selector(selector: Selector) -> dict[str, object]:
    labels: dict[str, str] = {}
    expressions: list[dict[str, object]] = []
    for key, operator, values in selector.requirements:
        if operator == "In" and len(values) == 1 and key not in labels:
            labels[key] = values[0]
        elif values:
            expressions.append({"key": key, "operator": operator, "values": list(values)})
        else:
            expressions.append({"key": key, "operator": operator})
    parts = {"matchLabels": labels, "matchExpressions": expressions}
    return {name: part for name, part in parts.items() if part}


def narrow_tolerations(workload: Ref, pods: list[Pod]) -> Fix:
    def change(shape: PodShape) -> PodShape:
        keyed = tuple(toleration for toleration in shape.tolerations if toleration.key)
        return replace(shape, tolerations=keyed)

    advice = "Remove its toleration of every taint, or give it a key"
    return left_to_a_person(advice, workload, reshape(pods, change))
