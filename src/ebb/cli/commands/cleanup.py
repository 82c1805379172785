from typing import Annotated

from typer import Option

from ebb.cli.options import flags
from ebb.model.reasons import Code


def cleanup(
    target: flags.ClusterFlags,
    namespace: Annotated[
        str | None, Option("--namespace", "-n", help="Clean only the pods of this namespace.")
    ] = None,
    all_namespaces: flags.UnusedAllNamespaces = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List it, and remove nothing.")] = False,
    unless_installed_in: Annotated[str | None, Option(hidden=True)] = None,
    output: flags.Output = flags.Form.TABLE,
) -> None:
    """Remove everything that ebb wrote to the cluster.

    Other people's costs and taints stay. Stop `ebb run` first, or it writes its own again.
    """
    from ebb.actions.cleanup import Cleanup, is_installed
    from ebb.cli.output.console import emit, say
    from ebb.cli.signals import run_interruptibly
    from ebb.kube.state_namespace import connected
    from ebb.model.reasons import Reason, counted

    async def act() -> Cleanup:
        async with connected(target.connection()) as client:
            work = Cleanup(client, dry_run, say)
            if unless_installed_in and await is_installed(client, unless_installed_in):
                say(f"ebb is still installed in {unless_installed_in}, so nothing is removed.")
            else:
                await work.run(None if all_namespaces else namespace)
            return work

    cleaned = run_interruptibly(act())
    summary = (
        f"{'Would remove' if dry_run else 'Removed'} ebb's marks from "
        f"{counted(len(cleaned.pods), 'pod')} and {counted(len(cleaned.nodes), 'node')}, "
        f"{counted(len(cleaned.webhooks), 'webhook registration')}, and "
        f"{counted(len(cleaned.objects), 'other object')}."
    )
    found = {"pods": cleaned.pods, "nodes": cleaned.nodes, "webhooks": cleaned.webhooks}
    names = [
        f"{kind[:-1]} {name}" for kind, each in found.items() for name in each
    ] + cleaned.objects
    data = {**found, "objects": cleaned.objects, "dryRun": dry_run}
    left = [Reason(Code.LEFT_UNDONE, str(failure)) for failure in cleaned.failures]
    emit(output, data, [] if output is flags.Form.TABLE else left, lambda: [*names, summary])
    if cleaned.failures:
        raise cleaned.failures[0]
