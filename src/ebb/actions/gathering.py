"""Runs the plugins' `gather` steps under one deadline, and hands their facts to the pure core."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from ebb.inputs.files.config import Config
from ebb.kube.client import Client
from ebb.kube.pod_client import PodClient
from ebb.kube.pod_replies import NoAnswer
from ebb.kube.tasks import all_of
from ebb.model.cluster import Cluster
from ebb.model.markers import LOAD
from ebb.model.objects import Pod, Workload
from ebb.model.pod_endpoints import Answer, is_plain_path
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.steering.facts import NO_FACTS, Facts
from ebb.steering.framework import Gathering
from ebb.steering.plugin_guard import PluginFailed
from ebb.steering.profiles import BUILT_IN, ProfilePlugin

# Calls through the proxy get longer: each needs its own TLS connection, and no webhook is waiting.
_PROXY_SECONDS = 5
_CLOSING_SECONDS = 0.05
_NOT_ASKED = Reason(Code.PODS_NOT_ASKED, "the pods' load is not read without --ask-pods")

Observer = Callable[[Iterable[Answer], float], None]
"""Is called with each pod's answer, and with the seconds that the gathering took."""


class Gatherer:
    """Gathers the facts for choices. It calls pods only if it `asks_pods`."""

    def __init__(
        self,
        client: Client,
        config: Config,
        asks_pods: bool,
        through_proxy: bool,
        observer: Observer = lambda *_: None,
    ) -> None:
        self._client = client
        self._choosers = config.choosers
        self._connect = partial(PodClient, client, through_proxy) if asks_pods else None
        self._observer = observer
        self._seconds = config.settings.gather_seconds
        if asks_pods and through_proxy:
            self._seconds = _PROXY_SECONDS
        self.is_needed = asks_pods or config.choosers.has_installed_plugins

    @classmethod
    def for_cli(cls, client: Client, config: Config, asks_pods: bool) -> "Gatherer":
        gatherer = cls(client, config, asks_pods, through_proxy=not client.connection.in_cluster)
        # It runs even with nothing to gather, so that a drain warns of a forgotten --ask-pods.
        gatherer.is_needed = True
        return gatherer

    async def gather(
        self,
        cluster: Cluster,
        replica_set: Workload,
        pods: Sequence[Pod] | None = None,
        seconds: float | None = None,
    ) -> Facts:
        """Asks about `pods`, or else about all its pods. `seconds` can only shorten the limit."""
        workload = cluster.owner_of(replica_set) or replica_set
        entries = [
            entry
            for entry in self._choosers.gathering_plugins(cluster, replica_set)
            if entry.name not in BUILT_IN or LOAD in workload.annotations
        ]
        if not entries:
            return NO_FACTS
        started = self._client.clock.monotonic()
        candidates = cluster.active_pods(replica_set) if pods is None else pods
        steps = [_PluginRun(entry, self._connect, candidates) for entry in entries]
        tasks = [asyncio.create_task(step.run(replica_set, workload)) for step in steps]
        limit = self._seconds if seconds is None else min(seconds, self._seconds)
        try:
            # Unlike a timeout, this returns even if a plugin ignores its cancellation.
            await asyncio.wait(tasks, timeout=max(limit, 0))
            facts = Facts(
                {step.name: dict(step.facts) for step in steps if not step.has_failed},
                frozenset(step.name for step in steps if step.has_failed),
                tuple(dict.fromkeys(warning for step in steps for warning in step.warnings())),
            )
        finally:
            late = [task for task in tasks if task.cancel()]
        if late:
            await asyncio.wait(late, timeout=_CLOSING_SECONDS)
        answers = [answer for step in steps for answer in step.answers.values()]
        self._observer(answers, self._client.clock.monotonic() - started)
        return facts


class _PluginRun:
    """One plugin's `gather`."""

    def __init__(
        self, entry: ProfilePlugin, connect: Callable[[], PodClient] | None, pods: Sequence[Pod]
    ) -> None:
        self.name, self._plugin = entry.name, entry.plugin
        self._connect = connect
        self._pods = pods
        self._warnings: list[Reason] = []
        self._is_done = self.has_failed = False
        self.facts: dict[str, Any] = {}
        self.answers: dict[str, Answer] = {}

    async def run(self, replica_set: Workload, workload: Workload) -> None:
        try:
            await self._plugin.gather(
                Gathering(replica_set, workload, self._pods, self.facts, self._ask_pods)
            )
        except Exception as error:
            self.has_failed = True
            self._warnings.append(PluginFailed(self.name, error).warning)
        self._is_done = True

    def warnings(self) -> list[Reason]:
        found = list(self._warnings)
        silent = {name: why for name, why in self.answers.items() if why is not Answer.ANSWERED}
        if silent:
            causes = ", ".join(f"{count} {why}" for why, count in Counter(silent.values()).items())
            message = (
                f"{len(silent)} of {counted(len(self.answers), 'pod')} gave no usable answer "
                f"({causes}): {listed(sorted(silent), 3)}"
            )
            if self.name not in BUILT_IN:
                message = f"plugin {self.name}: {message}"
            pods = sorted(str(pod.ref) for pod in self._pods if pod.name in silent)
            found.append(Reason(Code.NO_ANSWER, message, tuple(pods)))
        elif not self._is_done and self.name not in BUILT_IN:
            message = f"plugin {self.name} ran out of time, and has only the facts gathered by then"
            found.append(Reason(Code.NO_ANSWER, message))
        return found

    async def _ask_pods(
        self,
        port: int | str,
        path: str,
        *,
        metric: str | None = None,
        parse: Callable[[bytes], Any] | None = None,
    ) -> None:
        if not is_plain_path(path):
            raise ValueError(f"{path!r} is no plain path")
        if self._connect is None:
            self._warnings.append(_NOT_ASKED)
            return

        async def ask(pod: Pod) -> None:
            try:
                self.facts[pod.key] = await client.ask(pod, port, path, metric, parse)
                self.answers[pod.name] = Answer.ANSWERED
            except NoAnswer as failure:
                self.answers[pod.name] = failure.why

        # Unready pods are not asked: they go first anyway, and are the most likely to hang.
        ready = [pod for pod in self._pods if pod.ready]
        self.answers.update((pod.name, Answer.TIMEOUT) for pod in ready)
        async with self._connect() as client:
            await all_of(map(ask, ready))
