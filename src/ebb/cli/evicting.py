"""What the commands that evict have in common: asking first, the Lease, and the exit status."""

import asyncio
import dataclasses
import logging
import os
import sys
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from msgspec.structs import replace

from ebb.actions.disruption.busy_pods import BusyPods
from ebb.actions.disruption.executor import (
    Executor,
    Hooks,
    Method,
    cannot_surge_warning,
    view_to_act_on,
)
from ebb.actions.disruption.recovery import acquire_lease, clear_up
from ebb.actions.disruption.result import DisruptionResult
from ebb.actions.gathering import Gatherer
from ebb.actions.reported_prices import read_prices
from ebb.actions.writers import registration
from ebb.actions.writers.placeholders import Placeholders
from ebb.cli.options.flags import EvictFlags
from ebb.cli.output.console import say
from ebb.cli.output.disruption import goes_down
from ebb.cli.read_cluster import warn_of_detached_pods
from ebb.errors import ClusterError, EbbError, InputError, LeftUndone
from ebb.inputs.decoding.resources import (
    BUILT_IN,
    EVICTION,
    MUTATING_WEBHOOKS,
    NODE,
    OPTIONAL,
    POD,
    Resource,
)
from ebb.inputs.files.config import Config
from ebb.kube import watch
from ebb.kube.cache import Cache
from ebb.kube.client import Client
from ebb.kube.kubeconfig import Connection
from ebb.kube.lease import DRAIN_LEASE, Lease
from ebb.kube.state_namespace import connected
from ebb.kube.tasks import all_of, in_background
from ebb.kube.worker_threads import in_worker
from ebb.model.ownership import workload_of
from ebb.model.printable import printable
from ebb.model.reasons import Reason, listed
from ebb.model.times import parse_duration
from ebb.moves.commands import Move
from ebb.moves.run_state import RunState
from ebb.moves.view import ClusterView

_NO_TAINTS = "removed its taints from all unfinished nodes"


def check_usage(command: str, files: list[str] | None, evict: EvictFlags) -> None:
    if files:
        other = "plan" if command == "consolidate" else "check"
        raise InputError(f"ebb {command} acts on a live cluster. For files, use ebb {other} -f.")
    if not (evict.yes or evict.dry_run) and not (sys.stdin and sys.stdin.isatty()):
        raise InputError("there is no terminal to ask on. Pass --yes to evict, or --dry-run.")


def config_of(evict: EvictFlags, taint_for: str | None = None) -> Config:
    """With the settings of `evictions` that the flags override."""
    config = evict.load()
    evictions = config.settings.evictions
    for name, flag, text in (
        ("timeout_seconds", "--timeout", evict.timeout),
        ("pending_seconds", "--pending-timeout", evict.pending_timeout),
        ("taint_seconds", "--taint-for", taint_for),
    ):
        if text is not None:
            seconds = parse_duration(text) or parse_duration(f"{text}s")
            if not seconds or not 1 <= seconds <= 86400:
                raise InputError(
                    f"{flag} takes a time such as 90s, 5m or 2h, from 1s to 24h, not {text!r}"
                )
            evictions = replace(evictions, **{name: seconds})
    return config._replace(settings=replace(config.settings, evictions=evictions))


class LiveRun:
    """A command that has read the cluster. Unless it is a dry run, it holds the Lease."""

    def __init__(self, client: Client, cache: Cache, config: Config, asks_pods: bool) -> None:
        self._client = client
        self._cache = cache
        self._config = config
        self.cluster = cache.cluster
        self.busy = BusyPods(Gatherer.for_cli(client, config, asks_pods), cache, config, say)
        self.warnings: list[Reason] = []

    @property
    def now(self) -> float:
        return self._client.clock.now()

    async def read_prices(self) -> None:
        if not self._config.node_types:
            await read_prices(self._client, self.cluster, through_proxy=True)

    async def placeholders(self) -> Placeholders | None:
        """None if this user may not order nodes."""
        return await Placeholders.if_allowed(self._client, self._cache)

    async def view(self, run: RunState) -> ClusterView:
        """A frozen copy to plan on, with the kinds of move that this user's rights allow."""
        client = self._client
        if not await self._may(("get", "patch"), POD, run.scope.namespace or ""):
            self.warnings.append(cannot_surge_warning("ebb is not allowed to get and patch pods"))
            run = dataclasses.replace(run, may_surge=False)
        elif await self._may(("get", "update"), MUTATING_WEBHOOKS):
            has_webhook = await registration.find(client, MUTATING_WEBHOOKS) is not None
            run = dataclasses.replace(run, nominates=has_webhook)
        view = self._config.view(self.cluster.frozen(), client.clock.now(), run)
        return view_to_act_on(view)

    def executor(self, view: ClusterView, shown: Iterable[Move], **options: Any) -> Executor:
        """It may take down only the workloads for which the plan that was `shown` says so."""
        going_down = {workload_of(view.cluster, move.pod) for move in shown if goes_down(move)}
        run = dataclasses.replace(view.run, allows_downtime=False, agreed_downtime=going_down)
        return Executor(
            self._client, self._cache, self._config, Hooks(say), run, busy=self.busy, **options
        )

    async def _may(self, verbs: Iterable[str], resource: Resource, namespace: str = "") -> bool:
        return all(
            await all_of(self._client.is_allowed(verb, resource, namespace) for verb in verbs)
        )


@asynccontextmanager
async def live_run(
    connection: Connection,
    config: Config,
    evict: EvictFlags,
    also_needs: Sequence[tuple[str, Resource]] = (),
    queues: bool = False,
) -> AsyncIterator[LiveRun]:
    # A run says once that it is waiting for the API server, and not once for each kind.
    logging.getLogger(watch.__name__).setLevel(logging.ERROR)
    async with connected(connection) as client, AsyncExitStack() as stack:
        cache = Cache(client, BUILT_IN, OPTIONAL, all_annotations=config.all_annotations)
        await cache.sync()
        if cache.unreadable:
            ref = next(iter(cache.unreadable))
            raise ClusterError(f"{ref} cannot be read, so no answer would be safe")
        cache.cluster.is_whole = True
        if not evict.dry_run:
            watching = [("watch", resource) for resource in BUILT_IN]
            acting = [("create", EVICTION), ("get", NODE), ("patch", NODE), *also_needs]
            await client.require([*watching, *acting])
            await stack.enter_async_context(in_background(cache.follow()))
            lease = Lease(client, DRAIN_LEASE, config.settings.lease_seconds)
            await acquire_lease(lease, say, queues)
            await stack.enter_async_context(lease.held(outlasts_outages=True))
            await clear_up(client, cache, config.schedulers, say)
        warn_of_detached_pods(cache.cluster)
        yield LiveRun(client, cache, config, evict.ask_pods)


async def confirm(question: str) -> None:
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    # This avoids sys.stdin: a thread that is still reading it would hold its lock at exit.
    answer = await in_worker(lambda: os.read(0, 1024))
    if answer.strip().lower() not in (b"y", b"yes"):
        raise LeftUndone("not confirmed, so nothing was changed")


async def carry_out(executor: Executor, method: Method, left: str = _NO_TAINTS) -> None:
    """If it is interrupted or fails, the error says what was left undone."""
    result = executor.result
    try:
        await executor.run(method)
    except asyncio.CancelledError:
        raise_if_undone(result, left)
        raise
    except EbbError as error:
        if left_behind := _left_behind(result):
            raise ClusterError(f"{error}. {left_behind}") from error
        raise


def raise_if_undone(result: DisruptionResult, left: str = _NO_TAINTS) -> None:
    if left_behind := _left_behind(result):
        cause = f"stopped: {result.stopped.message}. " if result.stopped else ""
        raise LeftUndone(cause + left_behind)
    if result.stopped:
        raise LeftUndone(f"stopped, and {left}: {result.stopped.message}")
    if result.given_up:
        raise LeftUndone(f"{listed(sorted(result.given_up))} could not be emptied after all")


def _left_behind(result: DisruptionResult) -> str:
    states = {"detached": result.still_detached, "tainted": result.still_tainted}
    said = [f"{listed(names)} may still be {state}." for state, names in states.items() if names]
    fix = "A running controller undoes that, and so does the next run or ebb cleanup."
    return " ".join([*said, fix]) if said else ""
