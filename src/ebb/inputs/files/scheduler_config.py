"""A KubeSchedulerConfiguration file."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import field

from ebb.errors import InputError
from ebb.inputs.decoding import wire
from ebb.inputs.decoding.shapes import node_term, spread_constraint, without_nulls
from ebb.inputs.decoding.wire import Wire
from ebb.inputs.decoding.yaml_reader import yaml_documents
from ebb.inputs.files.sources import read_file
from ebb.model.objects import DEFAULT_SCHEDULER
from ebb.scheduling.profile import DEFAULT_SCHEDULERS, SCORE_WEIGHTS, SchedulerProfile, Schedulers

T = TypeVar("T")

KIND = "KubeSchedulerConfiguration"
_FILTERS = frozenset(
    {"NodeUnschedulable", "NodeName", "NodePorts", "NodeVolumeLimits", "DynamicResources"}
    | {"VolumeRestrictions", "VolumeBinding", "VolumeZone", "TaintToleration", "NodeAffinity"}
    | {"NodeResourcesFit", "PodTopologySpread", "InterPodAffinity"}
)
_DEFAULT_PLUGINS = _FILTERS | SCORE_WEIGHTS.keys()
_DEFAULT_PLUGINS |= {"SchedulingGates", "PrioritySort", "DefaultPreemption", "DefaultBinder"}


class _Weighted(Wire):
    name: str
    weight: int = 0


class _PluginSet(Wire):
    enabled: tuple[_Weighted, ...] = ()
    disabled: tuple[_Weighted, ...] = ()


class _PluginConfig(Wire):
    name: str
    args: dict[str, Any] = field(default_factory=dict)


class _Profile(Wire):
    scheduler_name: str = DEFAULT_SCHEDULER
    plugins: dict[str, _PluginSet] = field(default_factory=dict)
    plugin_config: tuple[_PluginConfig, ...] = ()


class _Configuration(Wire):
    profiles: tuple[_Profile, ...] = ()
    extenders: tuple[wire.Nothing, ...] = ()


class _Point(Wire):
    utilization: int = 0
    score: int = 0


class _Ratio(Wire):
    shape: tuple[_Point, ...] = ()


class _Strategy(Wire):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[_Weighted, ...] = ()
    requested_to_capacity_ratio: _Ratio = field(default_factory=_Ratio)


class _FitArgs(Wire):
    scoring_strategy: _Strategy = field(default_factory=_Strategy)
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()


class _BalanceArgs(Wire):
    resources: tuple[_Weighted, ...] = ()


class _SpreadArgs(Wire):
    defaulting_type: Literal["System", "List"] = "System"
    default_constraints: tuple[wire.SpreadConstraint, ...] = ()


class _NodeAffinityArgs(Wire):
    added_affinity: wire.NodeAffinity = field(default_factory=wire.NodeAffinity)


class _PodAffinityArgs(Wire):
    hard_pod_affinity_weight: int = 1
    ignore_preferred_terms_of_existing_pods: bool = False


def load_schedulers(path: Path | None) -> Schedulers:
    if path is None:
        return DEFAULT_SCHEDULERS
    documents = yaml_documents(read_file(path), str(path))
    found = [
        document
        for document in documents
        if isinstance(document, dict) and document.get("kind") == KIND
    ]
    if len(found) != 1:
        raise InputError(f"{path}: expected one {KIND}, and found {len(found)}")
    try:
        stated = _convert(without_nulls(found[0]), _Configuration, KIND)
        profiles = stated.profiles or (_Profile(),)
        return {
            profile.scheduler_name: _profile(profile, bool(stated.extenders))
            for profile in profiles
        }
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def _convert(value: object, kind: type[T], name: str) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"{name}: {error}") from error


def _profile(stated: _Profile, has_extenders: bool) -> SchedulerProfile:
    def args(name: str, kind: type[T]) -> T:
        given = next((config.args for config in stated.plugin_config if config.name == name), {})
        return _convert(given, kind, name)

    default, fit = SchedulerProfile(), args("NodeResourcesFit", _FitArgs)
    strategy, spread = fit.scoring_strategy, args("PodTopologySpread", _SpreadArgs)
    added = args("NodeAffinity", _NodeAffinityArgs).added_affinity
    pods = args("InterPodAffinity", _PodAffinityArgs)
    balanced = args("NodeResourcesBalancedAllocation", _BalanceArgs).resources
    curve = tuple(
        (point.utilization, point.score * 10)
        for point in strategy.requested_to_capacity_ratio.shape
    )
    if strategy.type == "RequestedToCapacityRatio" and not curve:
        raise ValueError("NodeResourcesFit: RequestedToCapacityRatio needs a shape")
    profile = SchedulerProfile(
        weights=_weights(stated),
        strategy=strategy.type,
        scored_resources=tuple((plugin.name, plugin.weight or 1) for plugin in strategy.resources)
        or default.scored_resources,
        curve=curve,
        balanced_resources=tuple(plugin.name for plugin in balanced) or default.balanced_resources,
        ignored_resources=frozenset(fit.ignored_resources + fit.ignored_resource_groups),
        added_terms=tuple(map(node_term, added.required.node_selector_terms))
        if added.required
        else None,
        added_preferences=tuple(
            (preferred.weight, node_term(preferred.preference)) for preferred in added.preferred
        ),
        hard_affinity_weight=pods.hard_pod_affinity_weight,
        ignores_others_preferences=pods.ignore_preferred_terms_of_existing_pods,
        unmodelled="it calls an extender" if has_extenders else _changed_filters(stated),
    )
    if spread.defaulting_type == "List" or spread.default_constraints:
        listed = tuple(
            spread_constraint(constraint, {}) for constraint in spread.default_constraints
        )
        return replace(profile, default_spread=listed, has_system_spread=False)
    return profile


def _weights(stated: _Profile) -> dict[str, int]:
    weights = dict(SCORE_WEIGHTS)
    for point in ("multiPoint", "score"):
        plugins = stated.plugins.get(point, _PluginSet())
        off = {plugin.name for plugin in plugins.disabled}
        weights = (
            {} if "*" in off else {key: weight for key, weight in weights.items() if key not in off}
        )
        weights |= {
            plugin.name: plugin.weight or 1
            for plugin in plugins.enabled
            if plugin.name in SCORE_WEIGHTS
        }
    return weights


def _changed_filters(stated: _Profile) -> str | None:
    for point in ("multiPoint", "preEnqueue", "preFilter", "filter", "reserve", "permit"):
        plugins = stated.plugins.get(point, _PluginSet())
        on = {plugin.name for plugin in plugins.enabled}
        off = {plugin.name for plugin in plugins.disabled}
        if added := sorted(on - _DEFAULT_PLUGINS):
            return f"it runs the plugin {added[0]}"
        if removed := sorted((_FILTERS if "*" in off else off & _FILTERS) - on):
            return f"it does not run the filter {removed[0]}"
    return None
