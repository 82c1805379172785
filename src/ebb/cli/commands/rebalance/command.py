from functools import partial
from typing import Annotated

from typer import Option

from ebb.cli.options import flags


def rebalance(
    evict: flags.EvictFlags,
    target: flags.ClusterFlags,
    namespace: Annotated[
        str | None, Option("--namespace", "-n", help="Evict only in this namespace.")
    ] = None,
    all_namespaces: Annotated[bool, Option("--all-namespaces", "-A", help="Or in all.")] = False,
    preferences: Annotated[
        bool, Option("--preferences", help="Fix soft spread and preferred affinity too.")
    ] = False,
    max_evictions: Annotated[int | None, Option(min=1, help="Evict at most this many.")] = None,
    output: flags.Output = flags.Form.TABLE,
    files: flags.RefusedFiles = None,
) -> None:
    """Fix broken spread and affinity, with the fewest evictions.

    A pod is evicted only if its replacement is sure to improve matters. It asks first.
    """

    from ebb.actions.disruption.rebalance import RebalanceMethod, plan_with_idle_pods
    from ebb.cli import evicting
    from ebb.cli.commands.rebalance import report
    from ebb.cli.output.disruption import show_beforehand
    from ebb.cli.signals import run_interruptibly
    from ebb.errors import InputError
    from ebb.model.reasons import counted
    from ebb.moves.run_state import RunState
    from ebb.moves.scope import Scope

    evicting.check_usage("rebalance", files, evict)
    loaded = evicting.config_of(evict)
    connection = target.connection()
    scope = None if all_namespaces else namespace or connection.namespace

    async def act() -> None:
        async with evicting.live_run(connection, loaded, evict) as live:
            if scope and scope not in live.cluster.namespaces:
                raise InputError(f"there is no namespace {scope!r}")
            view = await live.view(RunState(Scope(namespace=scope)))
            plan = await plan_with_idle_pods(view, preferences, max_evictions, live.busy)
            show = partial(report.print_rebalancing, output, evict.dry_run, scope, live.warnings)
            if evict.dry_run or not plan.evictions:
                show(plan, None)
                return
            show_beforehand(output, report.plan_lines(plan))
            if not evict.yes:
                await evicting.confirm(f"Evict {counted(len(plan.evictions), 'pod')}?")
            executor = live.executor(view, [repair.move for repair in plan.evictions])
            method = RebalanceMethod(preferences, max_evictions)
            try:
                await evicting.carry_out(executor, method)
                plan = method.plan._replace(evictions=plan.evictions)
            finally:
                show(plan, executor.result)
        evicting.raise_if_undone(executor.result)

    run_interruptibly(act())
