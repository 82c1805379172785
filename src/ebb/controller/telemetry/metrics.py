"""Prometheus metrics. docs/reference/monitoring.md lists them."""

import asyncio
from collections.abc import Iterable

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ebb import __version__
from ebb.actions.writers.deletion_costs import CostWriter
from ebb.controller.runtime.options import ControllerOptions
from ebb.controller.telemetry.daily_metrics import DailyMetrics
from ebb.kube.cache import Cache
from ebb.model.markers import NOMINATION, SURGE
from ebb.model.moves import nomination_of, surge_of
from ebb.model.ownership import workload_ref
from ebb.model.pod_endpoints import Answer
from ebb.model.whatif import WhatIf
from ebb.moves.scope import Scope
from ebb.scheduling.spread import spread_groups

_SECONDS = (0.001, 0.005, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2, 3)
_SKEW_LABELS = ("namespace", "kind", "workload", "topology_key", "when_unsatisfiable")


class Metrics(Collector):
    """Every metric that /metrics serves."""

    def __init__(
        self, cache: Cache, writer: CostWriter, scope: Scope, options: ControllerOptions
    ) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._cache, self._writer, self._scope = cache, writer, scope
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)
        self.daily = DailyMetrics(cache.clock)
        registry.register(self.daily)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"ebb_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"ebb_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str) -> Histogram:
            return Histogram(f"ebb_{name}", meaning, buckets=_SECONDS, registry=registry)

        self.hits = counter("scale_down_hits", "Scale-downs that deleted the chosen pods")
        self.misses = counter("scale_down_misses", "Scale-downs that deleted other pods")
        self.unused = counter("scale_down_unused", "Choices whose scale-down never happened")
        self.unreviewed = counter("scale_down_unreviewed", "Scale-downs with no webhook call")
        self.admissions = counter("admissions", "Admission reviews, all allowed", "result")
        self.admission_seconds = histogram("admission_seconds", "Time to answer a review")
        self.choice_seconds = histogram("choice_seconds", "Time to order one ReplicaSet's pods")
        self.standing_passes = counter("standing_passes", "Times that standing mode had work")
        self.expired_marks = counter("expired_marks", "Victims' marks removed unused")
        self.plugin_errors = counter("plugin_errors", "Times a plugin was skipped", "plugin")
        self._pod_answers = counter("pod_answers", "Pods that were to be asked", "result")
        self._gather_seconds = histogram("gather_seconds", "Time to gather one ReplicaSet's facts")
        self.second_choices = counter("second_choices", "Choices made again after others' marks")
        self.evictions = counter("evictions", "Pods evicted", "loop")
        self.loop_runs = counter("loop_runs", "Times that a loop acted", "loop", "result")
        self.nodes_emptied = counter("nodes_emptied", "Nodes that the consolidation loop emptied")
        self.nodes_ordered = counter("nodes_ordered", "Nodes that the loop ordered", "purpose")
        self.emptied_by_scale_downs = counter(
            "scale_down_emptied_nodes", "Nodes whose last pod was a scale-down's victim"
        )
        self.moves = counter("moves", "Pods that the loops moved", "how")
        self.undone_moves = counter("undone_moves", "Surge moves that were rolled back")
        self.evacuations = counter("evacuations", "Answers to others' evictions", "result")
        self.lifted_gates = counter("landings", "Gates lifted", "result")
        self.leader = gauge("leader", "1 while this replica holds the Lease")
        self.paused = gauge("paused", "1 while the pause switch stops the loops")
        self.drain_candidates = gauge(
            "spare_nodes", "Nodes that the loop weighs for a drain", "reason"
        )
        self.certificate_expiry = gauge("certificate_expiry_seconds", "In Unix time")
        self.standing_settled = gauge("standing_settled", "1 while standing costs are up to date")
        self.yielded = gauge("yielded_workloads", "Workloads left to another cost writer")
        self._skew = gauge("workload_skew", "Most minus fewest pods in a domain", *_SKEW_LABELS)
        self._max_skew = gauge("workload_max_skew", "That constraint's maxSkew", *_SKEW_LABELS)
        info = gauge("info", "How ebb runs", "version", "mode", "dry_run")
        info.labels(__version__, options.mode, str(options.dry_run).lower()).set(1)
        self._skew_version = -1

    def note_answers(self, answers: Iterable[Answer], seconds: float) -> None:
        self._gather_seconds.observe(seconds)
        for answer in answers:
            self._pod_answers.labels(answer.value).inc()

    def collect(self) -> Iterable[Metric]:
        writes = CounterMetricFamily("ebb_pod_writes", "Writes to pods", labels=["result"])
        for result in dict.fromkeys(["written", "error", *self._writer.results]):
            writes.add_metric([result], self._writer.results[result])
        cache = self._cache
        ebbing = GaugeMetricFamily(
            "ebb_ebbing_node", "1 for each ebbing node", labels=["node", "zone"]
        )
        for name in cache.cluster.ebbing.nodes.keys() & cache.cluster.nodes.keys():
            ebbing.add_metric([name, cache.cluster.nodes[name].zone or ""], 1)
        return [
            writes,
            ebbing,
            *self._moves_in_flight(),
            GaugeMetricFamily("ebb_ebbing_nodes", "The size of the set", len(ebbing.samples)),
            GaugeMetricFamily("ebb_cache_current", "1 while the watches run", cache.current),
            GaugeMetricFamily("ebb_cache_pods", "Pods in the cache", len(cache.cluster.pods)),
            CounterMetricFamily("ebb_undecodable_objects", "Objects ignored", cache.undecodable),
        ]

    def _moves_in_flight(self) -> list[Metric]:
        cluster, now = self._cache.cluster, self._cache.clock.now()
        held = GaugeMetricFamily("ebb_held_pods", "Pods that are detached or gated", labels=["by"])
        overdue = GaugeMetricFamily("ebb_overdue_pods", "Those past their deadline", labels=["by"])
        for by, key, read in (("loan", SURGE, surge_of), ("gate", NOMINATION, nomination_of)):
            marks = [read(pod) for pod in cluster.pods_by_mark[key].values() if pod.active]
            held.add_metric([by], len(marks))
            overdue.add_metric([by], sum(mark is None or mark.is_overdue(now) for mark in marks))
        return [held, overdue]

    async def exposition(self) -> bytes:
        if self._skew_version != self._cache.cluster.version:
            await self._measure_skew()
        return generate_latest(self._registry)

    async def _measure_skew(self) -> None:
        cluster = self._cache.cluster
        version = cluster.version
        worst: dict[tuple[str, ...], tuple[int, int, int]] = {}
        for ref in list(cluster.pods_by_owner):
            replica_set = cluster.workloads.get(ref)
            if not (ref.traits.honours_deletion_costs and replica_set):
                continue
            if not self._scope.steers(cluster, replica_set):
                continue
            kind, namespace, name = workload_ref(replica_set)
            shapes = {pod.shape for pod in cluster.active_pods(replica_set)}
            for spread in {group for shape in shapes for group in spread_groups(shape)}:
                skew = spread.skew(spread.counts(WhatIf(cluster)).values())
                when = "DoNotSchedule" if spread.hard else "ScheduleAnyway"
                labels = namespace, kind, name, spread.topology_key, when
                measured = skew - spread.max_skew, skew, spread.max_skew
                worst[labels] = max(measured, worst.get(labels, measured))
            # A scrape must not hold up the webhook.
            await asyncio.sleep(0)
        self._skew.clear()
        self._max_skew.clear()
        for key, (_, skew, max_skew) in worst.items():
            self._skew.labels(*key).set(skew)
            self._max_skew.labels(*key).set(max_skew)
        self._skew_version = version
