"""The taints that last only as long as one run. Each carries a deadline, in case ebb is killed."""

import asyncio
import math
from collections.abc import Collection, Iterable

from ebb.actions.disruption.result import Stopped
from ebb.actions.disruption.waiting import WATCH_SECONDS, Waiter
from ebb.actions.writers.nodes import change_node, read_node
from ebb.errors import EbbError
from ebb.kube.cache import Cache
from ebb.kube.client import Client
from ebb.kube.tasks import all_of, uninterrupted
from ebb.model.cluster import Cluster
from ebb.model.markers import DRAINING_TAINT, EMPTIED, REPLACED_SUFFIX
from ebb.model.objects import Node
from ebb.model.reasons import Code
from ebb.model.settings import Settings
from ebb.model.times import format_time
from ebb.moves.leftover_taints import (
    earlier_deadlines,
    overdue_taints,
    taint_deadline,
    without_taints,
)
from ebb.moves.view import ClusterView

UNDO_SECONDS = 20


def taint_removed(name: str) -> Stopped:
    return Stopped(Code.TAINT_REMOVED, f"someone removed the taint from {name}")


def still_there(cluster: Cluster, nodes: Iterable[Node]) -> list[Node]:
    """These nodes as they are now. A new node with the name of one is not among them."""
    pairs = ((node, cluster.nodes.get(node.name)) for node in nodes)
    return [now for then, now in pairs if now and now.uid == then.uid]


async def shorten_taints(
    client: Client, cluster: Cluster, nodes: Iterable[Node], settings: Settings, is_soft: bool
) -> None:
    """Takes back the part of the grace period that the old pods of these nodes did not need."""
    for node, deadline in earlier_deadlines(
        ClusterView(cluster, client.clock.now(), settings), nodes
    ):
        taint = {DRAINING_TAINT: str(deadline)}
        await change_node(client, node, taint, only_if_as_seen=True, is_soft=is_soft)


class RunTaints:
    """Sets a run's taints, and remembers which to remove at its end."""

    def __init__(self, client: Client, cache: Cache, settings: Settings, waiter: Waiter) -> None:
        self._client = client
        self._cache = cache
        self._cluster = cache.cluster
        self._waiter = waiter
        self._settings = settings
        self._tainted: dict[str, dict[str, Node]] = {}
        self._lasting = max(settings.evictions.timeout_seconds, settings.evictions.taint_seconds)

    async def set(self, key: str, names: Collection[str]) -> None:
        """Just these nodes have the taint afterwards, and the scheduler has had time to see it."""
        nodes, tainted = self._cluster.nodes, self._tainted.setdefault(key, {})
        added = [nodes[name] for name in names if name not in tainted and name in nodes]
        lifted = [node for name, node in tainted.items() if name not in names]
        if not added and not lifted:
            return
        tainted |= {node.name: node for node in added}
        taint = {key: str(math.ceil(self._client.clock.now() + self._lasting))}
        await all_of(uninterrupted(change_node(self._client, node, taint)) for node in added)
        await all_of(change_node(self._client, node, {key: None}) for node in lifted)

        def shows() -> bool:
            changed = still_there(self._cluster, (*added, *lifted))
            return all(bool(node.taint(key)) == (node.name in names) for node in changed)

        async def look_again() -> None:
            await all_of(change_node(self._client, node, {key: None}) for node in lifted)
            for node in added:
                live = await read_node(self._client, node)
                if live and all(seen["key"] != key for seen in live["spec"].get("taints", ())):
                    raise taint_removed(node.name)

        await self._waiter.until("the taints to show", shows, look_again)
        self.forget(key, (node.name for node in lifted))
        await asyncio.sleep(self._settings.settle_seconds)

    async def renew(self, key: str) -> None:
        """For taints that may have to outlast their deadline. Each is renewed at half its time."""
        now = self._client.clock.now()
        due = [
            node
            for node in still_there(self._cluster, self._tainted.get(key, {}).values())
            if overdue_taints(node, now + self._lasting / 2)
        ]
        taint = {key: str(math.ceil(now + self._lasting))}
        await all_of(uninterrupted(change_node(self._client, node, taint)) for node in due)

    async def leave_on_emptied(self, node: Node, is_soft: bool, is_replaced: bool) -> None:
        """Marks the node as emptied, and keeps its taint until its autoscaler has had its turn."""
        now = self._client.clock.now()
        view = ClusterView(self._cluster, now, self._settings)
        taint = {DRAINING_TAINT: str(taint_deadline(view, node))}
        mark = format_time(now) + (REPLACED_SUFFIX if is_replaced else "")
        await uninterrupted(change_node(self._client, node, taint, mark, is_soft=is_soft))

        def shows() -> bool:
            return all(EMPTIED in seen.annotations for seen in still_there(self._cluster, [node]))

        # Whoever shortens or softens the taint finds the node in the cache by this mark.
        await self._cache.within(WATCH_SECONDS, shows)

    async def shorten_soft(self, names: Iterable[str]) -> None:
        """For the nodes that a command has emptied, once their old pods are gone."""
        nodes = filter(None, map(self._cluster.nodes.get, names))
        await shorten_taints(self._client, self._cluster, nodes, self._settings, is_soft=True)

    def forget(self, key: str, names: Iterable[str]) -> None:
        """These are no longer this run's to undo."""
        for name in names:
            self._tainted[key].pop(name, None)

    def hide_in(self, view: Cluster) -> None:
        for key, tainted in self._tainted.items():
            for name in tainted.keys() & view.nodes.keys():
                view.put(without_taints(view.nodes[name], key))

    async def undo(self, still_tainted: list[str]) -> None:
        """Adds the nodes that it fails on to `still_tainted`."""

        async def lift(key: str, node: Node) -> None:
            try:
                async with asyncio.timeout(UNDO_SECONDS):
                    await change_node(self._client, node, {key: None})
            except (EbbError, TimeoutError):
                still_tainted.append(node.name)

        tainted, self._tainted = self._tainted, {}
        await all_of(lift(key, node) for key, nodes in tainted.items() for node in nodes.values())
