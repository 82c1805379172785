"""The figures of a run, from its recorded events alone."""

from collections import Counter, defaultdict
from typing import NamedTuple

from benchmarks.live.autoscalers.recording import NodeState, PodState


class Figures(NamedTuple):
    """Between two moments."""

    last_price: float
    """Of the nodes that are there at the end, for an hour."""
    mean_price: float
    moves: int
    evicted_first: int
    took_down: int
    """The moves that left a workload with no Ready pod."""
    pending_pod_seconds: float
    zone_empty_seconds: float
    """Summed over the workloads that ask for a spread, and have a pod for each zone."""


def figures(result, start, end):
    replay = _Replay(result)
    counts, last = Counter(), start
    for at, kind, name, state in result["events"]:
        if at > end:
            break
        if at > last:
            counts.update({key: value * (at - last) for key, value in replay.levels().items()})
            last = at
        happened = list(replay.apply(kind, name, state))
        if at >= start:
            counts.update(happened)
    counts.update({key: value * (end - last) for key, value in replay.levels().items()})
    return Figures(
        replay.levels()["price"],
        counts["price"] / (end - start),
        counts["moved"],
        counts["evicted first"],
        counts["took down"],
        counts["pending"],
        counts["zone empty"],
    )


class _Replay:
    def __init__(self, result):
        self._prices, self._spread = result["prices"], set(result["spread"])
        self._zones = {
            state[0] for _, kind, _, state in result["events"] if kind == "node" and state
        }
        self._pods, self._nodes, self._moved = {}, {}, set()

    def levels(self):
        zones = defaultdict(list)
        for pod in self._pods.values():
            if pod.workload in self._spread and pod.node in self._nodes:
                zones[pod.workload].append(self._nodes[pod.node].zone)
        count = len(self._zones)
        return {
            "price": sum(self._prices[node.instance_type] for node in self._nodes.values()),
            "pending": sum(not pod.node for pod in self._pods.values()),
            "zone empty": sum(len(set(of)) < count <= len(of) for of in zones.values()),
        }

    def apply(self, kind, name, state):
        """What the event adds to the counts."""
        if kind == "pod":
            yield from self._pod_changed(name, PodState(*state))
        elif state:
            self._nodes[name] = NodeState(*state)
        else:
            self._nodes.pop(name, None)

    def _pod_changed(self, name, pod):
        if pod.is_active:
            self._pods[name] = pod
        elif self._pods.pop(name, None) and pod.is_moved:
            peers = (other for other in self._pods.values() if other.workload == pod.workload)
            if not any(other.is_ready and not other.is_moved for other in peers):
                yield "took down"
        if pod.is_moved and name not in self._moved:
            self._moved.add(name)
            yield "moved"
            if not pod.is_replaced_first:
                yield "evicted first"
