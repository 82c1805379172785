"""The input of `ebb check`: a cluster, manifests with their lines, or both."""

from collections.abc import Iterator

from ebb.advice.lint.manifests import Outline
from ebb.cli.options.flags import InputFlags
from ebb.cli.options.plan_flags import parse_labels
from ebb.cli.read_cluster import ClusterInput, read
from ebb.errors import InputError
from ebb.inputs.files.outline import read_outline
from ebb.inputs.files.sources import read_sources
from ebb.model.cluster import Cluster
from ebb.model.reasons import Code, Reason, listed
from ebb.model.schema import did_you_mean
from ebb.model.spec.selectors import Selector
from ebb.moves.missing_input import missing_input_warnings


def read_with_outline(
    source: InputFlags, namespace: str | None, all_annotations: bool, with_prices: bool
) -> tuple[ClusterInput, Outline]:
    sources = list(read_sources(source.files or ()))
    outline, namespace = read_outline(sources, namespace)
    found = read(
        source,
        namespace,
        all_annotations=all_annotations,
        sources=sources,
        with_prices=with_prices,
        # A chart may hold only kinds that ebb has no use for.
        may_be_empty=bool(outline.objects),
    )
    return found, outline


def require_namespace(cluster: Cluster, scope: str | None) -> None:
    used = {pod.namespace for pod in cluster.pods.values()}
    used |= {ref.namespace for ref in (*cluster.workloads, *cluster.refs("PodDisruptionBudget"))}
    if scope and (used or cluster.nodes) and scope not in {*used, *cluster.namespaces}:
        raise InputError(f"there is no namespace {scope!r}")


def input_warnings(cluster: Cluster) -> Iterator[Reason]:
    if cluster.nodes:
        yield from missing_input_warnings(cluster)
    elif any(pod.node_name for pod in cluster.pods.values()):
        message = (
            "the input has no nodes, so only its manifests were checked, and not where its pods "
            "run. Export them too (kubectl get nodes -o json), or use `ebb snapshot`"
        )
        yield Reason(Code.MISSING_INPUT, message)


def lost_nodes(cluster: Cluster, text: str) -> Selector:
    """Refuses a selector that matches no node, since the cluster would then seem to survive."""
    selector = parse_labels(text, "--without")
    if not selector.requirements:
        raise InputError("--without takes node labels, such as topology.kubernetes.io/zone=b")
    labels = [node.labels for node in cluster.nodes.values()]
    if any(map(selector.matches, labels)):
        return selector
    unmatched = (rule for rule in selector.requirements if not any(map(rule.matches, labels)))
    key = next(unmatched, selector.requirements[0]).key
    if values := sorted({own[key] for own in labels if key in own}):
        hint = f"Nodes have these values of {key}: {listed(values)}"
    else:
        keys = sorted({other for own in labels for other in own})
        ends = [other for other in keys if other.endswith(f"/{key}")]
        hint = f"Did you mean {ends[-1]}?" if ends else did_you_mean(key, keys)
    raise InputError(f"--without: no node matches {selector}. {hint}")
