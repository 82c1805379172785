from typing import Annotated

from typer import Option

from ebb.cli import flags


def cleanup(
    namespace: Annotated[
        str | None, Option("--namespace", "-n", help="Clean only the pods of this namespace.")
    ] = None,
    all_namespaces: flags.UnusedAllNamespaces = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List it, and remove nothing.")] = False,
    output: flags.Output = flags.Form.TABLE,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
) -> None:
    """Remove everything that ebb wrote to the cluster.

    Other people's deletion costs stay. Stop `ebb run` first, or it writes its own again.
    """
    from ebb.actions.cleanup import Cleaned, clean_up
    from ebb.cli.signals import run_interruptibly
    from ebb.kube.client import Client
    from ebb.kube.kubeconfig import find_connection
    from ebb.model.reasons import Reason, counted
    from ebb.report.output import emit

    async def act() -> Cleaned:
        async with Client(find_connection(kubeconfig, context)) as client:
            return await clean_up(client, None if all_namespaces else namespace, dry_run)

    cleaned = run_interruptibly(act())
    summary = (
        f"{'Would remove' if dry_run else 'Removed'} ebb's marks from "
        f"{counted(len(cleaned.pods), 'pod')}, and "
        f"{counted(len(cleaned.webhooks), 'webhook registration')}."
    )
    names = [*(f"pod {it}" for it in cleaned.pods), *(f"webhook {it}" for it in cleaned.webhooks)]
    data = {"pods": cleaned.pods, "webhooks": cleaned.webhooks, "dryRun": dry_run}
    left = [Reason("left-undone", str(failure)) for failure in cleaned.failures]
    emit(output, data, [] if output is flags.Form.TABLE else left, lambda: [*names, summary])
    if cleaned.failures:
        raise cleaned.failures[0]
