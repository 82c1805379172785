"""What both modes work with."""

from dataclasses import dataclass, field
from typing import Self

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


@dataclass(frozen=True)
class ControllerContext:
    """The client, cache and telemetry that the webhook and the reconcilers share."""

    client: Client
    options: ControllerOptions
    cache: Cache
    scope: Scope
    writer: CostWriter
    events: Events
    metrics: Metrics
    reporter: Reporter
    scale_downs: ScaleDownTracker
    conflicts: CostConflicts
    gatherer: Gatherer
    identity: str = field(default_factory=new_identity)

    @property
    def clock(self) -> Clock:
        return self.client.clock

    def steers(self, workload: Workload) -> bool:
        return self.scope.steers(self.cache.cluster, workload)

    @classmethod
    def assemble(cls, client: Client, options: ControllerOptions) -> Self:
        left_out = {release_namespace()} - {""}
        if client.connection.in_cluster:
            left_out.add(client.connection.namespace)
        if options.webhook and options.webhook.address.namespace:
            left_out.add(options.webhook.address.namespace)
        settings = options.config.settings
        all_annotations = options.config.all_annotations
        if options.reads_everything:
            cache = Cache(client, BUILT_IN, OPTIONAL, all_annotations=all_annotations)
            cache.cluster.is_whole = True
        else:
            cache = Cache(client, NEEDED_TO_STEER, HELPS_TO_STEER, all_annotations=all_annotations)
        scope = Scope.of_controller(options.all_workloads, left_out)
        writer = CostWriter(client, settings)
        events = Events(client, enabled=not options.dry_run)
        metrics = Metrics(cache, writer, scope, options)
        reporter = Reporter(cache.cluster, events, metrics)
        scale_downs = ScaleDownTracker(cache, reporter, metrics, settings.mark_seconds)
        conflicts = CostConflicts(cache, reporter, metrics)
        gatherer = Gatherer(
            client,
            options.config,
            options.asks_pods,
            through_proxy=False,
            observer=metrics.note_answers,
        )
        return cls(
            client,
            options,
            cache,
            scope,
            writer,
            events,
            metrics,
            reporter,
            scale_downs,
            conflicts,
            gatherer,
        )
