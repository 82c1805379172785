"""The one place where a chooser is put together, so that all callers use the same plugins."""

from collections.abc import Sequence, Set

from msgspec.structs import replace

from ebb.model.cluster import Cluster
from ebb.model.markers import PROFILE
from ebb.model.objects import Workload
from ebb.model.ownership import inherited_annotation
from ebb.model.settings import DEFAULT_PROFILE, NodeSettings, Settings
from ebb.model.whatif import marked_victims
from ebb.scheduling.profile import Schedulers
from ebb.steering.chooser import VictimChooser
from ebb.steering.facts import NO_FACTS, Facts
from ebb.steering.profiles import BUILT_IN, PluginLoaders, ProfilePlugin, resolve_profiles
from ebb.steering.related_workloads import coming_replicas

# Each neighbour costs a whole choice. If more are shrinking, the later ones can even things out.
_MAX_FORESEEN = 4


class ChooserFactory:
    """Makes a `VictimChooser` with the user's profiles, plugins and schedulers."""

    def __init__(
        self, settings: Settings, schedulers: Schedulers, installed: PluginLoaders | None = None
    ) -> None:
        self._profiles = resolve_profiles(settings, schedulers, installed or {})
        self._made_from = settings, schedulers, installed
        self.has_installed_plugins = any(
            entry.name not in BUILT_IN for entries in self._profiles.values() for entry in entries
        )

    def gathering_plugins(self, cluster: Cluster, replica_set: Workload) -> list[ProfilePlugin]:
        name = inherited_annotation(cluster, replica_set, PROFILE) or DEFAULT_PROFILE
        entries = self._profiles.get(name, self._profiles[DEFAULT_PROFILE])
        return [entry for entry in entries if entry.gathers]

    def with_nodes(self, nodes: NodeSettings) -> "ChooserFactory":
        settings, schedulers, installed = self._made_from
        return ChooserFactory(replace(settings, nodes=nodes), schedulers, installed)

    def create(
        self,
        cluster: Cluster,
        replica_set: Workload,
        now: float,
        reserved: Set[str] = frozenset(),
        undecided: Set[str] = frozenset(),
        neighbours: Sequence[Workload] = (),
        facts: Facts = NO_FACTS,
    ) -> VictimChooser:
        """`neighbours` share a spread with the ReplicaSet, and may be shrinking at this moment."""
        if neighbours:
            reserved = reserved | self._foreseen(cluster, replica_set, neighbours, now, reserved)
        return VictimChooser(cluster, replica_set, now, self._profiles, reserved, undecided, facts)

    def _foreseen(
        self,
        cluster: Cluster,
        replica_set: Workload,
        neighbours: Sequence[Workload],
        now: float,
        reserved: Set[str],
    ) -> set[str]:
        """The likely victims of the neighbours whose owners ask for fewer pods than they have.

        Without them, whichever is asked first would balance the spread against pods that are about
        to go, and could leave the other no way to fix that.
        """
        going = marked_victims(cluster, now) | reserved

        def keys(workload: Workload) -> set[str]:
            return {pod.key for pod in cluster.active_pods(workload)}

        shrinking = []
        for neighbour in neighbours:
            target = coming_replicas(cluster, neighbour)
            if target is not None and target < len(keys(neighbour) - going):
                shrinking.append((neighbour, target))
        if len(shrinking) > _MAX_FORESEEN:
            return set()
        # Each balances itself against those settled before it, as if the rest were gone.
        unsettled = keys(replica_set).union(*(keys(neighbour) for neighbour, _ in shrinking))
        foreseen: set[str] = set()
        for neighbour, replicas in shrinking:
            chooser = self.create(cluster, neighbour, now, going | unsettled | foreseen)
            foreseen |= {victim.pod.key for victim in chooser.victims(replicas).victims}
            unsettled -= keys(neighbour)
        return foreseen
