from typer import Exit

from ebb.cli.options import flags


def status(
    target: flags.ClusterFlags,
    output: flags.Output = flags.Form.TABLE,
    config: flags.ConfigFile = None,
    namespace: flags.UnusedNamespace = None,
    all_namespaces: flags.UnusedAllNamespaces = False,
) -> None:
    """Show whether ebb is steering, on what, and what it has done.

    It exits 1 if ebb is installed and not steering. It changes nothing: it tests the webhook with
    the dry run of a scale-down.
    """
    from ebb.cli.commands.status.report import print_status
    from ebb.cli.output.progress import progress_bar
    from ebb.cli.signals import run_interruptibly
    from ebb.inputs.decoding.resources import LEASE, POD
    from ebb.inputs.files.config import load_config
    from ebb.kube.cache import Cache
    from ebb.kube.lease import DRAIN_LEASE
    from ebb.kube.state_namespace import connected
    from ebb.status.diagnosis import diagnose
    from ebb.status.install import Install, read_install

    async def read() -> tuple[Install, float]:
        async with connected(target.connection()) as client:
            install = await read_install(client)
            # A command that was killed in mid-move leaves this Lease, and perhaps a detached pod.
            if not install.exists and await client.find(LEASE.path(install.namespace, DRAIN_LEASE)):
                cache = Cache(client, [POD])
                await cache.sync()
                install.cluster = cache.cluster
            return install, client.clock.now()

    settings = load_config(config).settings
    with progress_bar() as progress:
        progress("Reading the cluster", 0, 0)
        install, now = run_interruptibly(read())
    found = diagnose(install, now, settings)
    print_status(output, found, now)
    if found.problems:
        raise Exit(1)
