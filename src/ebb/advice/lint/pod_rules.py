"""Faults in a workload's selector, spreads and affinities."""

from collections.abc import Iterator

from ebb.advice.check.findings import Finding, Severity
from ebb.advice.check.ineffective_rules import StatedRule, ineffective_rules, stated_rules
from ebb.advice.lint.codes import LintCode
from ebb.advice.lint.manifests import POD_SPEC, Manifests, without_added_labels
from ebb.advice.lint.topology_keys import likeness, meant_key
from ebb.model.location import Field
from ebb.model.markers import ZONE
from ebb.model.objects import PodShape, Workload
from ebb.model.ownership import owner_note
from ebb.model.policies import count_of
from ebb.model.spec.rules import PodTerm, SpreadConstraint
from ebb.model.spec.selectors import Labels, Selector

_Fault = tuple[LintCode, Severity, Field, str]
_USUAL_ZONES = 3
_REVISION_WORDS = ("hash", "version", "revision")


def pod_rule_findings(
    manifests: Manifests, workload: Workload, shape: PodShape
) -> Iterator[Finding]:
    for code, severity, path, message in (
        *_own_selector(workload, shape),
        *_misspelt_keys(manifests, shape),
        *_ineffective(manifests, shape),
        *_counts_old_pods(manifests, workload, shape),
    ):
        location = manifests.locate(workload, path)
        message += owner_note(manifests.cluster, workload.ref)
        yield Finding(code.value, severity, workload.ref, message, location=location)


def _own_selector(workload: Workload, shape: PodShape) -> Iterator[_Fault]:
    if workload.selector and not without_added_labels(workload.selector).matches(shape.labels):
        message = (
            f"its selector {workload.selector} does not match its template, so the API server "
            f"refuses it. {mismatch(workload.selector, shape.labels)}"
        )
        yield LintCode.SELECTOR_MISSES_PODS, Severity.ERROR, ("spec", "selector"), message


def _misspelt_keys(manifests: Manifests, shape: PodShape) -> Iterator[_Fault]:
    # With nodes there is no need to guess: `_ineffective` says that none has the label.
    if manifests.cluster.nodes:
        return
    for path, name, rule in stated_rules(shape):
        if meant := meant_key(rule.topology_key):
            strands = name == "affinity" or (isinstance(rule, SpreadConstraint) and rule.hard)
            effect = "its pods stay Pending" if strands else "the rule does nothing"
            message = (
                f"its {name} is over {rule.topology_key}. Unless your nodes have that label, "
                f"{effect}. Did you mean {meant}?"
            )
            severity = Severity.ERROR if strands else Severity.WARNING
            yield LintCode.MISSPELT_KEY, severity, (*POD_SPEC, *path, "topologyKey"), message


def _ineffective(manifests: Manifests, shape: PodShape) -> Iterator[_Fault]:
    rules = {stated.path: stated for stated in stated_rules(shape)}
    for path, message in ineffective_rules(manifests.layout, shape):
        severity, stated = Severity.WARNING, rules.get(path[:-1])
        if stated and path[-1] == "topologyKey":
            if meant := meant_key(stated.rule.topology_key):
                message += f". Did you mean {meant}?"
        elif stated and (selector := stated.rule.selector) and selector.requirements:
            matches_itself = without_added_labels(selector).matches(shape.labels)
            if matches_itself and not _names_other_namespaces(stated, shape):
                continue
            if _is_for_own_pods(stated, selector, shape):
                message += f". {mismatch(selector, shape.labels)}"
            elif not manifests.cluster.nodes:
                severity, message = Severity.INFO, f"{message} in these files"
        yield LintCode.RULE_DOES_NOTHING, severity, (*POD_SPEC, *path), message


def _names_other_namespaces(stated: StatedRule, shape: PodShape) -> bool:
    rule = stated.rule
    return isinstance(rule, PodTerm) and rule.namespaces not in ((), (shape.namespace,))


def _is_for_own_pods(stated: StatedRule, selector: Selector, shape: PodShape) -> bool:
    """An affinity may be about another release's pods, unless it nearly names its own."""
    if isinstance(stated.rule, SpreadConstraint):
        return True
    wanted = [
        value
        for rule in selector.requirements
        if rule.operator == "In" and not rule.matches(shape.labels)
        for value in rule.values
    ]
    return not _names_other_namespaces(stated, shape) and any(
        likeness(value, own) >= 0.6 or value.startswith(own) or own.startswith(value)
        for value in wanted
        for own in shape.labels.values()
        if own and value
    )


def mismatch(selector: Selector, labels: Labels) -> str:
    missed = (rule.key for rule in selector.requirements if not rule.matches(labels))
    have = (f"{key}={labels[key]}" if key in labels else f"no label {key}" for key in missed)
    return f"Its pods have {' and '.join(dict.fromkeys(have))}"


def _counts_old_pods(manifests: Manifests, workload: Workload, shape: PodShape) -> Iterator[_Fault]:
    """Without a surge, each new pod fills the gap that an old one has left."""
    if workload.strategy is None or workload.strategy.max_surge in (0, "0%"):
        return
    fixed = {rule.key for rule in (workload.selector or Selector()).requirements}
    most = manifests.replicas(workload).most
    at_once = most + count_of(workload.strategy.max_surge, most)
    zones = len(manifests.layout.table.label(ZONE).values) or _USUAL_ZONES
    for index, spread in enumerate(shape.spread):
        selector = spread.selector
        path = (*POD_SPEC, "topologySpreadConstraints", index)
        if (
            spread.hard
            and not manifests.borrows_label_keys(workload)
            and selector
            and selector.requirements
            and most > spread.max_skew
            and not any(
                rule.key.endswith(_REVISION_WORDS) and rule.key not in fixed
                for rule in selector.requirements
            )
            # The fix would split a spread that several workloads share.
            and manifests.selected(shape.namespace, selector) == [workload.ref]
        ):
            message = (
                f"its hard spread over {spread.topology_key} counts the old pods during a rollout, "
                "so the new ones can end up skewed. "
                f"Add matchLabelKeys: [{workload.ref.traits.revision_label}]"
            )
            severity = Severity.WARNING
            # While some zone is empty, none gets more than maxSkew pods.
            if spread.topology_key == ZONE and at_once <= zones:
                severity = Severity.INFO
                message += f". With {zones} zones and so few replicas it is harmless"
            yield LintCode.COUNTS_OLD_PODS, severity, path, message
