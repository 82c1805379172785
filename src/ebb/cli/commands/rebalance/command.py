from typing import Annotated

from typer import Option

from ebb.cli.options import flags


def rebalance(
    namespace: Annotated[
        str | None, Option("--namespace", "-n", help="Evict only in this namespace.")
    ] = None,
    all_namespaces: Annotated[bool, Option("--all-namespaces", "-A", help="Or in all.")] = False,
    preferences: Annotated[
        bool, Option("--preferences", help="Fix soft spread and preferred affinity too.")
    ] = False,
    max_evictions: Annotated[int | None, Option(min=1, help="Evict at most this many.")] = None,
    ask_pods: flags.AskPods = False,
    yes: flags.Yes = False,
    dry_run: flags.DryRun = False,
    timeout: flags.Timeout = None,
    pending_timeout: flags.PendingTimeout = None,
    output: flags.Output = flags.Form.TABLE,
    config: flags.ConfigFile = None,
    scheduler_config: flags.SchedulerConfig = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    files: flags.RefusedFiles = None,
) -> None:
    """Fix broken spread and affinity, with the fewest evictions.

    A pod is evicted only if its replacement is sure to improve matters. It asks first.
    """

    from ebb.actions.disruption.executor import Executor, Hooks
    from ebb.actions.disruption.rebalance import RebalanceMethod, plan_with_idle_pods
    from ebb.cli import evicting
    from ebb.cli.commands.rebalance import report
    from ebb.cli.output.console import say
    from ebb.cli.signals import run_interruptibly
    from ebb.errors import InputError
    from ebb.kube.kubeconfig import find_connection
    from ebb.model.reasons import counted
    from ebb.moves.run_state import RunState
    from ebb.moves.scope import Scope

    evicting.check_usage("rebalance", files, yes or dry_run)
    loaded = evicting.with_durations(
        flags.read_config(config, scheduler_config),
        timeout_seconds=("--timeout", timeout),
        pending_seconds=("--pending-timeout", pending_timeout),
    )
    connection = find_connection(kubeconfig, context)
    scope = None if all_namespaces else namespace or connection.namespace

    async def act() -> None:
        async with evicting.live_cluster(connection, loaded, dry_run) as (client, cache):
            if scope and scope not in cache.cluster.namespaces:
                raise InputError(f"there is no namespace {scope!r}")
            run, warnings = await evicting.with_rights(client, RunState(Scope(namespace=scope)))
            view = loaded.view(cache.cluster.frozen(), client.clock.now(), run)
            busy = evicting.busy_pods(client, cache, loaded, ask_pods)
            plan = await plan_with_idle_pods(view, preferences, max_evictions, busy)
            if dry_run or not plan.evictions:
                report.print_rebalancing(output, plan, None, dry_run, scope, warnings)
                return
            report.show_plan(output, plan)
            if not yes:
                await evicting.confirm(f"Evict {counted(len(plan.evictions), 'pod')}?")
            moves = [repair.move for repair in plan.evictions]
            run = evicting.as_agreed(run, view.cluster, moves)
            executor = Executor(client, cache, loaded, Hooks(say), run, busy=busy)
            method = RebalanceMethod(preferences, max_evictions)
            try:
                with evicting.saying_what_was_undone(executor.result):
                    await executor.run(method)
                plan = method.plan._replace(evictions=plan.evictions)
            finally:
                report.print_rebalancing(output, plan, executor.result, dry_run, scope, warnings)
        evicting.raise_if_undone(executor.result)

    run_interruptibly(act())
