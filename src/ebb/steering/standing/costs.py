"""The costs that standing mode should have on one ReplicaSet's pods."""

from typing import NamedTuple

from ebb.model.deletion_cost import has_foreign_cost, own_mark
from ebb.model.objects import Workload
from ebb.steering.chooser import Choice, VictimChooser
from ebb.steering.deletion_costs import Changes, standing_costs, standing_range
from ebb.steering.precedence import available_at

# Rewrites that each new pod earns towards following the volatile plugins. With its own first
# write, a pod then costs at most 1.3 writes, unless a rule or a node forces more.
_CREDIT_PER_NEW_POD = 0.3


class StandingPlan(NamedTuple):
    """An order, the writes that it takes, and the credit left for later rewrites."""

    choice: Choice
    changes: Changes
    credit: float
    no_room: bool = False


def plan_standing(
    chooser: VictimChooser, replica_set: Workload, credit: float, now: float
) -> StandingPlan:
    """The best order if `credit` pays for its rewrites, or else the present order, corrected."""
    ours = [pod for pod in chooser.pods if not has_foreign_cost(pod)]
    allowed = standing_range(chooser.pods, len(ours))
    costs = {pod.key: mark.cost for pod in ours if (mark := own_mark(pod))}
    # An unready pod goes first whatever its cost, and so does any pod without one while ebb's costs
    # are above 0. Writing on those can wait.
    costed = {
        pod.key
        for pod in ours
        if pod.ready
        and (pod.key in costs or allowed.start <= 0 or available_at(pod, replica_set) <= now)
    }

    def changes_for(choice: Choice) -> Changes:
        return standing_costs([pod for pod, _ in choice.victims if pod.key in costed], allowed)

    existing_order = sorted(costed & costs.keys(), key=lambda key: (costs[key], key))
    choice = chooser.full_order(existing_order)
    if len(allowed) < len(costed):
        return StandingPlan(
            choice, [(pod, None) for pod in ours if pod.key in costs], 0, no_room=True
        )
    changes = changes_for(choice)
    if not existing_order:
        return StandingPlan(choice, changes, 0)
    new_pods = len(costed) - len(existing_order)
    # Each new pod needs its first write. Credit pays for more, up to one rewrite of every pod.
    rewrites = min(credit + _CREDIT_PER_NEW_POD * new_pods, len(ours))
    allowance = new_pods + rewrites
    if allowance >= len(changes) + 1:
        best = chooser.full_order()
        if len(best_changes := changes_for(best)) <= allowance:
            choice, changes = best, best_changes
    return StandingPlan(choice, changes, max(allowance - len(changes), -len(ours)))
