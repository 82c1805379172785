"""One `ebb drain`: say what will happen, ask, and carry it out."""

import sys
from dataclasses import dataclass, field, replace

from ebb.actions.disruption.drain import DrainMethod
from ebb.cli import evicting
from ebb.cli.commands.drain import report
from ebb.cli.options.flags import EvictFlags
from ebb.cli.output.disruption import goes_down, show_beforehand
from ebb.errors import InputError, LeftUndone
from ebb.inputs.files.config import Config
from ebb.kube.kubeconfig import Connection
from ebb.kube.worker_threads import in_worker
from ebb.model.cluster import Cluster
from ebb.model.reasons import Reason, listed
from ebb.model.spec.selectors import Selector
from ebb.moves.drain import DrainPlan, DrainRequest, left_behind, plan_drain
from ebb.moves.missing_input import missing_input_warnings
from ebb.moves.run_state import RunState
from ebb.moves.view import ClusterView

_LEFT = "left the cordons in place"


@dataclass
class DrainRun:
    """The request, before its nodes have been looked up."""

    request: DrainRequest
    selector: Selector
    output: str
    warnings: list[Reason] = field(default_factory=list)

    def foresee(self, view: ClusterView) -> None:
        plan = self._plan(view)
        report.print_drain(self.output, plan, None, self.warnings)
        _raise_if_stuck(plan, "would be")

    async def live(
        self, connection: Connection, config: Config, evict: EvictFlags, grace: int | None
    ) -> None:
        async with evicting.live_run(connection, config, evict, queues=True) as live:
            view = await live.view(RunState(busy=await live.busy.on(self._nodes(live.cluster))))
            self.warnings = live.warnings
            if evict.dry_run:
                return self.foresee(view)
            plan = await in_worker(lambda: self._plan(view))
            show_beforehand(self.output, report.plan_lines(plan))
            if not evict.yes:
                await self._ask(plan)
            executor = live.executor(view, plan.moves, grace_seconds=grace)
            method = DrainMethod(self.request)
            try:
                await evicting.carry_out(executor, method, _LEFT)
            finally:
                plan = plan._replace(stuck=method.stuck)
                warnings = self.warnings + executor.result.warnings
                report.print_drain(self.output, plan, executor.result, warnings)
        evicting.raise_if_undone(executor.result, _LEFT)
        return _raise_if_stuck(plan, "are")

    def _nodes(self, cluster: Cluster) -> tuple[str, ...]:
        names = self.request.nodes or tuple(
            name
            for name, node in sorted(cluster.nodes.items())
            if self.selector.matches(node.labels)
        )
        if not names:
            raise InputError(f"no node has {self.selector}")
        for name in names:
            if name not in cluster.nodes:
                raise InputError(f"there is no Node {name!r}")
        return names

    def _plan(self, view: ClusterView) -> DrainPlan:
        self.request = replace(self.request, nodes=self._nodes(view.cluster))
        self.warnings += missing_input_warnings(view.cluster)
        self.warnings += left_behind(view, self.request)
        return plan_drain(view, self.request)

    async def _ask(self, plan: DrainPlan) -> None:
        """A script may leave --yes out, as with kubectl, as long as the drain does no harm."""
        if sys.stdin and sys.stdin.isatty():
            await evicting.confirm(
                f"{report.summary(plan)} Drain {listed(list(self.request.nodes))}?"
            )
        elif plan.stuck or any(map(goes_down, plan.moves)):
            # The tables are on the screen already.
            if self.output != "table":
                report.print_drain(self.output, plan, None, self.warnings)
            raise LeftUndone("there is no terminal to ask on. Pass --yes to drain all the same.")


def _raise_if_stuck(plan: DrainPlan, verb: str) -> None:
    if plan.stuck:
        raise LeftUndone(f"these pods {verb} stuck: {listed([pod.key for pod, _ in plan.stuck])}")
