"""Daily records, made as a controller makes them. Day 0 is a Monday."""

from ebb.model.money import PriceSource
from ebb.model.times import parse_time
from ebb.report.bounds import trim
from ebb.report.fleet import Fleet
from ebb.report.merge import merge
from ebb.report.observer import Event, Span
from ebb.report.record import DailyRecord, Latest, Prices, read_record

MONDAY, DAY = parse_time("2026-03-02T00:00:00Z"), 86400
LISTED = Prices(PriceSource.FILE, "USD", "one list")


def at(day):
    return MONDAY + day * DAY


def span(start, end, cost=10, cpus=100, prices=LISTED, short=(), kinds=()):
    """The times are in seconds, and the cost is for an hour."""
    return Span(start, end, Fleet(prices, 5, cost, 0, cost, dict(kinds)), cpus, 0, list(short))


def dry(first, last, **fields):
    """The times are in days."""
    return span(at(first), at(last), **fields), True


def on(first, last, **fields):
    return span(at(first), at(last), **fields), False


def disruption(key, when, cause, workload="Deployment/default/web"):
    return Event(str(key), when, cause, workload)


def written(record, spans=(), events=(), is_dry_run=False):
    """After one write, and as the next reader finds it."""
    merge(record, spans, events, LISTED, is_dry_run)
    now = max([*(each.end for each in spans), *(each.at for each in events)])
    for *_, fleet, cpus, _, _ in spans:
        record.head.latest = Latest(now, fleet.nodes, fleet.cost, fleet.prices, cpus)
    trim(record, now)
    return read_record(record.text(), now)


def record_of(*runs):
    record = DailyRecord()
    for each, is_dry_run in runs:
        record = written(record, [each], is_dry_run=is_dry_run)
    return record
