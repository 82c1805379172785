from typing import Annotated

from typer import Option

from ebb.cli.options import flags


def scale(
    target: flags.ClusterFlags,
    workload: flags.WorkloadName,
    replicas: flags.Replicas,
    namespace: flags.Namespace = None,
    output: flags.Output = flags.Form.TABLE,
    dry_run: Annotated[bool, Option("--dry-run", help="Choose, and change nothing.")] = False,
    ask_pods: flags.AskPods = False,
    config: flags.ConfigFile = None,
    files: flags.RefusedFiles = None,
) -> None:
    """Scale a workload, and choose the pods that go.

    It marks those pods, then scales. Nothing has to be installed in the cluster.
    """
    from ebb.actions.steering.scale import steered_scale
    from ebb.cli.commands.explain.report import print_explanation
    from ebb.cli.output.console import say
    from ebb.cli.read_cluster import parse_subject, warn_of_detached_pods
    from ebb.cli.signals import run_interruptibly
    from ebb.errors import InputError
    from ebb.inputs.decoding.resources import HELPS_TO_STEER, NEEDED_TO_STEER
    from ebb.inputs.files.config import load_config
    from ebb.kube.cache import Cache
    from ebb.kube.state_namespace import connected
    from ebb.model.reasons import counted
    from ebb.model.refs import Ref
    from ebb.steering.replica_sets import check_steerable

    if files:
        raise InputError("ebb scale acts on a live cluster. For files, use ebb explain -f.")
    kind, name = parse_subject(workload)
    check_steerable(kind)
    loaded = load_config(config)
    connection = target.connection()
    ref = Ref(kind, namespace or connection.namespace, name)

    async def act() -> None:
        async with connected(connection) as client:
            cache = Cache(
                client, NEEDED_TO_STEER, HELPS_TO_STEER, all_annotations=loaded.all_annotations
            )
            await cache.sync()
            warn_of_detached_pods(cache.cluster)
            explanation, shortfall = await steered_scale(
                client, cache, loaded, ref, replicas, dry_run, ask_pods
            )
        print_explanation(output, explanation)
        if shortfall:
            raise shortfall
        if not dry_run:
            victims = explanation.victims
            gone = f"the {counted(len(victims), 'pod')} above" if victims else "no pod"
            say(f"{ref} is scaled to {replicas}, and {gone} went.")

    run_interruptibly(act())
