"""Why the consolidation loop drains a node or leaves it: in the log, in Events and as a gauge."""

import logging
from collections import Counter
from collections.abc import Mapping

from ebb.actions.disruption.result import DisruptionResult
from ebb.controller.telemetry.metrics import Metrics
from ebb.kube.cache import Cache
from ebb.kube.events import Events
from ebb.model.reasons import Code, Reason

log = logging.getLogger(__name__)

# The API server keeps an Event for this long.
_REPEAT_SECONDS = 3600


class DrainReasons:
    """Says each kind of reason for a node at most hourly, since a forecast can waver."""

    def __init__(self, cache: Cache, events: Events, metrics: Metrics) -> None:
        self._cluster, self._clock = cache.cluster, cache.clock
        self._events = events
        self._metrics = metrics
        self._said: dict[tuple[str, str], float] = {}

    def report(self, reasons: Mapping[str, Reason]) -> None:
        now, gauge = self._clock.monotonic(), self._metrics.drain_candidates
        gauge.clear()
        for code, count in Counter(reason.code for reason in reasons.values()).items():
            gauge.labels(code).set(count)
        self._said = {key: at for key, at in self._said.items() if now - at < _REPEAT_SECONDS}
        for name, reason in reasons.items():
            node = self._cluster.nodes.get(name)
            if node is None or (name, reason.code) in self._said:
                continue
            self._said[name, reason.code] = now
            about = {"node": name, "reason": reason.code, "why": reason.message}
            if reason.code == Code.DRAIN_PAYS:
                log.info("a drain would pay", extra=about)
            else:
                log.info("leaving a spare node", extra=about)
                self._events.emit(node, "NotDrained", f"ebb leaves this node: {reason.message}.")

    def report_drain(self, reasons: Mapping[str, Reason], result: DisruptionResult) -> None:
        self._metrics.nodes_emptied.inc(len(result.emptied))
        for name, reason in reasons.items():
            if (node := self._cluster.nodes.get(name)) is None:
                continue
            if name in result.emptied:
                note = f"ebb drained this node for the autoscaler: {reason.message}."
                self._events.emit(node, "Emptied", note)
            elif why := next(iter(result.given_up.get(name, ())), result.stopped):
                self._events.emit(node, "DrainStopped", why.message, warning=True)
