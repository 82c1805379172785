from typing import Annotated

from typer import Option

from ebb.cli.options import flags
from ebb.clock import Clock


def demo(
    offline: Annotated[
        bool, Option("--offline", help="Compute it from the bundled snapshot, with no sandbox.")
    ] = False,
    binaries: flags.Binaries = None,
) -> None:
    """Scale the same workloads down, and evict a single replica, without and with ebb.

    It runs the real Kubernetes controllers on loopback, and touches no cluster of yours.
    """

    from ebb.cli.commands.demo.report import draw_comparison, draw_evictions
    from ebb.cli.output.console import emit, say
    from ebb.cli.sandbox_binaries import binaries_with_progress
    from ebb.cli.signals import run_interruptibly
    from ebb.sandbox.binaries import Unavailable
    from ebb.sandbox.demo import DemoClusters, compare_live, compare_offline
    from ebb.sandbox.demo_eviction import EvictionOutcome

    async def live() -> tuple[DemoClusters, list[EvictionOutcome]] | None:
        try:
            folder = await binaries_with_progress(binaries)
        except Unavailable as error:
            say(f"No sandbox: {error}")
            return None
        return await compare_live(folder, say)

    observed = None if offline else run_interruptibly(live())
    if observed:
        how = "The real ReplicaSet controller deleted these pods. ebb evicted none."
    else:
        how = "Computed from a bundled snapshot, with ebb's model of the stock controller."
    comparison, evictions = observed or (compare_offline(Clock().now()), [])
    drawn = ["", *draw_comparison(comparison), "", how, *draw_evictions(evictions)]
    emit(flags.Form.TABLE, {}, [], lambda: drawn)
