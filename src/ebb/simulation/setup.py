"""What a simulation is given. Durations are seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple, Protocol

import numpy as np

from ebb.autoscalers.catalogue import Catalog
from ebb.autoscalers.rules import Consolidation
from ebb.model.cluster import Cluster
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


class Case(NamedTuple):
    """One seed's cluster and demand, which every policy gets."""

    cluster: Cluster
    now: float
    catalog: Catalog
    changes: list[Change]
    seed: int


class Subject(Protocol):
    """A scenario, or a user's cluster."""

    def case(self, setup: Setup, seed: int) -> Case: ...
