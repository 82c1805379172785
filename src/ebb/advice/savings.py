"""All that a cluster can save as it is: removals, then replacements, then further rounds.

Each part is planned on the cluster that the part before it leaves, so nothing counts twice.
"""

import dataclasses
from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from ebb.autoscalers.karpenter import DO_NOT_DISRUPT
from ebb.capacity.provisioning.advice import Advice, advise, carried_out
from ebb.model.cluster import Cluster
from ebb.model.policies import Pdb
from ebb.model.progress import Progress, no_progress
from ebb.model.reasons import Code
from ebb.moves.commands import Move
from ebb.moves.consolidation.candidates import Candidates
from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import Keep, Plan, Removal, plan_for
from ebb.moves.eviction.pdbs import Pdbs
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
    advice = advise(view, plan, options, progress)
    savings = Savings(view, plan, advice, [], plan.keep, first.candidates)
    must_wait = any(why.code == Code.BUDGET_SHARED for kept in plan.keep for why in kept.reasons)
    if not (must_wait or advice.swaps):
        return savings
    gone = {removal.node for removal in (*plan.remove, *savings.replaced)}
    named = tuple(name for name in options.nodes if name not in gone)
    if options.nodes and not named:
        return savings._replace(keep=[])
    most = None if options.max_nodes is None else options.max_nodes - len(gone)
    after = carried_out(view, plan, advice)
    _prepare_for_further_rounds(after.cluster, savings)
    asked = dataclasses.replace(options, nodes=named, max_nodes=most)
    later, candidates = first_round(after, asked, progress, effort=0)
    keep = [kept for kept in later.keep if kept.node in view.cluster.nodes]
    return savings._replace(later=later.remove, keep=keep, candidates=candidates)


def take_turns(cluster: Cluster) -> None:
    """Lets a plan spend each PDB as often as it likes, as one round after another would."""
    pdbs = Pdbs(cluster)
    for pdb in cluster.every(Pdb):
        if (status := pdbs.status(pdb.ref)).allowed:
            cluster.put(replace(pdb, status=status._replace(allowed=IN_TURN)))


def _prepare_for_further_rounds(after: Cluster, so_far: Savings) -> None:
    take_turns(after)
    # A node that has only just been bought stays.
    for name in after.nodes.keys() - so_far.view.cluster.nodes.keys():
        after.put(replace(after.nodes[name], annotations={DO_NOT_DISRUPT: "true"}))
    # A Job's retries do not come back.
    for ref, moves in Counter(
        move.pod.owner.ref for move in so_far.moves if move.pod.owner
    ).items():
        if (owner := after.workloads.get(ref)) and owner.job:
            after.put(replace(owner, job=owner.job._replace(left=max(owner.job.left - moves, 0))))
