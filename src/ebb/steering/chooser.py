"""A cluster in, victims with their reasons out."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from ebb.model.cluster import Cluster
from ebb.model.deletion_cost import has_foreign_cost, own_mark
from ebb.model.markers import PROFILE, SURGE
from ebb.model.objects import Pod, Workload
from ebb.model.ownership import inherited_annotation
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.model.settings import DEFAULT_PROFILE
from ebb.model.whatif import WhatIf, marked_victims
from ebb.steering.facts import NO_FACTS, Facts
from ebb.steering.framework import Rule, ScaleDown, Scorer
from ebb.steering.plugin_guard import GuardedScorer, PluginFailed
from ebb.steering.plugins.load import LoadLevels
from ebb.steering.precedence import precedence_groups
from ebb.steering.profiles import (
    BUILT_IN,
    MAKES_NO_RULES,
    ProfilePlugin,
    Profiles,
)
from ebb.steering.scoreboard import Scoreboard, WeightedScorer
from ebb.steering.search import Pick, best_set, greedy_order
from ebb.steering.standing.existing_order import KEPT_ORDER, existing_order_scorers
from ebb.steering.standing.shared_spread import shared_spread_scorers
from ebb.steering.stock import STOCK_AGE, node_ranks, stock_order, stock_reason

_TO_ZERO = Reason(Code.SCALED_TO_ZERO, "every pod goes")
_TIE_BREAKS = (Code.DOUBLED_UP, KEPT_ORDER.code)


class Victim(NamedTuple):
    """A pod that a scale-down should delete, and why."""

    pod: Pod
    reasons: tuple[Reason, ...]


class Choice(NamedTuple):
    """The victims, in the order in which they should go."""

    victims: list[Victim]
    warnings: list[Reason]


class _Judgement(NamedTuple):
    tier: float
    penalty: int
    breach: Reason | None
    """None unless the rule has got worse."""


class VictimChooser:
    """Chooses victims for one ReplicaSet at one moment. `ChooserFactory` makes it.

    `reserved` holds the keys of other scale-downs' victims that show no mark, or none yet.
    `undecided` holds those of its own pods whose marks may still be removed.
    """

    def __init__(
        self,
        cluster: Cluster,
        replica_set: Workload,
        now: float,
        profiles: Profiles,
        reserved: Set[str] = frozenset(),
        undecided: Set[str] = frozenset(),
        facts: Facts = NO_FACTS,
    ) -> None:
        self._facts = facts
        self._cluster = cluster
        self._replica_set = replica_set
        self._now = now
        self._profiles = profiles
        self.pods = cluster.active_pods(replica_set)
        marked = marked_victims(cluster, now) - undecided
        self._earlier = {
            pod.key: mark.cost for pod in self.pods if pod.key in marked and (mark := own_mark(pod))
        }
        # A detached pod is about to be evicted, and its replacement counts in its place.
        self._what_if = WhatIf(
            cluster,
            {*marked, *reserved, *cluster.pods_by_mark[SURGE]} - {pod.key for pod in self.pods},
        )

    def victims(self, replicas: int) -> Choice:
        """The pods to delete so that `replicas` remain."""
        if not replicas:
            everyone = [Victim(pod, (_TO_ZERO,)) for pod, _ in self.stock_victims(0)]
            return Choice(everyone, self.worsened_by(everyone))
        choice = self._choose(len(self.pods) - replicas, best_set, None)
        if choice.victims and (foreign := self._foreign_costs()):
            choice.warnings.insert(0, foreign)
        return choice

    def full_order(self, existing_order: Sequence[str] = ()) -> Choice:
        """Every pod, such that each prefix is a good set of victims.

        `existing_order`, an earlier order, is kept wherever only volatile plugins would change it.
        """
        return self._choose(len(self.pods), greedy_order, existing_order)

    def stock_victims(self, replicas: int, is_lucky: bool = False) -> list[Victim]:
        """One possible outcome without ebb's own costs. If it `is_lucky`, ties fall evenly."""
        ranks = node_ranks(self._cluster, self._replica_set)
        order = stock_order(self.pods, ranks, self._now, is_lucky)
        order = order[: max(0, len(self.pods) - replicas)]
        return [Victim(pod, (stock_reason(pod, ranks),)) for pod in order]

    def worsened_by(self, victims: Sequence[Victim]) -> list[Reason]:
        """The rules that deleting these pods would break, or break further."""
        return [rule.breach for rule in self._rules_without(victims) if rule.breach]

    def penalties(self, victims: Sequence[Victim]) -> list[int]:
        """The total penalty of each tier's rules if these pods were deleted. Less is better."""
        totals: Counter[float] = Counter()
        for rule in self._rules_without(victims):
            totals[rule.tier] += rule.penalty
        return [totals[tier] for tier in sorted(totals)]

    def busyness(self) -> Counter[str]:
        """For each pod's key, how strongly the plugins that have facts want to keep the pod."""
        scale_down = ScaleDown(self._replica_set, self.pods, self._what_if, self._now)
        totals: Counter[str] = Counter()
        for entry in (entry for entry in self._plugins()[0] if entry.facts):
            with suppress(PluginFailed):
                for scorer in _scorers(entry, scale_down):
                    scores = {pod.key: scorer.score(scorer.group(pod)) for pod in self.pods}
                    totals.subtract({key: entry.weight * score for key, score in scores.items()})
        # A plugin may reward the idle pods instead, and those must still come to 0.
        totals.subtract(dict.fromkeys(totals, min([0, *totals.values()])))
        return totals

    def _rules_without(self, victims: Sequence[Victim]) -> list[_Judgement]:
        """Judges by the workload's own profile. A plugin that fails is skipped, as in a choice."""
        scale_down = ScaleDown(self._replica_set, self.pods, self._what_if, self._now)
        judgements: list[_Judgement] = []
        for entry in self._plugins()[0]:
            if entry.name not in MAKES_NO_RULES:
                with suppress(PluginFailed):
                    judgements += list(_judge(entry, scale_down, victims))
        return judgements

    def _choose(
        self,
        count: int,
        search: Callable[[Scoreboard, int], list[Pick]],
        existing_order: Sequence[str] | None,
    ) -> Choice:
        """`existing_order` is None unless the order is a standing one."""
        if count <= 0:
            return Choice([], [])
        entries, warnings = self._plugins()
        while True:
            scale_down = ScaleDown(self._replica_set, self.pods, self._what_if, self._now)
            try:
                weighted_scorers = _weighted_scorers(entries, scale_down, existing_order)
                victims = self._pick(weighted_scorers, count, search)
                harm = _harm(weighted_scorers, victims) if count < len(self.pods) else []
            except PluginFailed as failure:
                # Its scores may have swayed the picks so far, so start again without it.
                entries = [entry for entry in entries if entry.name != failure.plugin]
                warnings.append(failure.warning)
            else:
                return Choice(victims, [*warnings, *scale_down.warnings, *harm])

    def _pick(
        self,
        weighted_scorers: list[WeightedScorer],
        count: int,
        search: Callable[[Scoreboard, int], list[Pick]],
    ) -> list[Victim]:
        victims: list[Victim] = []
        for peers in precedence_groups(self.pods, self._replica_set, self._earlier, self._now):
            wanted = min(count - len(victims), len(peers.pods))
            if not wanted:
                break
            if peers.steerable and len(peers.pods) > 1:
                picks = search(Scoreboard(weighted_scorers, peers.pods), wanted)
            else:
                picks = [(pod, []) for pod in self._in_stock_order(peers.pods)[:wanted]]
                for pod, _ in picks:
                    for weighted in weighted_scorers:
                        weighted.scorer.shift(weighted.scorer.group(pod), -1)
            victims += (Victim(pod, _main_reasons([*peers.reasons, *said])) for pod, said in picks)
        return victims

    def _in_stock_order(self, pods: list[Pod]) -> list[Pod]:
        if len(pods) == 1:
            return pods
        return stock_order(pods, node_ranks(self._cluster, self._replica_set), self._now)

    def _plugins(self) -> tuple[list[ProfilePlugin], list[Reason]]:
        name = inherited_annotation(self._cluster, self._replica_set, PROFILE) or DEFAULT_PROFILE
        warnings = list(self._facts.warnings)
        if name not in self._profiles:
            message = f"{PROFILE} names {name!r}, which is in no config file; the default is used"
            name, warnings = DEFAULT_PROFILE, [Reason(Code.UNKNOWN_PROFILE, message), *warnings]
        return self._facts.given_to(self._profiles[name]), warnings

    def _foreign_costs(self) -> Reason | None:
        pods = [pod for pod in self.pods if has_foreign_cost(pod)]
        if not pods:
            return None
        return Reason(
            Code.FOREIGN_COST,
            f"someone else set the deletion cost of {counted(len(pods), 'pod')} "
            f"({listed([pod.name for pod in pods])}), which outranks ebb's choice",
            tuple(str(pod.ref) for pod in pods),
        )


def _weighted_scorers(
    entries: list[ProfilePlugin], scale_down: ScaleDown, existing_order: Sequence[str] | None
) -> list[WeightedScorer]:
    tiers = sorted({entry.tier for entry in entries}, reverse=True)
    # Tiers are three levels apart, so a standing order's two tie-breaks fit below each one.
    level_of = {tier: 3 * index + 2 for index, tier in enumerate(tiers)}
    weighted_scorers: list[WeightedScorer] = []
    for entry in entries:
        level = level_of[entry.tier]
        weighted_scorers += (
            WeightedScorer(scorer, level, entry.weight) for scorer in _scorers(entry, scale_down)
        )
    if existing_order is None:
        return weighted_scorers
    # The tie-breaks go just below the last plugin that is not volatile.
    steady = [level_of[entry.tier] for entry in entries if not entry.plugin.volatile]
    level = min(steady, default=3 * len(tiers) + 2)
    rounds = shared_spread_scorers(scale_down, [weighted.scorer for weighted in weighted_scorers])
    weighted_scorers += (WeightedScorer(scorer, level - 1, 1) for scorer in rounds)
    if existing_order:
        kept = existing_order_scorers(existing_order)
        weighted_scorers += (WeightedScorer(scorer, level - 2, 1) for scorer in kept)
    return weighted_scorers


def _scorers(entry: ProfilePlugin, scale_down: ScaleDown) -> list[Scorer[Any]]:
    if entry.facts:
        scale_down = replace(scale_down, facts=entry.facts)
    try:
        scorers = list(entry.plugin.scorers(scale_down))
    except Exception as error:
        raise PluginFailed(entry.name, error) from error
    if entry.name in BUILT_IN:
        return scorers
    return [GuardedScorer(entry.name, scorer) for scorer in scorers]


def _judge(
    entry: ProfilePlugin, scale_down: ScaleDown, victims: Sequence[Victim]
) -> Iterator[_Judgement]:
    for rule in _scorers(entry, scale_down):
        if isinstance(rule, Rule):
            before = rule.penalty()
            for pod, _ in victims:
                rule.shift(rule.group(pod), -1)
            after = rule.penalty()
            yield _Judgement(
                entry.tier, entry.weight * after, rule.breach() if after > before else None
            )


def _harm(weighted_scorers: list[WeightedScorer], victims: list[Victim]) -> list[Reason]:
    """The rules that are left broken, and the work that is interrupted."""
    rules = [weighted.scorer for weighted in weighted_scorers if isinstance(weighted.scorer, Rule)]
    harm = list(dict.fromkeys(filter(None, (rule.breach() for rule in rules if rule.penalty()))))
    for scorer, *_ in weighted_scorers:
        if isinstance(scorer, LoadLevels):
            harm += scorer.warnings(pod for pod, _ in victims)
    return harm


def _main_reasons(reasons: list[Reason]) -> tuple[Reason, ...]:
    """A tie-break is given as the reason only if there is no other reason."""
    weighty = [reason for reason in reasons if reason.code not in _TIE_BREAKS]
    return tuple(dict.fromkeys(weighty or reasons[:1])) or (STOCK_AGE,)
