"""Fixes for the placement rules that leave a pod with nowhere to go."""

from dataclasses import replace
from typing import Any

from ebb.advice.blockers.patches import Fix, patch_template, reshape
from ebb.model.objects import Pod, PodShape
from ebb.model.refs import Ref
from ebb.model.spec.rules import PodTerm, WeightedTerm

_WEIGHT = 100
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
    return _change_spread(advice, workload, pods, {"nodeTaintsPolicy": "Honor"}, honors_taints=True)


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
    commands = patch_template(workload, spec={"topologySpreadConstraints": entries})
    # kubectl merges this list by topologyKey.
    is_clear = len({rule.topology_key for rule in rules}) == len(rules)
    return Fix(advice, commands if is_clear else [], reshape(pods, change))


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
    commands = patch_template(workload, spec={"affinity": {"podAntiAffinity": rule}})
    is_written = all(term["podAffinityTerm"] for term in terms)
    # The old pods keep the new ones away until they are gone.
    advice = (
        "Make its anti-affinity a preference. Its pods may then fail together. "
        "The rollout needs a spare node, or a maxUnavailable of 1 or more"
    )
    return Fix(advice, commands if is_written else [], reshape(pods, change))


def _written(term: PodTerm, namespace: str) -> dict[str, object] | None:
    """The term as a manifest states it, or None if the model has lost a part of it."""
    if term.selector is None or term.namespace_selector or term.namespaces != (namespace,):
        return None
    labels = {}
    for key, operator, values in term.selector.requirements:
        if operator != "In" or len(values) != 1 or key.endswith("-hash"):
            return None
        labels[key] = values[0]
    return {"topologyKey": term.topology_key, "labelSelector": {"matchLabels": labels}}


def narrow_tolerations(_: Ref, pods: list[Pod]) -> Fix:
    def change(shape: PodShape) -> PodShape:
        keyed = tuple(toleration for toleration in shape.tolerations if toleration.key)
        return replace(shape, tolerations=keyed)

    return Fix("Remove its toleration of every taint, or give it a key", [], reshape(pods, change))
