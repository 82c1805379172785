from typing import Annotated

from typer import Option

from ebb.cli.options import flags, report_flags
from ebb.cli.options.plan_flags import PlanFlags, with_plan_flags


@with_plan_flags
def consolidate(
    plan_flags: PlanFlags,
    node_types: report_flags.NodeTypes = None,
    delete_node: Annotated[
        bool, Option("--delete-node", help="Delete each Node object once it is empty.")
    ] = False,
    ask_pods: flags.AskPods = False,
    yes: flags.Yes = False,
    dry_run: flags.DryRun = False,
    timeout: flags.Timeout = None,
    pending_timeout: flags.PendingTimeout = None,
    taint_for: Annotated[
        str | None,
        Option(
            metavar="TIME",
            help="The least time that an empty node stays tainted. By default 30m.",
        ),
    ] = None,
    output: flags.Output = flags.Form.TABLE,
    config: flags.ConfigFile = None,
    scheduler_config: flags.SchedulerConfig = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    files: flags.RefusedFiles = None,
    namespace: flags.UnusedNamespace = None,
    all_namespaces: flags.UnusedAllNamespaces = False,
) -> None:
    """Drain the nodes whose pods are known to fit elsewhere.

    It shows the plan and asks first. Empty nodes stay tainted, for your autoscaler to remove.
    """

    from ebb.actions.disruption.consolidation import ConsolidationMethod
    from ebb.actions.disruption.executor import Executor, Hooks
    from ebb.cli import evicting
    from ebb.cli.commands.consolidate import report
    from ebb.cli.output.console import say
    from ebb.cli.output.progress import progress_bar
    from ebb.cli.signals import run_interruptibly
    from ebb.errors import InputError
    from ebb.inputs.decoding.resources import NODE
    from ebb.inputs.files.node_types import load_node_types
    from ebb.kube.kubeconfig import find_connection
    from ebb.kube.worker_threads import in_worker
    from ebb.moves.consolidation.batch import DrainBatch, choose_batch
    from ebb.moves.run_state import RunState
    from ebb.moves.view import ClusterView

    evicting.check_usage("consolidate", files, yes or dry_run)
    if namespace:
        raise InputError("a drain moves the pods of every namespace. Choose with --node or -l.")
    loaded = evicting.with_durations(
        flags.read_config(config, scheduler_config),
        timeout_seconds=("--timeout", timeout),
        pending_seconds=("--pending-timeout", pending_timeout),
        taint_seconds=("--taint-for", taint_for),
    )
    options = plan_flags.options()
    types = load_node_types(node_types)
    connection = find_connection(kubeconfig, context)

    def choose(view: ClusterView) -> DrainBatch:
        with progress_bar() as progress:
            return choose_batch(view, options, progress)

    async def act() -> None:
        needs = [("delete", NODE)] if delete_node else []
        async with evicting.live_cluster(connection, loaded, dry_run, needs) as (client, cache):
            run, warnings = await evicting.with_rights(client, RunState())
            view = loaded.view(cache.cluster.frozen(), client.clock.now(), run, types)
            batch = await in_worker(lambda: choose(view))
            batch.plan.warnings.extend(warnings)
            if dry_run or not batch.plan.remove:
                report.print_consolidation(output, batch.plan, None, dry_run)
                return
            report.show_plan(output, batch.plan)
            if not yes:
                await evicting.confirm(report.question(batch.plan, delete_node))
            busy = evicting.busy_pods(client, cache, loaded, ask_pods)
            moves = (move for removal in batch.plan.remove for move in removal.moves)
            run = evicting.as_agreed(run, view.cluster, moves)
            executor = Executor(client, cache, loaded, Hooks(say), run, delete_node, busy=busy)
            try:
                with evicting.saying_what_was_undone(executor.result):
                    await executor.run(ConsolidationMethod(options, batch))
            finally:
                report.print_consolidation(output, batch.plan, executor.result, dry_run)
        evicting.raise_if_undone(executor.result)

    run_interruptibly(act())
