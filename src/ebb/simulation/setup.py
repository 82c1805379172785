"""What a simulation is given. Durations are seconds."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from typing import NamedTuple, Protocol

import numpy as np

from ebb.autoscalers.catalogue import Catalog
from ebb.autoscalers.rules import Consolidation, Tuning
from ebb.model.cluster import Cluster
from ebb.model.markers import NODE_POOL
from ebb.model.objects import Node
from ebb.model.refs import Ref
from ebb.model.settings import EvictionSettings, LoopSettings, NodeSettings, Settings
from ebb.moves.run_state import RunState
from ebb.moves.view import ClusterView
from ebb.scheduling.profile import DEFAULT_SCHEDULERS, Schedulers
from ebb.steering.factory import ChooserFactory

HOUR, DAY = 3600, 86400


class Stream(IntEnum):
    """Each use of chance has its own, or a new pod could draw the name of an old one."""

    RUN = auto()
    DEMAND = auto()
    ROLLOUTS = auto()
    START = auto()
    BURSTS = auto()

    def of(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, self.value])


@dataclass(frozen=True)
class Setup:
    """The autoscaler's settings, the time to play, and ebb's config."""

    consolidation: Consolidation = Consolidation.WHEN_EMPTY
    removal_delay: float = 600
    threshold: float = 0.5
    start_up: float = 90
    warm_up: float = DAY
    duration: float = DAY
    """What is measured, after the warm-up."""
    step: float = 300
    nodes: NodeSettings = field(default_factory=NodeSettings)
    loops: LoopSettings = field(default_factory=LoopSettings)
    evictions: EvictionSettings = field(default_factory=EvictionSettings)
    choosers: ChooserFactory = field(
        default_factory=lambda: ChooserFactory(Settings(), DEFAULT_SCHEDULERS)
    )
    schedulers: Schedulers = field(default_factory=lambda: DEFAULT_SCHEDULERS)
    catalog: Catalog | None = None
    """The case's, once a run has begun."""
    pools: Mapping[str, Tuning] = field(default_factory=dict)
    """As `NodeAutoscalers.tunings` gives them. The first three fields are for all other nodes."""
    is_coarse: bool = False
    """ebb's loop makes all its passes of a step at once, which is several times as quick."""

    @property
    def tuning(self) -> Tuning:
        return Tuning(self.consolidation, self.threshold, self.removal_delay)

    @property
    def tunings(self) -> Mapping[str, Tuning]:
        return self.pools or {"": self.tuning}

    def tuning_of(self, node: Node) -> Tuning:
        return self.pools.get(node.labels.get(NODE_POOL, "")) or self.tuning

    def with_pools(self, pools: Mapping[str, Tuning]) -> "Setup":
        """The first pool's settings also stand for the cluster."""
        return replace(self._with_tuning(next(iter(pools.values()), self.tuning)), pools=pools)

    def retuned(self, change: Callable[[str, Tuning], Tuning]) -> "Setup":
        """`change` is given each pool's name and settings. One that removes no node stays so."""
        if not self.pools:
            return self._with_tuning(change("", self.tuning))
        return self.with_pools(
            {
                name: change(name, tuning) if tuning.removes_nodes else tuning
                for name, tuning in self.pools.items()
            }
        )

    def _with_tuning(self, tuning: Tuning) -> "Setup":
        delay = tuning.delay_seconds if tuning.removes_nodes else self.removal_delay
        return replace(
            self, consolidation=tuning.mode, threshold=tuning.threshold, removal_delay=delay
        )

    @property
    def end(self) -> float:
        return self.warm_up + self.duration

    def view(self, cluster: Cluster, now: float, run: RunState | None = None) -> ClusterView:
        settings = Settings(nodes=self.nodes, loops=self.loops, evictions=self.evictions)
        return ClusterView(cluster, now, settings, self.schedulers, self.catalog, run or RunState())


class Trial(NamedTuple):
    """A policy, and the settings to run it with."""

    policy: str
    setup: Setup


class Change(NamedTuple):
    """What happens to workloads at one moment, counted from the start."""

    at: float
    replicas: Mapping[Ref, int]
    rollouts: tuple[Ref, ...] = ()


class Scale(NamedTuple):
    """How many of the real cluster's nodes, money or pods one of a sample's stands for."""

    nodes: float = 1
    price: float = 1
    pods: float = 1


class Case(NamedTuple):
    """One seed's cluster and demand, which every policy gets."""

    cluster: Cluster
    now: float
    catalog: Catalog
    changes: list[Change]
    seed: int
    scale: Scale = Scale()
    scales: Mapping[Hashable, Scale] = {}
    """For a sample: by `kind_of` node, since a small pool is played whole."""


class Subject(Protocol):
    """A scenario, or a user's cluster."""

    def case(self, setup: Setup, seed: int) -> Case: ...
