"""The daily record as metrics. They come from the record itself, so they agree with the report."""

from collections.abc import Iterable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ebb.clock import Clock
from ebb.report.causes import Cause, NodeChange
from ebb.report.record import UNNAMED, DailyRecord
from ebb.report.summary import WEEK_SECONDS, Summary, summarise

_MOST_WORKLOADS = 20


class DailyMetrics(Collector):
    """Every replica serves the whole record, as it was at that replica's last write."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.record: DailyRecord | None = None

    def collect(self) -> Iterable[Metric]:
        record = self.record or DailyRecord()
        week = summarise(record, self._clock.now(), WEEK_SECONDS)
        families = [*_totals(record.totals()), *_money(week), *_workloads(week)]
        if self.record is None:
            # A counter that rose from 0 to its stored value would look like a burst.
            for family in families:
                family.samples.clear()
        return families


def _totals(totals: dict[str, float]) -> Iterator[Metric]:
    def counter(name: str, meaning: str, key: str, label: str, values: Iterable[str]) -> Metric:
        family = CounterMetricFamily(f"ebb_{name}", meaning, labels=[label])
        for value in values:
            family.add_metric([str(value)], totals.get(f"{key}/{value}", 0))
        return family

    currencies = [key.removeprefix("cost/") for key in totals if key.startswith("cost/")]
    yield CounterMetricFamily("ebb_observed_seconds", "Time recorded", totals.get("seconds", 0))
    yield counter("node_cost", "What the nodes have cost", "cost", "currency", currencies)
    yield counter("node_changes", "Nodes added and removed", "nodes", "change", NodeChange)
    yield counter("disruptions", "Pods disrupted by anyone", "pods", "cause", Cause)
    yield counter("short_seconds", "Time that workloads were short", "short", "cause", Cause)


def _money(week: Summary) -> Iterator[Metric]:
    priced = ["currency", "source"]
    cost = GaugeMetricFamily("ebb_monthly_cost", "What the nodes cost now", labels=priced)
    requested = GaugeMetricFamily("ebb_requested_units", "Cpus, plus GiB of memory divided by 8")
    if latest := week.latest:
        pricing = latest.prices.pricing
        monthly = pricing.monthly(latest.hourly_cost)
        cost.add_metric([pricing.currency, pricing.source.value], monthly.amount)
        requested.add_metric([], latest.units)
    unit = GaugeMetricFamily("ebb_monthly_unit_cost", "For each unit", labels=["period", *priced])
    comparison = week.comparison
    for period, side in (("before", comparison.before), ("after", comparison.after)):
        if side and side.unit_cost:
            amount, pricing = side.unit_cost
            unit.add_metric([period, pricing.currency, pricing.source.value], amount)
    saved = GaugeMetricFamily("ebb_saved_ratio", "The fall in the cost for each unit")
    if comparison.saved is not None:
        saved.add_metric([], comparison.saved)
    yield from (cost, requested, unit, saved)


def _workloads(week: Summary) -> Iterator[Metric]:
    labels = ["kind", "namespace", "workload"]
    pods = GaugeMetricFamily("ebb_workload_disruptions", "In the last 7 days", labels=labels)
    short = GaugeMetricFamily("ebb_workload_short_seconds", "In the last 7 days", labels=labels)
    for workload in week.workloads[:_MOST_WORKLOADS]:
        if workload.name != UNNAMED:
            parts = workload.name.split("/", 2)
            pods.add_metric(parts, workload.total.pods)
            if workload.can_be_short:
                short.add_metric(parts, workload.total.seconds)
    yield from (pods, short)
