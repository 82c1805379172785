"""Which plugins take part in a choice, and in what order."""

from collections.abc import Callable, Mapping
from inspect import iscoroutinefunction
from typing import Any, NamedTuple

from ebb.errors import InputError
from ebb.model.schema import did_you_mean
from ebb.model.settings import DEFAULT_PROFILE, NodeSettings, PluginSettings, Settings
from ebb.scheduling.profile import Schedulers
from ebb.steering.framework import Plugin
from ebb.steering.plugins.do_not_disrupt import DoNotDisrupt
from ebb.steering.plugins.ebbing_nodes import EbbingNodes
from ebb.steering.plugins.floor import Floor
from ebb.steering.plugins.load import Load
from ebb.steering.plugins.make_room import MakeRoom
from ebb.steering.plugins.node_affinity import PreferredNodeAffinity, RequiredNodeAffinity
from ebb.steering.plugins.node_rank import NodeRank
from ebb.steering.plugins.node_removal import NodeGoing, NodeUnwanted
from ebb.steering.plugins.pod_affinity import PreferredPodAffinity, RequiredPodAffinity
from ebb.steering.plugins.pod_anti_affinity import PreferredPodAntiAffinity, RequiredPodAntiAffinity
from ebb.steering.plugins.spread_weights import SpreadWeights
from ebb.steering.plugins.stock_rules import StockRules
from ebb.steering.plugins.topology_spread import HardSpread, SoftSpread


def _built_in(nodes: NodeSettings, schedulers: Schedulers) -> dict[str, Plugin]:
    plugins = (
        RequiredPodAffinity(),
        RequiredPodAntiAffinity(),
        RequiredNodeAffinity(),
        HardSpread(),
        NodeGoing(),
        DoNotDisrupt(),
        Load(),
        SoftSpread(),
        PreferredPodAffinity(),
        PreferredPodAntiAffinity(),
        PreferredNodeAffinity(),
        SpreadWeights(),
        Floor(),
        NodeUnwanted(),
        MakeRoom(schedulers),
        EbbingNodes(),
        NodeRank(nodes),
        StockRules(),
    )
    return {type(plugin).__name__: plugin for plugin in plugins}


BUILT_IN = tuple(_built_in(NodeSettings(), {}))
# These take a while to start, and are skipped where only rules are asked about.
MAKES_NO_RULES = tuple(
    plugin.__name__ for plugin in (DoNotDisrupt, Load, MakeRoom, NodeRank, StockRules)
)


class ProfilePlugin(NamedTuple):
    """A plugin's place in a profile."""

    name: str
    plugin: Plugin
    tier: float
    weight: int
    facts: Mapping[str, Any] | None = None
    """For one choice."""

    @property
    def gathers(self) -> bool:
        step = type(self.plugin).gather
        return step is not Plugin.gather and iscoroutinefunction(step)


Profiles = Mapping[str, list[ProfilePlugin]]
PluginLoaders = Mapping[str, Callable[..., Plugin]]


def resolve_profiles(
    settings: Settings, schedulers: Schedulers, installed: PluginLoaders
) -> Profiles:
    """An installed plugin is loaded, and takes part, only where the config file names it."""
    built_in = _built_in(settings.nodes, schedulers)
    made: dict[tuple[str, str], Plugin] = {(name, "{}"): one for name, one in built_in.items()}
    loaders: PluginLoaders = {**installed, Load.__name__: Load}

    def plugin_with(name: str, args: dict[str, Any], where: str) -> Plugin:
        if (key := (name, repr(args))) not in made:
            if name in built_in and name != Load.__name__:
                raise InputError(f"{where}: plugin {name} takes no args")
            try:
                made[key] = loaders[name](**args)
            except (TypeError, ValueError) as error:
                raise InputError(f"{where}: plugin {name} refuses its args: {error}") from error
        return made[key]

    def entries(profile_name: str) -> list[ProfilePlugin]:
        names, where = (DEFAULT_PROFILE, profile_name), f"profile {profile_name!r}"
        layers = [settings.profiles[name].plugins for name in names if name in settings.profiles]
        result = []
        for name in dict.fromkeys([*built_in, *(name for layer in layers for name in layer)]):
            if name not in built_in and name not in installed:
                hint = did_you_mean(name, [*BUILT_IN, *installed])
                raise InputError(f"{where}: unknown plugin {name!r}. {hint}")
            stated: list[PluginSettings] = [layer[name] for layer in layers if name in layer]
            if stated and stated[-1].enabled is False:
                continue
            args = {key: value for change in stated for key, value in (change.args or {}).items()}
            plugin = plugin_with(name, args, where)
            tier, weight = plugin.tier, 1
            for change in stated:
                tier, weight = change.tier or tier, change.weight or weight
            result.append(ProfilePlugin(name, plugin, tier, weight))
        return sorted(result, key=lambda entry: entry.tier)

    return {name: entries(name) for name in (DEFAULT_PROFILE, *settings.profiles)}
