"""A `ClusterView` from the few things that a test is about."""

from ebb.model.cluster import Cluster
from ebb.model.settings import EvictionSettings, NodeSettings, Settings
from ebb.moves.view import ClusterView
from harness import builders as b

_OF_THE_VIEW = ("now", "node_settings", "manager", "max_tainted", "schedulers", "node_types", "run")


def view(*parts, now=b.NOW, node_settings=None, manager=None, max_tainted=30, **fields):
    """Of a `Cluster`, or of manifests."""
    cluster = parts[0] if isinstance(parts[0], Cluster) else b.cluster(*parts)
    nodes = NodeSettings(manager=manager) if manager else node_settings or NodeSettings()
    settings = Settings(nodes=nodes, evictions=EvictionSettings(max_fenced_nodes=max_tainted))
    return ClusterView(cluster, now, settings, **fields)


def view_and_rest(*parts, **options):
    """The view, and the options that are not about it."""
    own = {name: options.pop(name) for name in _OF_THE_VIEW if name in options}
    return view(*parts, **own), options
