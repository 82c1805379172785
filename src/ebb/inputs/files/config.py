"""The config file, and the installed plugins that it may name."""

from collections.abc import Sequence
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import NamedTuple

from ebb.autoscalers.node_types import NodeType
from ebb.errors import InputError
from ebb.inputs.decoding.yaml_reader import yaml_documents
from ebb.inputs.files.node_types import load_node_types
from ebb.inputs.files.sources import read_file
from ebb.model.cluster import Cluster
from ebb.model.settings import Settings, parse_settings
from ebb.moves.run_state import RunState
from ebb.moves.view import ClusterView
from ebb.scheduling.profile import DEFAULT_SCHEDULERS, Schedulers
from ebb.steering.factory import ChooserFactory
from ebb.steering.framework import Plugin

PLUGIN_GROUP = "ebb.plugins"


class Config(NamedTuple):
    """All that --config, --scheduler-config and --node-types say."""

    settings: Settings
    choosers: ChooserFactory
    schedulers: Schedulers
    node_types: Sequence[NodeType] | None = None

    @property
    def all_annotations(self) -> bool:
        """Other people's annotations take memory, so they are kept only for a plugin to read."""
        return self.choosers.has_installed_plugins

    def with_prices(self, path: Path | None) -> "Config":
        return self._replace(node_types=load_node_types(path))

    def view(
        self,
        cluster: Cluster,
        now: float,
        run: RunState | None = None,
    ) -> ClusterView:
        run = run or RunState()
        return ClusterView(cluster, now, self.settings, self.schedulers, self.node_types, run)


def load_config(path: Path | None, schedulers: Schedulers = DEFAULT_SCHEDULERS) -> Config:
    if path is None:
        return Config(Settings(), ChooserFactory(Settings(), schedulers), schedulers)
    documents = [
        document for document in yaml_documents(read_file(path), str(path)) if document is not None
    ]
    if len(documents) > 1:
        raise InputError(f"{path}: a config file is one YAML document, not {len(documents)}")
    settings = parse_settings(documents[0] if documents else None, str(path))
    installed = {entry.name: partial(_load, entry) for entry in entry_points(group=PLUGIN_GROUP)}
    try:
        return Config(settings, ChooserFactory(settings, schedulers, installed), schedulers)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _load(entry: EntryPoint, /, **args: object) -> Plugin:
    try:
        plugin = entry.load()(**args)
    except Exception as error:
        raise InputError(f"plugin {entry.name} ({entry.value}) does not load: {error!r}") from error
    if not isinstance(plugin, Plugin) or not isinstance(getattr(plugin, "tier", None), int | float):
        raise InputError(f"plugin {entry.name} must be a subclass of ebb.plugin.Plugin with a tier")
    return plugin
