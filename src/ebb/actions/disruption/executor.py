"""Runs the commands that a method proposes. Nothing else in ebb decides to move a pod."""

import asyncio
import dataclasses
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import aclosing
from functools import partial
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from ebb.actions.disruption.busy_pods import BusyPods
from ebb.actions.disruption.mover import Mover
from ebb.actions.disruption.replacements import Eviction, Replacements
from ebb.actions.disruption.result import DisruptionResult, Stopped
from ebb.actions.disruption.surges import RunSurges
from ebb.actions.disruption.taints import RunTaints
from ebb.actions.disruption.waiting import API_SERVER, TICK_SECONDS, WATCH_SECONDS, Waiter
from ebb.actions.disruption.waiting_nodes import WaitingNodes
from ebb.actions.writers.evictions import EvictionMarks, evict
from ebb.errors import ClusterError, EbbError
from ebb.inputs.decoding.resources import NODE, POD
from ebb.inputs.files.config import Config
from ebb.kube.cache import Cache
from ebb.kube.client import ApiError, Client, is_outage, on_outage
from ebb.kube.tasks import all_of, in_background
from ebb.model.markers import DRAINING_TAINT, KEEP_OFF_TAINT
from ebb.model.moves import MoveKind
from ebb.model.node_removal import is_empty, was_emptied
from ebb.model.objects import Pod
from ebb.model.orders import placeholders
from ebb.model.ownership import workload_of
from ebb.model.reasons import Code, Reason
from ebb.model.refs import Ref
from ebb.moves.commands import Command, Move
from ebb.moves.leftover_taints import overdue_taints, without_taints
from ebb.moves.run_state import RunState
from ebb.moves.surge.steps import Action, Asker, Situation
from ebb.moves.view import ClusterView

STATUS_SECONDS = 0.5
"""For a PDB's status to follow the replacements that have turned Ready."""
_DECIDING_SECONDS = 30
_PAUSE_SECONDS = 1
# An admission webhook refuses with 400 or 403, and an admission policy with 422.
_REFUSALS = (400, 403, 422)


class Method(Protocol):
    """A reason to disrupt: it decides what moves, and the executor moves it."""

    def commands(self, executor: "Executor") -> AsyncGenerator[Command, None]:
        """Each is decided on what the last one left. One that was refused may come again."""

    def is_still_wanted(self, executor: "Executor", move: Move) -> bool:
        """The last look at the live cluster, since a decision takes its time."""

    async def completed(self, executor: "Executor", evictions: list[Eviction]) -> None:
        """The last command has run, and its replacements have nodes."""


def cannot_surge_warning(cause: str, workload: Ref | None = None) -> Reason:
    whose = f" in {workload}" if workload else ""
    message = (
        f"no replacement can start first{whose} ({cause}). Pods are evicted first where their "
        "rollout allows that, and the others stay"
    )
    return Reason(Code.CANNOT_LEND, message, (str(workload),) if workload else ())


async def _nothing(_: Pod) -> None:
    """For callers that keep no record."""


class Hooks(NamedTuple):
    """How the caller of a run hears of it, and stops it."""

    say: Callable[[str], None]
    evicting: Callable[[Pod], Awaitable[None]] = _nothing
    why_stop: Callable[[], Reason | None] = lambda: None


def view_to_act_on(view: ClusterView) -> ClusterView:
    """Takes the taints that are about to lapse off the view's cluster, which must be a copy.

    The controller may lift an emptied node's taint before a replacement has found its node.
    """
    cluster = view.cluster
    soon = view.now + view.settings.evictions.pending_seconds + _DECIDING_SECONDS
    for node in [node for node in cluster.nodes.values() if was_emptied(cluster, node)]:
        if DRAINING_TAINT in overdue_taints(node, soon):
            cluster.put(without_taints(node, DRAINING_TAINT))
    return view


@dataclasses.dataclass
class Executor:
    """One run. The caller holds the drain Lease, and keeps the cache following."""

    client: Client
    _cache: Cache
    _config: Config
    _hooks: Hooks
    _run: RunState
    deletes_nodes: bool = False
    grace_seconds: int | None = None
    busy: BusyPods | None = None
    is_loop: bool = False

    def __post_init__(self) -> None:
        client, cache, hooks = self.client, self._cache, self._hooks
        self.clock = client.clock
        self.cluster = cache.cluster
        self.settings = self._config.settings.evictions
        self.say = hooks.say
        self.result = DisruptionResult()
        self.waiter = Waiter(cache, self.settings.timeout_seconds, hooks.say, hooks.why_stop)
        self.taints = RunTaints(client, cache, self._config.settings, self.waiter)
        self._marks = EvictionMarks(client, self.is_loop)
        self._retry_at = 0.0
        self._pod_retry_at: dict[str, float] = {}
        self._failing_since: dict[str, float] = {}
        self._replacements = Replacements(cache.cluster)
        self._owner_uids = {workload.uid for workload in cache.cluster.workloads.values()}
        self._mover = mover = Mover(client, cache, self.grace_seconds)
        self.surges = RunSurges(client, cache, mover, self._replacements, self.result, hooks.say)
        self.waiting_nodes = WaitingNodes(
            cache, self.taints, self._replacements, self._config.schedulers, hooks.say
        )

    async def run(self, method: Method) -> None:
        """However it ends, it leaves no pod detached, and removes the taints that are not kept."""
        patience = on_outage.set(self.waiter.note_outage)
        try:
            async with (
                in_background(self.surges.follow(self._evict), self.waiting_nodes.follow()),
                aclosing(method.commands(self)) as commands,
            ):
                async for command in commands:
                    if (evictions := await self._execute(method, command)) is not None:
                        await method.completed(self, evictions)
        except Stopped as stop:
            self.result.stopped = stop.reason
        except EbbError as error:
            self.result.stopped = Reason(Code.CLUSTER_ERROR, str(error))
            raise
        except asyncio.CancelledError:
            self.result.stopped = Reason(Code.INTERRUPTED, "it was interrupted")
            raise
        finally:
            # Each of these writes has a time limit of its own.
            on_outage.set(lambda *_: None)
            self._replacements.unfinished()
            untainting = self.taints.undo(self.result.still_tainted)
            await all_of([self.surges.end(), untainting, self._marks.remove(self._mover.live)])
            on_outage.reset(patience)

    @property
    def state(self) -> RunState:
        """What the run may still do, for its method to plan with."""
        has_surges, failed = bool(self.surges.pods()), dict(self.surges.failed)
        return dataclasses.replace(self._run, has_surges=has_surges, failed=failed)

    @property
    def in_flight(self) -> int:
        return len(self._replacements.unfinished())

    def unfinished(self) -> list[Eviction]:
        return self._replacements.unfinished()

    def may_start(self) -> Callable[[Move], bool]:
        """Whether a move's workload allows it just now. Ask before the next `await`."""
        rules = self.live_view().checks.moves
        return lambda move: move.how in rules.options(move.pod).allowed()

    def is_held_up(self) -> Callable[[Move], bool]:
        """Whether to take a move last, since it must wait or its eviction has been refused."""
        may_start = self.may_start()
        return lambda move: move.pod.uid in self._pod_retry_at or not may_start(move)

    def live_view(self) -> ClusterView:
        """For a last look. It must not outlast an `await`."""
        return self._config.view(self.cluster, self.clock.now(), self._run)

    def view(self, nodes: Collection[str] = (), busy: Mapping[str, int] = {}) -> ClusterView:
        """A frozen copy to plan on, without this run's taints and the pods that it is moving.

        Nor has it the terminating pods of the `nodes`.
        """
        cluster, now = self.cluster.frozen(), self.clock.now()
        self.taints.hide_in(cluster)
        # A placeholder that only holds a node goes once the first pod is there.
        holders = [pod for pod in placeholders(cluster) if not pod.requests.get("cpu")]
        for pod in (*self.terminating(nodes), *self.surges.pods(), *holders):
            cluster.remove(pod.ref)
        run = dataclasses.replace(self.state, busy=busy)
        return view_to_act_on(self._config.view(cluster, now, run))

    async def busy_on(self, nodes: Iterable[str]) -> Mapping[str, int]:
        return await self.busy.on(nodes) if self.busy else {}

    def terminating(self, nodes: Collection[str] = ()) -> list[Pod]:
        """The terminating pods that this run has evicted, or that are on these nodes."""
        cluster = self.cluster
        pods = [pod for name in nodes for pod in cluster.pods_by_node[name].values()]
        pods += filter(None, (cluster.pods.get(done.pod.key) for done in self.result.evictions))
        return list({pod.key: pod for pod in pods if pod.terminating}.values())

    async def until_terminated(self, nodes: Collection[str] = ()) -> None:
        await self.waiter.until("the old pods to terminate", lambda: not self.terminating(nodes))

    async def until_collected(self, nodes: Collection[str]) -> None:
        """A pod outlives its deleted owner for a while, and would pass for one that has none."""
        cluster, known = self.cluster, self._owner_uids

        def are_gone() -> bool:
            pods = (pod for name in nodes for pod in cluster.pods_by_node[name].values())
            owned = (pod for pod in pods if pod.active and pod.owner and pod.owner.uid in known)
            return all(map(cluster.owner_of, owned))

        await self.waiter.until("the pods of a deleted workload to go", are_gone)

    async def until_ready(
        self, leaving: int = 0, meanwhile: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """Until at most so many replacements are not Ready. `meanwhile` runs every few seconds."""
        unfinished = self._replacements.unfinished

        def has_news(move: Eviction) -> bool:
            return len(unfinished()) <= leaving or move.is_done

        while len(waiting := unfinished()) > leaving:
            what = f"the replacement for {waiting[0].pod.key} to be Ready"
            await self.waiter.until(what, partial(has_news, waiting[0]), meanwhile)

    async def keep_off(self, names: Collection[str]) -> None:
        await self.taints.set(KEEP_OFF_TAINT, names)

    async def read_again(self, node: str) -> None:
        """A pod that was bound just before the node was closed may not be in the cache yet."""
        listed = await self.client.get(f"{POD.path()}?fieldSelector=spec.nodeName%3D{node}")
        keys = [
            f"{metadata['namespace']}/{metadata['name']}"
            for metadata in (item["metadata"] for item in listed["items"])
            if "deletionTimestamp" not in metadata
        ]
        pods = self.cluster.pods
        await self._cache.within(WATCH_SECONDS, lambda: all(key in pods for key in keys))

    async def delete_node(self, name: str) -> None:
        node = self.cluster.nodes.get(name)
        if node and not is_empty(self.cluster, node):
            raise Stopped(Code.POD_ARRIVED, f"a pod has arrived on {name}, so it is not deleted")
        if node and await self.client.delete(NODE.path(name=name), uid=node.uid):
            self.result.deleted.append(name)
            self.say(f"Deleted the Node {name}")

    def has_place(self, move: Move) -> bool:
        """The usual last look: the pod may be evicted, and some node accepts its replacement."""
        view, pod = self.live_view(), move.pod
        if not view.checks.may_start(pod, move.how):
            return False
        gone = self.terminating([pod.node_name])
        if move.how is MoveKind.EVICT_FIRST:
            gone.append(pod)
        return not move.to or view.has_place(pod, gone)

    async def _execute(self, method: Method, command: Command) -> list[Eviction] | None:
        """None if it may not be done just now, or was undone."""
        if command.deletes:
            await self.keep_off(command.keep_off)
            evictions = await self._empty_and_delete(command.deletes, command.moves)
        elif started := await self._start(method, command):
            evictions = [started]
        else:
            await self.keep_off(())
            await self._pause()
            return None
        if all(move.to for move in command.moves) or command.deletes:
            await self._until_placed(evictions)
        await self.surges.stop_expecting()
        return None if any(eviction.is_undone for eviction in evictions) else evictions

    async def _start(self, method: Method, command: Command) -> Eviction | None:
        [move] = command.moves
        for obstacle in self.live_view().checks.moves.options(move.pod).against[move.how]:
            self.waiter.note_refusal(f"{move.pod.key}, which {obstacle.said.partition('. ')[0]}")
            return None
        # Before the last look, which no write may make stale.
        if move.how is MoveKind.EVICT_FIRST:
            await self._marks.add(move.pod)
        await self.keep_off(command.keep_off)
        live = self._mover.live(move.pod)
        if not live or not method.is_still_wanted(self, move._replace(pod=live)):
            return None
        if move.how is MoveKind.EVICT_FIRST:
            return await self._evict_first(move)
        return await self._replace_first(move._replace(pod=live))

    async def _replace_first(self, move: Move) -> Eviction | None:
        situation = Situation(Asker.RUN, run_seconds=self.waiter.seconds_left, run=self._run)
        step = self._mover.decide(move.pod, situation)
        if step.action is not Action.START:
            if step.why:
                self.waiter.note_refusal(f"{move.pod.key}, which {step.why}")
            return None
        assert step.surge is not None
        step = step._replace(surge=replace(step.surge, is_loop=self.is_loop))
        await self._hooks.evicting(move.pod)
        try:
            return await self.surges.start(move, step, self._run.nominates)
        except ApiError as error:
            if error.status not in _REFUSALS or error.is_namespace_terminating:
                raise
            workload = workload_of(self.cluster, move.pod)
            surge_refused = {*self._run.surge_refused, workload}
            self._run = dataclasses.replace(self._run, surge_refused=surge_refused)
            warning = cannot_surge_warning(str(error), workload)
            self.result.warnings.append(warning)
            self.say(f"warning: {warning.message}")
            return None

    async def _pause(self) -> None:
        """After a refusal: until a move has ended, or for a moment."""
        unfinished = self._replacements.unfinished
        if count := len(unfinished()):
            await self._cache.within(_PAUSE_SECONDS, lambda: len(unfinished()) < count)
        else:
            await asyncio.sleep(TICK_SECONDS)
        await self.waiter.until(API_SERVER, lambda: self._cache.has_caught_up)

    def _may_retry(self, pod: Pod) -> bool:
        return self.clock.monotonic() >= max(self._retry_at, self._pod_retry_at.get(pod.uid, 0))

    async def _empty_and_delete(self, name: str, moves: list[Move]) -> list[Eviction]:
        """The replacements stay Pending for as long as the Node is there."""
        evictions = []
        await self.until_ready()
        for move in moves:
            while self._mover.live(move.pod):
                self.waiter.check()
                await self._marks.add(move.pod)
                if self.may_start()(move) and (eviction := await self._evict_first(move)):
                    evictions.append(eviction)
                    break
                await asyncio.sleep(STATUS_SECONDS)
        await self.read_again(name)
        await self.until_terminated([name])
        if self.deletes_nodes:
            await self.delete_node(name)
        nodes = self.cluster.nodes
        await self.waiter.until(f"an autoscaler to remove {name}", lambda: name not in nodes)
        return evictions

    async def _evict_first(self, move: Move) -> Eviction | None:
        eviction = self._replacements.expect(move.pod, MoveKind.EVICT_FIRST)
        if not await self._evict(move.pod):
            return None
        self.result.evictions.append(eviction)
        if move.to:
            self._replacements.follow(eviction)
        else:
            eviction.is_done = True
        return eviction

    async def _evict(self, pod: Pod) -> bool:
        """False if it may not go just now, or has gone."""
        self.waiter.check()
        if not self._may_retry(pod) or not self._cache.is_complete:
            return False
        await self._hooks.evicting(pod)
        self.surges.maybe_evicted.add(pod.uid)
        try:
            await evict(self.client, pod, self.grace_seconds)
        except ClusterError as error:
            if is_outage(error):
                # The pod may be needed by the time the server is back, so this is decided again.
                first = self._failing_since.setdefault(pod.uid, self.clock.monotonic())
                self._pod_retry_at[pod.uid] = self.clock.monotonic() + _PAUSE_SECONDS
                self.waiter.note_outage(error, self.clock.monotonic() - first)
                return False
            if not isinstance(error, ApiError):
                raise
            self.surges.maybe_evicted.discard(pod.uid)
            self._failing_since.pop(pod.uid, None)
            seconds = error.retry_after or TICK_SECONDS
            self._pod_retry_at[pod.uid] = self.clock.monotonic() + seconds
            # Only an overloaded server speaks for the other pods too.
            if error.retry_after and not error.is_from_pdb:
                self._retry_at = self._pod_retry_at[pod.uid]
            if error.is_namespace_terminating:
                self.waiter.note_refusal(f"{pod.key} to go with its namespace", seconds)
            elif error.status not in (404, 409, 429):
                message = f"cannot evict {pod.key}: {error}"
                raise Stopped(Code.EVICTION_REFUSED, message, (str(pod.ref),)) from error
            if error.is_from_pdb:
                self.waiter.note_refusal(f"the disruption budget of {pod.key}", seconds)
            return False
        # The next decision must not count it as available.
        await self._cache.within(WATCH_SECONDS, lambda: not self._mover.live(pod))
        return True

    async def _until_placed(self, evictions: Collection[Eviction]) -> None:
        """The scheduler counts terminating pods, so the time runs from when they are gone."""
        since, seconds = self.clock.monotonic(), self.settings.pending_seconds

        def are_placed() -> bool:
            nonlocal since
            self._replacements.unfinished()
            waiting = [eviction for eviction in evictions if not eviction.is_placed]
            if self.terminating() or not self._cache.current:
                since = self.clock.monotonic()
            elif waiting and self.clock.monotonic() > since + seconds:
                pod = waiting[0].pod
                said = f"has found no node in {seconds:g} s"
                if waiting[0].replacement is None:
                    said = f"was not created in {seconds:g} s. Its controller's Events say why"
                message = f"the replacement for {pod.key} {said}"
                raise Stopped(Code.REPLACEMENT_PENDING, message, (str(pod.ref),))
            return not waiting

        await self.waiter.until("a replacement to find a node", are_placed)
