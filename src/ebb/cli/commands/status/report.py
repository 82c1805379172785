"""What `ebb status` prints."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ebb.cli.output.columns import at_most
from ebb.cli.output.console import emit, reasons_data
from ebb.controller.telemetry.record import Count, Record
from ebb.model.orders import Order, Purpose
from ebb.model.printable import printable
from ebb.model.reasons import counted, listed
from ebb.model.times import format_time
from ebb.status.diagnosis import Diagnosis, EbbingNode, MoveInFlight, Reach
from ebb.status.replicas import Replica

_WIDTH, _LABEL = 100, 11
_MOST_ROWS, _MOST_HOLDS = 5, 2
_SHOWN = [count for count in Count if count is not Count.UNREVIEWED]
_VERDICTS = {
    True: "ebb is steering.",
    False: "ebb is installed, and is not steering:",
    None: "ebb is installed. Nothing is known to be wrong, but nothing shows that it steers.",
}
_REACHED = {True: "reached", False: "not reached", None: "not known"}


def print_status(form: str, status: Diagnosis, now: float) -> None:
    emit(form, _data(status), status.warnings, lambda: _for_people(status, now))


def _data(status: Diagnosis) -> dict[str, Any]:
    setup, reach, done = status.setup, status.reach, status.done
    return {
        "installed": status.is_installed,
        "steering": status.is_steering,
        "problems": reasons_data(status.problems),
        "version": setup and setup.version,
        "mode": setup and setup.mode,
        "flags": None if setup is None or setup.flags is None else list(setup.flags),
        "stateNamespace": status.namespace,
        "replicas": [
            {"name": name, "ready": ready, "leader": leader, "node": node, "restarts": restarts}
            for name, ready, leader, node, restarts in status.replicas
        ],
        "webhook": reach and {"reached": reach.is_reached, "message": reach.how},
        "optedIn": [str(ref) for ref in status.opted_in],
        "movable": None if status.movable is None else [str(ref) for ref in status.movable],
        "statefulNotMoved": [str(ref) for ref in status.stateful],
        "ebbing": [
            {
                "node": node.name,
                "since": _time(node.since),
                "pods": node.pods,
                "holds": reasons_data(node.holds),
                "loop": node.loop,
            }
            for node in status.ebbing
        ],
        "drained": status.drained,
        "moves": [
            {"pod": pod, "state": state, "node": node, "to": to, "until": until, "overdue": overdue}
            for pod, state, node, to, until, overdue in status.moves
        ],
        "orders": [
            {"type": each.node_type, "zone": each.zone, "purpose": each.purpose.value}
            for each in status.orders
        ],
        "done": done
        and {
            "source": "record",
            "since": _time(done.since),
            "steered": _steered(done),
            **{count.value: done.counts.get(count) for count in _SHOWN},
        },
    }


def _for_people(status: Diagnosis, now: float) -> Iterator[str]:
    if not (setup := status.setup):
        yield "ebb is not installed in this cluster."
        return
    yield _VERDICTS[status.is_steering]
    for problem in status.problems:
        yield _wrapped(problem.message + ".", "  - ", "    ")
    yield ""
    facts = setup.version, setup.mode and f"{setup.mode} mode", " ".join(setup.flags or ())
    sections = {
        "Runs as": [", ".join(filter(None, facts)) or "not known"],
        "Replicas": at_most([*map(_replica, status.replicas)], _MOST_ROWS) or ["none"],
        "Webhook": [_webhook(status.reach)],
        "Opted in": [_opted_in(status)],
        "May move": list(_movable(status)),
        "Done": list(_done(status.done, status.earlier_evictions, now)),
        "Moves": at_most([*map(_move, status.moves)], _MOST_ROWS) or ["none in flight"],
        "Ordered": [*map(_order, status.orders)],
        "Drained": [f"{listed(status.drained)}: empty, and waiting for the node autoscaler"]
        if status.drained
        else [],
        "Ebbing": list(_ebbing(status.ebbing, now, setup.has("--dry-run"))),
    }
    for label, lines in sections.items():
        for index, line in enumerate(lines):
            inset = " " * (len(line) - len(line.lstrip()))
            first = ("" if index else label).ljust(_LABEL) + inset
            yield _wrapped(line.lstrip(), first, " " * (len(first) + 2))


def _wrapped(text: str, first: str, later: str) -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _replica(replica: Replica) -> str:
    facts = [
        "ready" if replica.is_ready else "not ready",
        "leader" if replica.is_leader else "",
        f"on {replica.node}" if replica.node else "",
        counted(replica.restarts, "restart") if replica.restarts else "",
    ]
    return f"{replica.name}: {', '.join(filter(None, facts))}"


def _webhook(reach: Reach | None) -> str:
    return f"{_REACHED[reach.is_reached]}: {reach.how}" if reach else "none"


def _opted_in(status: Diagnosis) -> str:
    share = f"{len(status.opted_in)} of {counted(status.workloads, 'workload')}"
    if status.setup and status.setup.flags is None and len(status.opted_in) < status.workloads:
        share += " (more if ebb runs with --all-workloads)"
    namespaces = Counter(ref.namespace for ref in status.opted_in).most_common()
    if not namespaces:
        return share
    if len(status.opted_in) <= _MOST_ROWS:
        return f"{share}: {', '.join(f'{ref.namespace}/{ref.name}' for ref in status.opted_in)}"
    return f"{share}, in {listed([f'{name} ({count})' for name, count in namespaces])}"


def _movable(status: Diagnosis) -> Iterator[str]:
    if status.movable is None:
        return
    kinds = Counter(ref.kind for ref in status.movable).most_common()
    yield ", ".join(counted(count, kind) for kind, count in kinds) or "no workload"
    if status.stateful:
        names = listed([str(ref) for ref in status.stateful], 3)
        yield f"not {names}: stateful, with no disruption budget and no opt-in of its own"


def _steered(done: Record) -> int:
    return sum(done.counts.get(count, 0) for count in (Count.HITS, Count.MISSES))


def _done(done: Record | None, earlier_evictions: int, now: float) -> Iterator[str]:
    if done is None:
        yield "not known: this ebb keeps no counts"
        return
    counts, since = Counter(done.counts), done.since
    yield f"since {_time(since)} ({_age(since, now)} ago)"
    misses = f"{counts[Count.MISSES]} miss{'' if counts[Count.MISSES] == 1 else 'es'}"
    hits = counted(counts[Count.HITS], "hit")
    yield f"{counted(_steered(done), 'scale-down')} steered: {hits}, {misses}"
    if failed := counts[Count.FAILED_REVIEWS]:
        yield f"{counted(failed, 'review')} failed, or ran out of time"
    if Count.NODES_EMPTIED in counts:
        yield f"{counted(counts[Count.NODES_EMPTIED], 'node')} emptied by scale-downs"
    if counts[Count.NODES_DRAINED] or counts[Count.EVICTIONS]:
        nodes, pods = counted(counts[Count.NODES_DRAINED], "node"), counts[Count.EVICTIONS]
        yield f"{nodes} drained and {counted(pods, 'pod')} evicted by the loops"
    if earlier_evictions:
        yield f"  {earlier_evictions} of those pods before the record of `--since` began"


def _order(order: Order) -> str:
    why = "for a rise" if order.purpose is Purpose.RISE else "to replace other nodes"
    return f"{order.node_type}{f' in {order.zone}' if order.zone else ''}, {why}"


def _move(move: MoveInFlight) -> str:
    facts = [
        move.state,
        f"on {move.node}" if move.node else "",
        f"to land on {move.to}" if move.to else "",
        f"{'overdue since' if move.is_overdue else 'until'} {move.until}" if move.until else "",
    ]
    return f"{move.pod}: {', '.join(filter(None, facts))}"


def _ebbing(nodes: list[EbbingNode], now: float, is_dry_run: bool) -> Iterator[str]:
    if is_dry_run and not nodes:
        yield "no node. A dry run only logs those that it would choose"
    elif not nodes:
        yield "no node. `ebb plan` says why each stays"
    for node in nodes[:_MOST_ROWS]:
        age = f", for {_age(node.since, now)}" if node.since else ""
        yield f"{node.name}: {counted(node.pods, 'pod')}{age}"
        holds = at_most([hold.message for hold in node.holds], _MOST_HOLDS)
        yield from (f"  {line}" for line in [*holds, node.loop] if line)
    if rest := nodes[_MOST_ROWS:]:
        empty = sum(not node.pods for node in rest)
        yield f"and {len(rest)} more, {empty} of them empty. -o json lists all"


def _time(seconds: float | None) -> str | None:
    return format_time(seconds) if seconds else None


def _age(since: float, now: float) -> str:
    seconds = max(now - since, 0)
    units = (("d", 86400), ("h", 3600), ("m", 60))
    unit, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))
    return f"{seconds // size:.0f}{unit}"
