"""One `ebb drain`: say what will happen, ask, and carry it out."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from ebb.actions.disruption.new_capacity import NewCapacity
from ebb.actions.disruption.upgrade import UpgradeMethod
from ebb.cli import evicting
from ebb.cli.commands.drain.report import DrainReport
from ebb.cli.options.flags import EvictFlags
from ebb.cli.output.console import say
from ebb.cli.output.disruption import goes_down, show_beforehand
from ebb.cli.output.progress import progress_bar
from ebb.errors import InputError, LeftUndone
from ebb.inputs.files.config import Config
from ebb.kube.kubeconfig import Connection
from ebb.kube.worker_threads import in_worker
from ebb.model.cluster import Cluster
from ebb.model.markers import PLACEHOLDER_NAMESPACES
from ebb.model.moves import detached_pods
from ebb.model.progress import no_progress
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.model.spec.selectors import Selector
from ebb.model.upgrades import Upgrade, new_upgrade, unfinished
from ebb.moves.drain.plan import DrainPlan, left_behind, plan_drain
from ebb.moves.drain.request import DrainRequest
from ebb.moves.missing_input import missing_for_moves, missing_input_warnings
from ebb.moves.run_state import RunState
from ebb.moves.view import ClusterView

_LEFT = "left the cordons in place"
_CANNOT_ORDER = Reason(
    Code.CANNOT_ORDER,
    "a new node would take some of the pods, and ebb may not order one. That takes the rights to "
    f"create, patch and delete Jobs in {PLACEHOLDER_NAMESPACES[0]}",
)


@dataclass
class DrainRun:
    """The request, before its nodes have been looked up."""

    request: DrainRequest
    selector: Selector
    output: str
    warnings: list[Reason] = field(default_factory=list)
    _upgrade: Upgrade | None = None

    def foresee(self, view: ClusterView) -> None:
        self._look_up_nodes(view.cluster, view.now)
        _print_dry_run(self._plan(view, may_order=True))

    async def live(
        self, connection: Connection, config: Config, evict: EvictFlags, grace: int | None
    ) -> None:
        async with evicting.live_run(connection, config, evict, queues=True) as live:
            self._look_up_nodes(live.cluster, live.now)
            view = await live.view(RunState(busy=await live.busy.on(self.request.nodes)))
            self.warnings = live.warnings
            adds_nodes = view.autoscalers.is_known_to_add_nodes
            placeholders = await live.placeholders() if adds_nodes else None
            report = await in_worker(lambda: self._plan(view, may_order=placeholders is not None))
            if evict.dry_run:
                return _print_dry_run(report)
            show_beforehand(self.output, report.lines_beforehand())
            if not evict.yes:
                await self._ask(report)
            executor = live.executor(view, report.plan.moves, grace_seconds=grace)
            method = UpgradeMethod(self.request, NewCapacity(placeholders), self._upgrade)
            try:
                with progress_bar() if self._upgrade else nullcontext(no_progress) as progress:
                    method.progress = progress
                    await evicting.carry_out(executor, method, _LEFT)
            finally:
                executor.result.emptied = method.emptied(live.cluster)
                report = report._replace(plan=report.plan._replace(stuck=method.stuck))
                report.print_result(executor.result, method.remaining(live.cluster))
        evicting.raise_if_undone(executor.result, _LEFT)
        return _raise_if_stuck(report.plan, "are")

    def _look_up_nodes(self, cluster: Cluster, now: float) -> None:
        named = self.request.nodes
        if named:
            nodes = [cluster.nodes[name] for name in named if name in cluster.nodes]
        else:
            every = (node for _, node in sorted(cluster.nodes.items()))
            nodes = [node for node in every if self.selector.matches(node.labels)]
        earlier = None
        if self.request.batch is not None:
            fresh = new_upgrade(" ".join(sorted(named)) or str(self.selector), now)
            earlier = unfinished(fresh, nodes, now)
            self._upgrade = earlier or fresh
        if earlier:
            left = list(filter(earlier.is_left, nodes))
            say(f"Going on with the drain of {earlier.since}: {counted(len(left), 'node')} left")
            nodes = left
        elif missing := [name for name in named if name not in cluster.nodes]:
            raise InputError(f"there is no Node {missing[0]!r}")
        if not nodes:
            raise InputError(f"no node has {self.selector}")
        self.request = replace(self.request, nodes=tuple(node.name for node in nodes))

    def _plan(self, view: ClusterView, may_order: bool) -> DrainReport:
        warnings = [*self.warnings, *missing_input_warnings(view.cluster)]
        warnings += left_behind(view, self.request)
        # The moves that are under way end first.
        view = view.of(view.cluster.frozen())
        for pod in detached_pods(view.cluster):
            view.cluster.remove(pod.ref)
        plan = plan_drain(view, self.request, may_add=True)
        if plan.add and not may_order:
            warnings.append(_CANNOT_ORDER)
            plan = plan_drain(view, self.request)
        warnings += missing_for_moves(view.cluster, [move.pod for move in plan.moves])
        return DrainReport(self.output, view.cluster, self.request, plan, warnings)

    async def _ask(self, report: DrainReport) -> None:
        """A script may leave --yes out, as with kubectl, as long as no pod is stuck or down."""
        if sys.stdin and sys.stdin.isatty():
            await evicting.confirm(f"{report.summary} Drain {listed(list(self.request.nodes))}?")
        elif report.plan.stuck or any(map(goes_down, report.plan.moves)):
            # The tables are on the screen already.
            if self.output in ("json", "yaml"):
                report.print_dry_run()
            raise LeftUndone("there is no terminal to ask on. Pass --yes to drain all the same.")


def _print_dry_run(report: DrainReport) -> None:
    report.print_dry_run()
    _raise_if_stuck(report.plan, "would be")


def _raise_if_stuck(plan: DrainPlan, verb: str) -> None:
    if plan.stuck:
        raise LeftUndone(f"these pods {verb} stuck: {listed([pod.key for pod, _ in plan.stuck])}")
