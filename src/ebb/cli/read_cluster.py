"""From a reading command's flags to a cluster, and to the object that it asks about."""

import asyncio
import gc
from collections.abc import Sequence
from typing import NamedTuple

from ebb.cli.options.flags import InputFlags
from ebb.cli.output.console import say, warn
from ebb.cli.output.progress import progress_bar
from ebb.clock import Clock
from ebb.errors import ClusterError, InputError
from ebb.inputs.decoding.resources import BUILT_IN, OPTIONAL, Resource, resource_named
from ebb.inputs.decoding.snapshot import Header
from ebb.inputs.files.manifests import ManifestFiles
from ebb.inputs.files.sources import Source, read_sources
from ebb.model.cluster import Cluster
from ebb.model.location import STDIN
from ebb.model.refs import Ref
from ebb.model.times import parse_time
from ebb.moves.surge.in_flight import detached_pod_warnings


class ClusterInput(NamedTuple):
    """The cluster that a command asks about, live or from files."""

    cluster: Cluster
    now: float
    namespace: str | None
    """The namespace of the kubeconfig context. Among files, only a snapshot states one."""
    from_files: bool = False
    warnings: Sequence[str] = ()
    """What was wrong with the files. They are on stderr already."""

    def require(self, *, nodes: bool = True, pods: bool = False) -> None:
        cluster = self.cluster
        if not self.from_files or cluster.is_whole:
            return
        lacks_nodes = nodes and not cluster.nodes
        if lacks_nodes or (pods and not cluster.pods):
            noun = "nodes" if lacks_nodes else "pods"
            raise InputError(
                f"the input has no {noun}. Export them too (kubectl get {noun} -A -o json), "
                "or save all that ebb reads with `ebb snapshot`."
            )


def parse_now(now: str | None) -> float | None:
    if now is not None and parse_time(now) is None:
        raise InputError(f"--now takes an RFC 3339 time such as 2026-01-31T12:00:00Z, not {now!r}")
    return None if now is None else parse_time(now)


def read(
    source: InputFlags,
    namespace: str | None = None,
    required: Sequence[Resource] = BUILT_IN,
    optional: Sequence[Resource] = OPTIONAL,
    all_annotations: bool = False,
    *,
    sources: Sequence[Source] = (),
    may_be_empty: bool = False,
    with_prices: bool = False,
) -> ClusterInput:
    """`sources` are the files' contents, for a caller that has read them already."""
    files, moment = source.files, parse_now(source.now)

    async def read_live() -> ClusterInput:
        from ebb.actions.reported_prices import read_prices
        from ebb.kube.cache import Cache
        from ebb.kube.state_namespace import connected

        async with connected(source.connection()) as client:
            cache = Cache(client, required, optional, all_annotations=all_annotations)
            await cache.sync()
            if with_prices:
                await read_prices(client, cache.cluster, through_proxy=True)
        if cache.undecodable:
            raise ClusterError(
                "some of the cluster's objects cannot be read, so no answer would be safe"
            )
        cache.cluster.is_whole = True
        return ClusterInput(cache.cluster, int(client.clock.now()), client.connection.namespace)

    # What is read lives until the end, so looking for garbage among it is wasted time.
    gc.disable()
    with progress_bar() as progress:
        if files:
            saved = ManifestFiles(sources or read_sources(files), progress, namespace)
            cluster = saved.cluster(all_annotations)
            for warning in saved.warnings:
                say(f"warning: {warning}")
            if not cluster.version and not may_be_empty:
                names = ", ".join(STDIN if name == "-" else name for name in files)
                raise InputError(f"{names}: no Kubernetes object that ebb reads is in there")
            header = saved.header or Header(Clock().now(), is_whole=False)
            cluster.forbidden.update(header.forbidden)
            found = ClusterInput(
                cluster, header.time, header.namespace or None, True, saved.warnings
            )
        else:
            progress("Reading the cluster", 0, 0)
            found = asyncio.run(read_live())
    warn_of_detached_pods(found.cluster)
    return found if moment is None else found._replace(now=moment)


def warn_of_detached_pods(cluster: Cluster) -> None:
    warn(detached_pod_warnings(cluster))


def parse_subject(words: Sequence[str]) -> tuple[str, str]:
    """The kind and the name, from `deploy/web` or `deploy web`."""
    parts = "/".join(words).split("/")
    if len(parts) != 2 or not all(parts):
        raise InputError(
            f"name one object as KIND/NAME, such as deploy/web, not {' '.join(words)!r}"
        )
    resource = resource_named(parts[0])
    return resource.kind if resource else parts[0], parts[1]


def locate(
    cluster_input: ClusterInput, kind: str, name: str, namespace: str | None, all_namespaces: bool
) -> Ref:
    """With -A, or in files without -n, the subject is wherever its name is found."""
    if not all_namespaces and (chosen := namespace or cluster_input.namespace):
        return Ref(kind, chosen, name)
    cluster = cluster_input.cluster
    owners = {workload.owner.ref for workload in cluster.workloads.values() if workload.owner}
    found = sorted(
        ref for ref in {*cluster.refs(kind), *owners} if (ref.kind, ref.name) == (kind, name)
    )
    default = Ref(kind, "default", name)
    if not found or (default in found and not all_namespaces):
        return default
    if len(found) > 1:
        places = ", ".join(ref.namespace for ref in found)
        raise InputError(f"there is a {kind} {name!r} in each of {places}. Choose one with -n.")
    return found[0]
