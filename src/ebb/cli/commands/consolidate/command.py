from typing import Annotated

from typer import Option

from ebb.cli.options import flags, report_flags
from ebb.cli.options.plan_flags import PlanFlags


def consolidate(
    evict: flags.EvictFlags,
    target: flags.ClusterFlags,
    plan_flags: PlanFlags,
    node_types: report_flags.NodeTypes = None,
    delete_node: Annotated[
        bool, Option("--delete-node", help="Delete each Node object once it is empty.")
    ] = False,
    taint_for: Annotated[
        str | None,
        Option(
            metavar="TIME",
            help="The least time that an empty node stays tainted. By default 30m.",
        ),
    ] = None,
    output: flags.Output = flags.Form.TABLE,
    files: flags.RefusedFiles = None,
    namespace: flags.UnusedNamespace = None,
    all_namespaces: flags.UnusedAllNamespaces = False,
) -> None:
    """Drain the nodes whose pods are known to fit elsewhere.

    It shows the plan and asks first. Empty nodes stay tainted, for your autoscaler to remove.
    """

    from ebb.actions.disruption.consolidation import ConsolidationMethod
    from ebb.cli import evicting
    from ebb.cli.commands.consolidate import report
    from ebb.cli.output.progress import progress_bar
    from ebb.cli.signals import run_interruptibly
    from ebb.errors import InputError
    from ebb.inputs.decoding.resources import NODE
    from ebb.inputs.files.node_types import load_node_types
    from ebb.kube.worker_threads import in_worker
    from ebb.moves.consolidation.batch import DrainBatch, choose_batch
    from ebb.moves.run_state import RunState
    from ebb.moves.view import ClusterView

    evicting.check_usage("consolidate", files, evict)
    if namespace:
        raise InputError("a drain moves the pods of every namespace. Choose with --node or -l.")
    loaded = evicting.config_of(evict, taint_for)
    options = plan_flags.options()
    types = load_node_types(node_types)
    connection = target.connection()

    def choose(view: ClusterView) -> DrainBatch:
        with progress_bar() as progress:
            return choose_batch(view, options, progress)

    async def act() -> None:
        needs = [("delete", NODE)] if delete_node else []
        async with evicting.live_run(connection, loaded, evict, needs) as live:
            view = await live.view(RunState(), types)
            batch = await in_worker(lambda: choose(view))
            batch.plan.warnings.extend(live.warnings)
            if evict.dry_run or not batch.plan.remove:
                report.print_consolidation(output, batch.plan, None, evict.dry_run)
                return
            report.show_plan(output, batch.plan)
            if not evict.yes:
                await evicting.confirm(report.question(batch.plan, delete_node))
            executor = live.executor(view, batch.plan.moves, deletes_nodes=delete_node)
            try:
                await evicting.carry_out(executor, ConsolidationMethod(options, batch))
            finally:
                report.print_consolidation(output, batch.plan, executor.result, evict.dry_run)
        evicting.raise_if_undone(executor.result)

    run_interruptibly(act())
