from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ebb.cli.options import flags


class Mode(StrEnum):
    """The values of --mode."""

    ADMISSION = "admission"
    STANDING = "standing"


class LogFormat(StrEnum):
    """The values of --log-format."""

    JSON = "json"
    TEXT = "text"


class LogLevel(StrEnum):
    """The values of --log-level."""

    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def _flag(name: str, meaning: str, metavar: str | None = None) -> Any:
    variable = "EBB_" + name.upper().replace("-", "_")
    return Option(f"--{name}", envvar=variable, metavar=metavar, help=meaning)


def run(
    config: flags.ConfigFlags,
    target: flags.ClusterFlags,
    mode: Annotated[
        Mode | None, _flag("mode", "By default admission if a webhook is named, else standing.")
    ] = None,
    webhook_url: Annotated[
        str | None, _flag("webhook-url", "Where the API server calls ebb.", "https://HOST:PORT")
    ] = None,
    webhook_service: Annotated[
        str | None, _flag("webhook-service", "Or the Service that it calls.", "NAMESPACE/NAME")
    ] = None,
    webhook_listen: Annotated[
        str | None,
        _flag("webhook-listen", "By default the URL's, or :8443 behind a Service.", "HOST:PORT"),
    ] = None,
    metrics_address: Annotated[
        str | None, _flag("metrics-address", "Serve /metrics, /healthz and /readyz.", "HOST:PORT")
    ] = None,
    all_workloads: Annotated[
        bool, _flag("all-workloads", "Steer every workload that has not opted out.")
    ] = False,
    dry_run: Annotated[
        bool, _flag("dry-run", "Log the choices, and write to no pod or node.")
    ] = False,
    taint_ebbing_nodes: Annotated[
        bool, _flag("taint-ebbing-nodes", "Keep new pods off ebbing nodes, with a soft taint.")
    ] = False,
    shelter_nodes: Annotated[
        bool, _flag("shelter-nodes", "Keep Cluster Autoscaler off nodes that are still emptying.")
    ] = False,
    consolidate: Annotated[
        bool, _flag("consolidate", "Drain underused nodes, and replace dear ones. This evicts.")
    ] = False,
    node_types: Annotated[
        Path | None, _flag("node-types", "The types of node, and their prices.", "FILE")
    ] = None,
    rebalance: Annotated[bool, _flag("rebalance", "Mend broken rules. This evicts.")] = False,
    land: Annotated[
        bool, _flag("land", "Put each replacement on the node that was planned for it.")
    ] = False,
    evacuate: Annotated[
        bool, _flag("evacuate", "Start a replacement before someone else's eviction.")
    ] = False,
    ask_pods: Annotated[
        bool, _flag("ask-pods", "Read the load of pods with kube-ebb.io/load: idle ones go first.")
    ] = False,
    no_leader_elect: Annotated[
        bool, _flag("no-leader-elect", "Lead without the Lease. For a lone replica.")
    ] = False,
    tls_dir: Annotated[
        Path | None,
        _flag("tls-dir", "Serve its tls.crt, tls.key and ca.crt, and make none.", "FOLDER"),
    ] = None,
    webhook_client_ca: Annotated[
        Path | None, _flag("webhook-client-ca", "Accept only callers that this CA signed.", "FILE")
    ] = None,
    webhook_client_name: Annotated[
        list[str] | None, _flag("webhook-client-name", "And only with this common name.", "NAME")
    ] = None,
    log_format: Annotated[
        LogFormat | None, _flag("log-format", "By default text on a terminal, else JSON.")
    ] = None,
    log_level: Annotated[LogLevel, _flag("log-level", "The least to log.")] = LogLevel.INFO,
) -> None:
    """Run the controller, which steers every scale-down.

    It steers the workloads and namespaces that have the label or annotation
    kube-ebb.io/enabled=true.
    """
    import asyncio
    import sys

    from ebb.cli.signals import run_until_stopped
    from ebb.controller.runtime.manager import Controller
    from ebb.controller.runtime.options import ControllerOptions, Tls, parse_listen, parse_webhook
    from ebb.controller.telemetry.logs import log_to_stderr
    from ebb.kube.client import Client
    from ebb.kube.worker_threads import new_event_loop

    options = ControllerOptions(
        config=config.load().with_prices(node_types),
        webhook=parse_webhook(mode, webhook_url, webhook_service, webhook_listen),
        metrics=parse_listen(metrics_address, "--metrics-address") if metrics_address else None,
        all_workloads=all_workloads,
        dry_run=dry_run,
        taints_ebbing=taint_ebbing_nodes,
        shelters=shelter_nodes,
        consolidates=consolidate,
        rebalances=rebalance,
        nominates=land,
        evacuates=evacuate,
        asks_pods=ask_pods,
        elects_leader=not no_leader_elect,
        tls=Tls(tls_dir, webhook_client_ca, tuple(webhook_client_name or ())),
    )
    connection = target.connection()
    log_to_stderr(
        log_format is LogFormat.JSON if log_format else not sys.stderr.isatty(), log_level
    )

    async def serve() -> None:
        async with Client(connection) as client, Controller(client, options).running():
            await asyncio.Event().wait()

    run_until_stopped(serve(), new_event_loop)
