from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from ebb.cli.options import flags, report_flags
from ebb.errors import InputError
from ebb.model.times import parse_duration

_PAGE_PERIOD = "7d"


def status(
    target: flags.ClusterFlags,
    since: Annotated[
        str | None,
        Option(
            metavar="SPAN",
            help="Report what the nodes cost and what was disrupted in this time, such as 7d.  "
            f"[default with --html: {_PAGE_PERIOD}]",
        ),
    ] = None,
    html: report_flags.Html = None,
    output: flags.Output = flags.Form.TABLE,
    config: flags.ConfigFile = None,
    namespace: flags.UnusedNamespace = None,
    all_namespaces: flags.UnusedAllNamespaces = False,
) -> None:
    """Show whether ebb is steering, on what, and what it has done.

    It exits 1 if ebb is installed and not steering. It changes nothing: it tests the webhook with
    the dry run of a scale-down.

    With --since or --html it reports the controller's daily record instead, and exits 0.
    """
    if since is not None or html:
        _report_period(target, _PAGE_PERIOD if since is None else since, html, output)
        return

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


def _report_period(target: flags.ClusterFlags, since: str, html: Path | None, form: str) -> None:
    from ebb.cli.commands.status.period_report import print_period
    from ebb.cli.signals import run_interruptibly
    from ebb.kube.state_namespace import connected
    from ebb.report.summary import Summary, summarise
    from ebb.status.install import read_daily_record

    seconds = parse_duration(since, takes_days=True)
    if not seconds:
        raise InputError(f"--since takes a span above 0, such as 7d, 30d or 12h, not {since!r}")

    async def read() -> Summary:
        async with connected(target.connection()) as client:
            return summarise(await read_daily_record(client), client.clock.now(), seconds)

    summary = run_interruptibly(read())
    print_period(form, summary)
    if html:
        from ebb.cli.commands.status.period_page import write_period_page

        write_period_page(html, summary)
