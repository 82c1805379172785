"""All that a cluster can save as it is: removals, then replacements, then further rounds.

Each part is planned on the cluster that the part before it leaves, so nothing counts twice.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from ebb.autoscalers.karpenter import DO_NOT_DISRUPT, allows_no_node, frozen_until
from ebb.capacity.provisioning.advice import Advice, advise, carried_out, no_advice
from ebb.model.cluster import Cluster
from ebb.model.node_state import NodePool
from ebb.model.policies import Pdb
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code, Reason
from ebb.model.times import format_time
from ebb.moves.commands import Move
from ebb.moves.consolidation.candidates import Candidates
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import Keep, Plan, Removal, plan_for
from ebb.moves.eviction.pdbs import Pdbs
from ebb.moves.eviction.serving import failed_request_warnings
from ebb.moves.missing_input import missing_for_moves
from ebb.moves.view import ClusterView

# A PDB that allows this many disruptions lets one plan hold all the nodes that would go in turn.
IN_TURN = 2**31


class FirstRound(NamedTuple):
    """The nodes that can go together now."""

    plan: Plan
    candidates: Candidates


class Savings(NamedTuple):
    """What goes, what is replaced, and what then stays."""

    view: ClusterView
    plan: Plan
    advice: Advice
    later: list[Removal]
    """They go in further rounds."""
    keep: list[Keep]
    candidates: Candidates
    """Their layout is as the last round leaves it."""

    @property
    def removed(self) -> list[Removal]:
        return [*self.plan.remove, *self.later]

    @property
    def replaced(self) -> list[Removal]:
        return [removal for each in self.advice.swaps for removal in each.removals]

    @property
    def moves(self) -> list[Move]:
        return [move for each in (*self.removed, *self.replaced) for move in each.moves]

    @property
    def parts(self) -> tuple[float, float, float]:
        """What the first round, the replacements and the further rounds save in an hour."""
        swaps = sum(each.swap.saving for each in self.advice.swaps)
        return sum(self.plan.prices), swaps, sum(removal.price for removal in self.later)

    @property
    def hourly(self) -> float:
        return sum(self.parts)

    @property
    def warnings(self) -> list[Reason]:
        """The first round's plan knows only of its own moves."""
        cluster, pods = self.view.cluster, [move.pod for move in self.moves if move.to]
        found = [why for why in self.plan.warnings if why.code != Code.FAILS_REQUESTS]
        found += failed_request_warnings(cluster, pods)
        found += missing_for_moves(cluster, pods)
        for pool, end in _passing_freezes(self.view):
            message = (
                f"a schedule freezes NodePool {pool.ref.name} until {format_time(end)}. The "
                "saving also counts the nodes that can go, or be replaced, only after that"
            )
            found.append(Reason(Code.POOL_FROZEN, message, (str(pool.ref),)))
        return list(dict.fromkeys([*found, *self.advice.warnings]))


def first_round(
    view: ClusterView,
    options: PlanOptions,
    progress: Progress = no_progress,
    *,
    start: Plan | None = None,
    effort: int | None = None,
) -> FirstRound:
    candidates = Candidates(view, options, progress)
    return FirstRound(plan_for(candidates, progress, start=start, effort=effort), candidates)


def savings_of(
    view: ClusterView, options: PlanOptions, progress: Progress = no_progress
) -> Savings:
    return savings_after(first_round(view, options, progress), progress)


def savings_after(first: FirstRound, progress: Progress = no_progress) -> Savings:
    plan, view, options = first.plan, first.candidates.view, first.candidates.options
    if any(_passing_freezes(view)):
        return _after_the_freezes(first, progress)
    advice = advise(view, plan, options, progress)
    savings = Savings(view, plan, advice, [], plan.keep, first.candidates)
    must_wait = any(why.code == Code.BUDGET_SHARED for kept in plan.keep for why in kept.reasons)
    if not (must_wait or advice.swaps):
        return savings
    if (following := _next_round(savings, take_turns, progress)) is None:
        return savings._replace(keep=[])
    later, candidates = following
    keep = [kept for kept in later.keep if kept.node in view.cluster.nodes]
    return savings._replace(later=later.remove, keep=keep, candidates=candidates)


def take_turns(cluster: Cluster) -> None:
    """Lets a plan spend each PDB as often as it likes, as one round after another would."""
    pdbs = Pdbs(cluster)
    for pdb in cluster.every(Pdb):
        if (status := pdbs.status(pdb.ref)).allowed:
            cluster.put(replace(pdb, status=status._replace(allowed=IN_TURN)))


def _passing_freezes(view: ClusterView) -> Iterator[tuple[NodePool, float]]:
    """Each with its end. What such a freeze holds up is saved with nothing changed."""
    for pool in view.cluster.every(NodePool):
        if end := frozen_until(pool, view.now):
            yield pool, end


def _after_the_freezes(first: FirstRound, progress: Progress) -> Savings:
    """So that a month's saving does not depend on the hour at which someone asks."""
    plan, view = first.plan, first.candidates.view

    def thaw(cluster: Cluster) -> None:
        for pool, _ in _passing_freezes(view):
            others = tuple(budget for budget in pool.budgets if not allows_no_node(budget))
            cluster.put(replace(pool, budgets=others))

    now = Savings(view, plan, no_advice(view), [], [], first.candidates)
    if (following := _next_round(now, thaw, progress)) is None:
        return now
    rest = savings_after(following, progress)
    return Savings(view, plan, rest.advice, rest.removed, rest.keep, rest.candidates)


def _next_round(
    so_far: Savings, wait: Callable[[Cluster], None], progress: Progress
) -> FirstRound | None:
    """`wait` does to the cluster what time does. None if all the nodes that were named are gone."""
    options = so_far.candidates.options
    gone = {removal.node for removal in (*so_far.removed, *so_far.replaced)}
    named = tuple(name for name in options.nodes if name not in gone)
    if options.nodes and not named:
        return None
    most = None if options.max_nodes is None else options.max_nodes - len(gone)
    after = carried_out(so_far.view, so_far.plan, so_far.advice)
    wait(after.cluster)
    _keep_what_is_spent(after.cluster, so_far)
    asked = dataclasses.replace(options, nodes=named, max_nodes=most)
    return first_round(after, asked, progress, effort=0)


def _keep_what_is_spent(after: Cluster, so_far: Savings) -> None:
    # A node that has only just been bought stays.
    for name in after.nodes.keys() - so_far.view.cluster.nodes.keys():
        after.put(replace(after.nodes[name], annotations={DO_NOT_DISRUPT: "true"}))
    # A Job's retries do not come back.
    for ref, moves in Counter(
        move.pod.owner.ref for move in so_far.moves if move.pod.owner
    ).items():
        if (owner := after.workloads.get(ref)) and owner.job:
            after.put(replace(owner, job=owner.job._replace(left=max(owner.job.left - moves, 0))))
