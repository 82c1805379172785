from typing import Annotated

from typer import Option

from ebb.cli.options import flags
from ebb.clock import Clock


def snapshot(
    source: flags.InputFlags,
    output: Annotated[flags.Form, Option("--output", "-o", help="JSON or YAML.")] = flags.Form.JSON,
    namespace: flags.UnusedNamespace = None,
    all_namespaces: flags.UnusedAllNamespaces = False,
) -> None:
    """Print all that ebb reads of a cluster, and no more.

    Save it with `> cluster.json`, and pass that to any reading command with -f. It has no
    environment values, commands or unrelated annotations.
    """
    import asyncio
    import sys

    import msgspec

    from ebb.cli.output.console import print_data, say, warn
    from ebb.cli.output.progress import progress_bar
    from ebb.cli.read_cluster import parse_now, warn_of_detached_pods
    from ebb.inputs.decoding.snapshot import Header, as_json, list_head
    from ebb.inputs.files.manifests import ManifestFiles
    from ebb.inputs.files.sources import read_sources
    from ebb.kube.snapshot import snapshot_items
    from ebb.model.cluster import Cluster
    from ebb.model.objects import Pod
    from ebb.model.printable import printable_json
    from ebb.moves.missing_input import permission_warnings

    moment = parse_now(source.now)
    detached: list[Pod] = []
    with progress_bar() as progress:
        if source.files:
            saved = ManifestFiles(read_sources(source.files), progress)
            items = saved.snapshot_items()
            for warning in saved.warnings:
                say(f"warning: {warning}")
            header = saved.header or Header(Clock().now(), is_whole=False)
        else:
            connection = source.connection()
            header, items, detached = asyncio.run(snapshot_items(connection, progress))
    warn_of_detached_pods(Cluster(detached))
    warn(permission_warnings(header.forbidden))
    if namespace or all_namespaces:
        header = header._replace(namespace="" if all_namespaces else namespace or "")
    if moment is not None:
        header = header._replace(time=moment)
    if output is flags.Form.YAML:
        print_data(output, {**list_head(header), "items": list(map(msgspec.json.decode, items))})
    else:
        parts = as_json(header, items)
        sys.stdout.buffer.writelines(map(printable_json, parts) if sys.stdout.isatty() else parts)
        sys.stdout.buffer.flush()
