"""The config file's contents, and their checks."""

from enum import StrEnum
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from ebb.errors import InputError
from ebb.model.schema import Section, checked, format_version
from ebb.model.spec.selectors import parse_selector

DEFAULT_PROFILE = "default"


class PluginSettings(Section, frozen=True):
    """What is left out keeps its value from the default profile, then from the plugin itself."""

    enabled: bool | None = None
    tier: Annotated[float, Meta(ge=1, le=100)] | None = None
    weight: Annotated[int, Meta(ge=1, le=1000)] | None = None
    args: dict[str, Any] | None = None


class Profile(Section, frozen=True):
    """A named set of changes to the ordering plugins."""

    plugins: dict[str, PluginSettings] = msgspec.field(default_factory=dict)


class Strategy(StrEnum):
    """A way to rank the nodes for emptying."""

    LIKELIEST = "likeliest"
    FEWEST_PODS = "fewest-pods"
    MOST_UNALLOCATED = "most-unallocated-cpu-per-pod"
    SMALLEST = "smallest"
    LARGEST = "largest"
    RANDOM = "random"


Seconds = Annotated[float, Meta(ge=0, le=30 * 86400)]
Share = Annotated[float, Meta(ge=0, le=1)]


class NodeAutoscaler(StrEnum):
    """Who removes a node once it is empty."""

    KARPENTER = "karpenter"
    CLUSTER_AUTOSCALER = "cluster-autoscaler"
    GKE = "gke"
    AKS = "aks"
    NONE = "none"
    UNKNOWN = "unknown"


class AutoscalerSettings(Section, frozen=True):
    """The `nodes.manager` section. What is left out follows each node's own autoscaler."""

    name: NodeAutoscaler | None = None
    skip_nodes_with_empty_dir: bool | None = None
    skip_nodes_with_host_path: bool | None = None
    skip_nodes_with_system_pods: bool | None = None
    skip_nodes_with_custom_controller_pods: bool | None = None
    skip_nodes_with_bare_pods: bool | None = None
    skip_nodes_with_static_pods: bool | None = None
    expendable_pods_priority_cutoff: int | None = None


class NodeSettings(Section, frozen=True):
    """The `nodes` section: the ranking, the ebbing set and shelter."""

    ranking: Strategy = Strategy.LIKELIEST
    seed: int = 0
    headroom: Share | None = None
    hold_seconds: Seconds = 120
    shelter_from: Share = 0.5
    shelter_down_to: Share = 0.25
    shelter_seconds: Seconds = 4 * 3600

    def ebbing_headroom(self, consolidates: bool) -> float:
        """A node that the loop waits for should be ebbing, or the scheduler fills it again."""
        if self.headroom is not None:
            return self.headroom
        return 0.02 if consolidates else 0.1

    manager: AutoscalerSettings = msgspec.field(default_factory=AutoscalerSettings)


class EvictionSettings(Section, frozen=True):
    """The `evictions` section, which holds for all that evicts."""

    at_once: Annotated[int, Meta(ge=1)] = 5
    timeout_seconds: Annotated[float, Meta(gt=0, le=86400)] = 900
    pending_seconds: Annotated[float, Meta(gt=0, le=86400)] = 30
    taint_seconds: Annotated[float, Meta(ge=1, le=86400)] = 1800
    evacuation_seconds: Annotated[float, Meta(ge=1, le=86400)] = 300
    max_fenced_nodes: Annotated[int, Meta(ge=0)] = 30


class LoopSettings(Section, frozen=True):
    """The `loops` section: when the controller consolidates and rebalances."""

    interval_seconds: Annotated[float, Meta(ge=0.1, le=86400)] = 60
    payback_seconds: Seconds = 3 * 3600
    cycle_seconds: Annotated[float, Meta(ge=10, le=7 * 86400)] = 86400
    removable_seconds: Seconds = 60
    broken_seconds: Seconds = 120
    cool_down_seconds: Seconds = 600
    back_off_seconds: Seconds = 300
    max_nodes: Annotated[int, Meta(ge=1)] = 1
    node_selector: str = ""
    threshold: Share = 1
    headroom: Share = 0
    min_per_pool: Annotated[int, Meta(ge=0)] = 0
    min_per_zone: Annotated[int, Meta(ge=0)] = 1
    preferences: bool = False


class Settings(Section, frozen=True):
    """The whole config file."""

    version: Literal[1] = 1
    settle_seconds: Annotated[float, Meta(ge=0, le=2)] = 0.075
    mark_seconds: Annotated[float, Meta(ge=2, le=3600)] = 30
    writes_per_second: Annotated[float, Meta(gt=0, le=100_000)] = 100
    write_burst: Annotated[int, Meta(ge=1)] = 500
    gather_seconds: Annotated[float, Meta(ge=0.01, le=1.5)] = 1
    gather_interval_seconds: Annotated[float, Meta(ge=0.1, le=86400)] = 15
    certificate_seconds: Annotated[float, Meta(ge=12, le=10 * 365 * 86400)] = 90 * 86400
    lease_seconds: Annotated[int, Meta(ge=2, le=3600)] = 15
    nodes: NodeSettings = NodeSettings()
    evictions: EvictionSettings = EvictionSettings()
    loops: LoopSettings = LoopSettings()
    profiles: dict[str, Profile] = msgspec.field(default_factory=dict)


_SECTIONS = ("nodes", "evictions", "loops")


def parse_settings(document: object, source: str) -> Settings:
    for profile in _fill_empty_entries(document, "profiles"):
        _fill_empty_entries(profile, "plugins")
    if isinstance(document, dict):
        document |= {name: {} for name in _SECTIONS if document.get(name, {}) is None}
        version = format_version(document.get("version"))
        if version and version > 1:
            raise InputError(f"{source}: a config file of version {version} needs a newer ebb")
        if version:
            document["version"] = version
    # Not strict, since `helm --set` makes a string of every fraction.
    result = checked({} if document is None else document, Settings, source, strict=False)
    try:
        parse_selector(result.loops.node_selector)
    except ValueError as error:
        raise InputError(f"{source}: {error} in loops.nodeSelector") from error
    if result.nodes.shelter_down_to >= result.nodes.shelter_from:
        raise InputError(f"{source}: nodes.shelterDownTo must be below nodes.shelterFrom")
    return result


def _fill_empty_entries(section: object, key: str) -> list[object]:
    """An entry with nothing after its colon is an empty one. Returns all the entries."""
    entries = section.get(key) if isinstance(section, dict) else None
    if not isinstance(entries, dict):
        return []
    entries.update({name: {} for name, value in entries.items() if value is None})
    return list(entries.values())
