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
    """Drain the nodes whose pods fit elsewhere, and replace others with cheaper ones.

    It shows the plan and asks first. Your autoscaler launches the new nodes, and removes the
    empty ones.
    """

    from ebb.actions.disruption.consolidation import ConsolidationMethod
    from ebb.actions.disruption.executor import Method
    from ebb.actions.disruption.in_turn import InTurn
    from ebb.actions.disruption.swap import SwapMethod
    from ebb.capacity.provisioning.advice import replacements_after
    from ebb.capacity.replacement.check import Replacement
    from ebb.capacity.replacement.ordering import CANNOT_ORDER, Ledger
    from ebb.cli import evicting
    from ebb.cli.commands.consolidate import report
    from ebb.cli.commands.consolidate.report import Work
    from ebb.cli.output.progress import progress_bar
    from ebb.cli.signals import run_interruptibly
    from ebb.errors import InputError
    from ebb.inputs.decoding.resources import NODE
    from ebb.kube.worker_threads import in_worker
    from ebb.moves.consolidation.batch import choose_batch
    from ebb.moves.run_state import RunState
    from ebb.moves.view import ClusterView

    evicting.check_usage("consolidate", files, evict)
    if namespace:
        raise InputError("a drain moves the pods of every namespace. Choose with --node or -l.")
    loaded = evicting.config_of(evict, taint_for).with_prices(node_types)
    options = plan_flags.options()
    connection = target.connection()

    def choose(view: ClusterView) -> Work:
        with progress_bar() as progress:
            batch = choose_batch(view, options, progress)
            replacements: list[Replacement] = []
            if view.autoscalers.is_known_to_add_nodes:
                plan, replacements = replacements_after(view, batch.plan, options, progress)
                batch = batch._replace(plan=plan)
                batch.plan.warnings.extend(Ledger(view).warnings())
            batch.plan.warnings.extend(view.catalog.warnings(view.cluster))
            return Work(batch, replacements, view)

    async def act() -> None:
        needs = [("delete", NODE)] if delete_node else []
        async with evicting.live_run(connection, loaded, evict, needs) as live:
            await live.read_prices()
            view = await live.view(RunState())
            work = await in_worker(lambda: choose(view))
            methods: list[Method] = [ConsolidationMethod(options, work.batch)]
            methods = methods if work.plan.remove else []
            if work.replacements and (placeholders := await live.placeholders()):
                at_once = options.max_nodes or len(view.cluster.nodes)
                methods += (
                    SwapMethod(options, each, placeholders, at_once) for each in work.replacements
                )
            elif work.replacements:
                work = work._replace(replacements=[])
                work.plan.warnings.append(CANNOT_ORDER)
            work.plan.warnings.extend(live.warnings)
            if evict.dry_run or not methods:
                report.print_consolidation(output, work, None, evict.dry_run)
                return
            report.show_plan(output, work)
            if not evict.yes:
                await evicting.confirm(report.question(work, delete_node))
            executor = live.executor(view, work.moves, deletes_nodes=delete_node)
            try:
                await evicting.carry_out(executor, InTurn(methods))
            finally:
                report.print_consolidation(output, work, executor.result, evict.dry_run)
        evicting.raise_if_undone(executor.result)

    run_interruptibly(act())
