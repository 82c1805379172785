from typing import Annotated

from typer import Option

from ebb.cli.options import flags


def sandbox(
    nodes: Annotated[int, Option(min=0, help="Start with this many nodes of 4 CPUs.")] = 0,
    zones: Annotated[int, Option(min=1, max=26, help="Spread them over this many zones.")] = 3,
    grace: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How long a deleted pod lingers.")
    ] = 0,
    binaries: flags.Binaries = None,
) -> None:
    """Keep a real control plane up on loopback, to try things on.

    It prints its kubeconfig's path, and runs until Ctrl-C. No container runs: pods only turn Ready.
    """
    import asyncio

    from ebb.cli.output.console import say
    from ebb.cli.sandbox_binaries import binaries_with_progress
    from ebb.cli.signals import run_until_stopped
    from ebb.sandbox import control_plane
    from ebb.sandbox.populate import nodes_in_zones, populate

    async def keep_up() -> None:
        async with control_plane.sandbox(await binaries_with_progress(binaries), grace) as running:
            await populate(running.client, nodes_in_zones(nodes, zones))
            print(running.kubeconfig, flush=True)
            say(f"The sandbox is up. In another shell: export KUBECONFIG={running.kubeconfig}")
            if not nodes:
                say("It has no nodes yet. Create Node objects, or start it with --nodes 9.")
            say("Ctrl-C stops it, and deletes all that it holds.")
            await asyncio.Event().wait()

    run_until_stopped(keep_up())
