"""Whether a replacement has ended up where its move should be rolled back."""

from ebb.model.cluster import Cluster
from ebb.model.moves import detached_pods
from ebb.model.node_removal import is_being_emptied
from ebb.model.objects import Pod
from ebb.scheduling.layout import Layout, NodeState
from ebb.scheduling.rules.effects import MoveEffects, lasting_rules
from ebb.scheduling.rules.redundancy import REDUNDANCY_CODES
from ebb.scheduling.rules.violations import Violations


def why_misplaced(
    cluster: Cluster, old: Pod, new: Pod, may_skew: bool, is_voluntary: bool = False
) -> str | None:
    """Of a replacement that has found its node while the detached pod still runs.

    With `may_skew`, a spread does not count if the old pod's domain goes away with its node. Nor
    does its workload's redundancy, unless the move `is_voluntary`.
    """
    source, target = (cluster.nodes.get(pod.node_name) for pod in (old, new))
    if source is None or target is None:
        return None
    if target is source or is_being_emptied(target):
        return f"landed on {target.name}, which is being emptied"
    layout = Layout(cluster)
    for pod in detached_pods(cluster):
        if pod.key != old.key:
            layout.remove_pod(pod)
    layout.remove_pod(new)
    # As in the plan, a pod that is about to follow the old one does not hold it back.
    for index, each in enumerate(layout.table.nodes):
        if is_being_emptied(each):
            layout.set_state(index, NodeState.DRAINED)
    rules = list(Violations(layout, [old]).touching(old.shape))
    if may_skew and not is_voluntary:
        rules = [rule for rule in rules if rule.reason.code not in REDUNDANCY_CODES]
    if may_skew:
        rules = lasting_rules(layout, rules, layout.table.position[source.name])
    node = layout.table.position[target.name]
    effects = MoveEffects(layout, old, rules, layout.table.positions == node)
    layout.remove_pod(old)
    for rule, change in effects.changes:
        if change[node] > 0:
            return f"landed on {target.name}, which would break {rule.reason.message}"
    return None
