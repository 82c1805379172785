"""Tells users what happened to a workload, in the log and in Events."""

import logging
from collections.abc import Iterable, Sequence

from ebb.controller.telemetry.metrics import Metrics
from ebb.kube.events import Events
from ebb.model.cluster import Cluster
from ebb.model.objects import Pod, Workload
from ebb.model.ownership import workload_of
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.steering.chooser import Choice, Victim

log = logging.getLogger(__name__)

_REMEMBERED = 10_000
_MISCONFIGURED: dict[str, str] = {
    Code.PLUGIN_FAILED: "PluginFailed",
    Code.UNKNOWN_PROFILE: "UnknownProfile",
    Code.BAD_SPREAD_WEIGHTS: "BadSpreadWeights",
    Code.BAD_LOAD: "BadLoad",
    Code.PODS_NOT_ASKED: "PodsNotAsked",
}


class Reporter:
    """Writes the log lines and Events about scale-downs."""

    def __init__(self, cluster: Cluster, events: Events, metrics: Metrics) -> None:
        self._cluster = cluster
        self._events = events
        self._metrics = metrics
        self._said: dict[tuple[str, str, str], None] = {}

    def warn_once(self, workload: Workload, reason: str, message: str) -> None:
        about = self._about(workload)
        if (about.uid, reason, message) in self._said:
            return
        if len(self._said) >= _REMEMBERED:
            del self._said[next(iter(self._said))]
        self._said[about.uid, reason, message] = None
        log.warning(message, extra={"workload": str(about.ref), "reason": reason})
        self._events.emit(about, reason, message, warning=True, once=True)

    def note_problems(self, replica_set: Workload, warnings: Iterable[Reason]) -> None:
        for warning in warnings:
            if warning.code == Code.PLUGIN_FAILED:
                self._metrics.plugin_errors.labels(warning.objects[0]).inc()
            if warning.code in _MISCONFIGURED:
                self.warn_once(replica_set, _MISCONFIGURED[warning.code], warning.message)

    def would_steer(self, replica_set: Workload, replicas: int, choice: Choice) -> None:
        log.info("dry run: would steer", extra=self._fields(replica_set, replicas, choice))

    def hit(self, replica_set: Workload, replicas: int, choice: Choice) -> None:
        self._metrics.hits.inc()
        log.info("steered", extra=self._fields(replica_set, replicas, choice))
        about = self._about(replica_set)
        pods = counted(len(choice.victims), "pod")
        note = f"Scaling {replica_set.ref.name} to {replicas}, ebb chose {pods}: "
        self._events.emit(about, "Steered", note + _in_words(choice.victims))
        unmet = [reason.message for reason in choice.warnings if reason.code not in _MISCONFIGURED]
        if unmet:
            self._events.emit(about, "SteeredWithWarnings", "; ".join(unmet), warning=True)

    def missed(
        self, replica_set: Workload, replicas: int, choice: Choice, spared: list[str]
    ) -> None:
        self._metrics.misses.inc()
        log.warning(
            "missed", extra=self._fields(replica_set, replicas, choice) | {"spared": spared}
        )
        what = f"and not {listed(spared)}" if spared else "before ebb had ordered them all"
        note = (
            f"Scaling {replica_set.ref.name} to {replicas}, Kubernetes deleted other pods, {what}"
        )
        self._events.emit(self._about(replica_set), "Missed", note, warning=True)

    def undone(self, pod: Pod, why: str) -> None:
        self._metrics.undone_moves.inc()
        log.warning("rolled back a surge", extra={"pod": pod.key, "cause": why})
        note = f"ebb rolled back the surge of {pod.name}: {why}."
        self.about_pod(pod, "MoveUndone", note, warning=True)

    def about_pod(
        self, pod: Pod, reason: str, note: str, *, warning: bool = False, once: bool = False
    ) -> None:
        """The Event goes on the pod's workload, which outlasts the pod."""
        if workload := self._cluster.workloads.get(workload_of(self._cluster, pod)):
            self._events.emit(workload, reason, note, warning=warning, once=once)

    def _about(self, workload: Workload) -> Workload:
        return self._cluster.owner_of(workload) or workload

    def _fields(self, replica_set: Workload, replicas: int, choice: Choice) -> dict[str, object]:
        return {
            "workload": str(self._about(replica_set).ref),
            "replica_set": replica_set.ref.name,
            "replicas": replicas,
            "victims": [
                {"pod": pod.name, "node": pod.node_name, "reasons": [why.code for why in reasons]}
                for pod, reasons in choice.victims
            ],
            "warnings": [warning.message for warning in choice.warnings],
        }


def _in_words(victims: Sequence[Victim]) -> str:
    """Groups the victims by their main reason. Each group shows its first pod's message."""
    alike: dict[tuple[str, ...], tuple[str, list[str]]] = {}
    for pod, reasons in victims:
        # That another pod is protected is true of every victim, so the next reason chose this one.
        main = reasons[: 2 if reasons[0].code == Code.NOT_PROTECTED else 1]
        codes = tuple(reason.code for reason in main)
        words = "; ".join(reason.message for reason in main)
        alike.setdefault(codes, (words, []))[1].append(pod.name)
    return " ".join(f"{listed(names, 8)} ({words})." for words, names in alike.values())
