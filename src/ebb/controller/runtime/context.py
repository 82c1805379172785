"""What both modes work with."""

from ebb.actions.gathering import Gatherer
from ebb.actions.writers.deletion_costs import CostWriter
from ebb.clock import Clock
from ebb.controller.reconcilers.cost_conflicts import CostConflicts
from ebb.controller.runtime.options import ControllerOptions
from ebb.controller.telemetry.metrics import Metrics
from ebb.controller.telemetry.reporter import Reporter
from ebb.controller.telemetry.scale_down_results import ScaleDownTracker
from ebb.inputs.decoding.resources import BUILT_IN, HELPS_TO_STEER, NEEDED_TO_STEER, OPTIONAL
from ebb.kube.cache import Cache
from ebb.kube.client import Client
from ebb.kube.events import Events
from ebb.kube.lease import new_identity
from ebb.kube.state_namespace import release_namespace
from ebb.model.objects import Workload
from ebb.moves.scope import Scope


class ControllerContext:
    """The client, cache and telemetry that the webhook and the reconcilers share."""

    def __init__(self, client: Client, options: ControllerOptions) -> None:
        config, settings = options.config, options.config.settings
        self.client = client
        self.options = options
        self.identity = new_identity()
        self.scope = Scope.of_controller(options.all_workloads, _own_namespaces(client, options))
        if options.reads_everything:
            cache = Cache(client, BUILT_IN, OPTIONAL)
            cache.cluster.is_whole = True
        else:
            cache = Cache(client, NEEDED_TO_STEER, HELPS_TO_STEER)
        cache.all_annotations = config.all_annotations
        self.cache = cache
        self.writer = CostWriter(client, settings)
        self.events = Events(client, enabled=not options.dry_run)
        self.metrics = metrics = Metrics(cache, self.writer, self.scope, options)
        self.reporter = Reporter(cache.cluster, self.events, metrics)
        self.scale_downs = ScaleDownTracker(cache, self.reporter, metrics, settings.mark_seconds)
        self.conflicts = CostConflicts(cache, self.reporter, metrics)
        self.gatherer = Gatherer(
            client, config, options.asks_pods, through_proxy=False, observer=metrics.note_answers
        )

    @property
    def clock(self) -> Clock:
        return self.client.clock

    def steers(self, workload: Workload) -> bool:
        return self.scope.steers(self.cache.cluster, workload)


def _own_namespaces(client: Client, options: ControllerOptions) -> set[str]:
    names = {release_namespace()} - {""}
    if client.connection.in_cluster:
        names.add(client.connection.namespace)
    if options.webhook and options.webhook.address.namespace:
        names.add(options.webhook.address.namespace)
    return names
