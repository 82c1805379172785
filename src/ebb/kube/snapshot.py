"""A live cluster's objects, each cut down as it arrives."""

import msgspec

from ebb.errors import ClusterError
from ebb.inputs.decoding.decode import Undecodable, parse, to_model
from ebb.inputs.decoding.resources import EVERYTHING, OPTIONAL, POD, Resource
from ebb.inputs.decoding.snapshot import Header, cut_down
from ebb.kube.kubeconfig import Connection
from ebb.kube.state_namespace import connected
from ebb.kube.tasks import all_of
from ebb.kube.watch import list_into
from ebb.model.moves import surge_of
from ebb.model.objects import Pod
from ebb.model.progress import Progress


class _Items:
    def __init__(self, resource: Resource) -> None:
        self._resource = resource
        self.items: list[bytes] = []
        self.detached: list[Pod] = []
        self.is_forbidden = False

    def forbidden(self) -> None:
        self.is_forbidden = True

    def begin_list(self) -> None:
        self.items, self.detached = [], []

    def listed(self, item: msgspec.Raw) -> None:
        try:
            parsed = parse(self._resource, item)
            read = to_model(self._resource, parsed)
        except Undecodable as error:
            raise ClusterError(f"the snapshot would be incomplete: {error}") from error
        if isinstance(read, Pod) and surge_of(read):
            self.detached.append(read)
        self.items.append(cut_down(self._resource, parsed))

    async def end_list(self) -> None:
        """They are all in `items` by now."""


async def snapshot_items(
    connection: Connection, progress: Progress
) -> tuple[Header, list[bytes], list[Pod]]:
    """Its header, the objects, and the pods among them that are detached."""
    progress("Reading the cluster", 0, 0)
    sinks = {resource: _Items(resource) for resource in EVERYTHING}
    async with connected(connection) as client:
        await all_of(
            list_into(client, resource, sink, resource in OPTIONAL)
            for resource, sink in sinks.items()
        )
    forbidden = tuple(resource.title for resource, sink in sinks.items() if sink.is_forbidden)
    header = Header(client.clock.now(), True, connection.namespace, forbidden)
    return header, [item for sink in sinks.values() for item in sink.items], sinks[POD].detached
