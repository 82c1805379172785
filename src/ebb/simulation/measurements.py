"""Reads the world after each event, and adds up how long each state lasted."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebb.model.markers import LEGACY_ZONE, ZONE
from ebb.model.node_kinds import is_virtual, pool_name
from ebb.model.objects import Node, PodShape
from ebb.model.whatif import WhatIf
from ebb.scheduling.spread import SpreadGroup, spread_groups
from ebb.simulation.cluster import SimulatedCluster
from ebb.simulation.sample.nodes import kind_of
from ebb.simulation.setup import Case


class Measurement(NamedTuple):
    """The simulated cluster at one moment."""

    nodes: float
    price: float
    pods: int
    """DaemonSets' and static pods aside."""
    pending: int
    spreads: int
    over_skew: int
    zone_spreads: int
    """Those with enough pods for every zone."""
    zone_empty: int
    zone_gap: float
    """Fullest zone less emptiest, as the mean over all kinds of pod with a spread or not."""


class _Bill(NamedTuple):
    """What one simulated node stands for."""

    pool: str
    nodes: float
    price: float


class _State(NamedTuple):
    over_skew: bool
    covers_zones: bool
    zone_empty: bool


@dataclass
class Meter:
    """Keeps a measurement for each event."""

    simulated: SimulatedCluster
    case: Case
    times: list[float] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    _groups_of: dict[PodShape, list[SpreadGroup]] = field(default_factory=dict)
    _states: dict[SpreadGroup, _State] = field(default_factory=dict)
    _gaps: dict[PodShape, int] = field(default_factory=dict)
    _bills: dict[str, _Bill] = field(default_factory=dict)
    _by_pool: list[dict[str, float]] = field(default_factory=list)
    _domains: dict[object, frozenset[str]] = field(default_factory=dict)
    _zones: frozenset[str] = frozenset()
    _node_changes: int = -1

    def read(self, starting: Iterable[Node]) -> None:
        """Nodes that are still `starting` are paid for."""
        simulated, cluster = self.simulated, self.simulated.cluster
        self._follow()
        nodes = [*filterfalse(is_virtual, cluster.nodes.values()), *starting]
        bills = [self._bill(node) for node in nodes]
        by_pool: dict[str, float] = {}
        self._by_pool.append(by_pool)
        for bill in bills:
            by_pool[bill.pool] = by_pool.get(bill.pool, 0) + bill.price
        over, covering, empty = map(sum, zip((0, 0, 0), *self._states.values(), strict=True))
        self.times.append(simulated.now)
        self.measurements.append(
            Measurement(
                sum([bill.nodes for bill in bills]),
                sum([bill.price for bill in bills]),
                len(cluster.pods) - sum(len(cluster.daemons_by_node[n]) for n in cluster.nodes),
                sum(not pod.is_placeholder for pod in simulated.pending),
                len(self._states),
                over,
                covering,
                empty,
                sum(self._gaps.values()) / max(len(self._gaps), 1),
            )
        )

    def totals(self, start: float, end: float) -> dict[str, float]:
        """Each reading times the hours that it held."""
        totals = self._hours(start, end) @ np.array(self.measurements)
        return dict(zip(Measurement._fields, totals.tolist(), strict=True))

    def cost_by_pool(self, start: float, end: float) -> dict[str, float]:
        hours = self._hours(start, end)
        return {
            pool: float(hours @ [prices.get(pool, 0) for prices in self._by_pool])
            for pool in {bill.pool: None for bill in self._bills.values()}
        }

    def _hours(self, start: float, end: float) -> NDArray[np.float64]:
        return np.diff(np.clip([*self.times, end], start, end)) / 3600

    def _bill(self, node: Node) -> _Bill:
        if node.name not in self._bills:
            case = self.case
            scale = case.scales.get(kind_of(self.simulated.cluster, node), case.scale)
            price = scale.price * case.catalog.price_of(node)
            self._bills[node.name] = _Bill(pool_name(node) or "", scale.nodes, price)
        return self._bills[node.name]

    def is_over_skew(self, shape: PodShape) -> bool:
        return any(
            self._states[group].over_skew
            for group in self._groups_of.get(shape, ())
            if group in self._states
        )

    def _follow(self) -> None:
        simulated, cluster = self.simulated, self.simulated.cluster
        touched, simulated.touched = simulated.touched, {}
        stale: dict[SpreadGroup, None] = {}
        if simulated.node_changes != self._node_changes:
            self._node_changes = simulated.node_changes
            stale |= dict.fromkeys(self._with_other_domains())
            zones = frozenset(filter(None, (node.zone for node in cluster.nodes.values())))
            if zones != self._zones:
                self._zones, touched = zones, touched | dict.fromkeys(self._gaps)
        for shape in touched:
            if shape not in self._groups_of:
                self._learn(shape)
            stale |= dict.fromkeys(self._groups_of[shape])
            self._note_gap(shape)
        for group in stale:
            self._note_spread(group)

    def _learn(self, shape: PodShape) -> None:
        """The constraints that count this shape: its own, and those that others state."""
        own = spread_groups(shape)
        stating = self.simulated.cluster.shapes_with_spread[shape.namespace]
        theirs = [
            group for other in stating for group in spread_groups(other) if group.selects(shape)
        ]
        self._groups_of[shape] = list(dict.fromkeys(own + theirs))
        for group in own:
            for other in self.simulated.cluster.shapes_matching(group.namespace, group.selector):
                if other in self._groups_of and group not in self._groups_of[other]:
                    self._groups_of[other].append(group)

    def _with_other_domains(self) -> list[SpreadGroup]:
        now: dict[object, frozenset[str]] = {}
        changed = []
        for group in self._states:
            key = group.topology_key, group.eligibility
            if key not in now:
                domains = frozenset(group.domain_of_node(self.simulated.cluster).values())
                now[key] = self._domains[key] if self._domains.get(key) == domains else domains
            if now[key] is not self._domains.get(key):
                changed.append(group)
        self._domains = now
        return changed

    def _note_spread(self, group: SpreadGroup) -> None:
        counts = group.counts(WhatIf(self.simulated.cluster)).values()
        if not (total := sum(counts)):
            self._states.pop(group, None)
            return
        covers = group.topology_key in (ZONE, LEGACY_ZONE) and total >= len(counts)
        self._states[group] = _State(group.is_broken(counts), covers, covers and not min(counts))

    def _note_gap(self, shape: PodShape) -> None:
        nodes = self.simulated.cluster.nodes
        pods = [
            pod
            for pod in self.simulated.cluster.pods_by_shape[shape].values()
            if pod.node_name in nodes
        ]
        if len(pods) < 2 or pods[0].belongs_to_node or not self._zones:
            self._gaps.pop(shape, None)
            return
        zones = Counter([nodes[pod.node_name].zone for pod in pods])
        counts = [zones[zone] for zone in self._zones]
        self._gaps[shape] = max(counts) - min(counts)
