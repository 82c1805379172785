"""What a plugin is, and what it may rely on.

Plugins score the candidates, the best one is removed in a what-if, and the scores are updated.
Rescoring every pod each time would be quadratic, so a scorer puts pods in groups (a node, a zone),
scores the groups, and says which groups a removal changes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from ebb.model.objects import Pod, PodShape, Workload
from ebb.model.reasons import Reason
from ebb.model.whatif import WhatIf

Group = TypeVar("Group", bound=Hashable)

MAX_SCORE = 10**9
# What one pod against a preference costs: as much as a preferred term of the greatest weight.
PREFERENCE_WEIGHT = 100


@dataclass(frozen=True)
class ScaleDown:
    """One ReplicaSet about to lose pods."""

    replica_set: Workload
    candidates: Sequence[Pod]
    what_if: WhatIf
    """The cluster before any candidate goes, without the victims of other scale-downs."""
    now: float
    warnings: list[Reason] = field(default_factory=list)
    """A plugin may add to these."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What this plugin's `gather` has stored. Empty where nothing is gathered, as for files."""

    @property
    def workload(self) -> Workload:
        """The ReplicaSet's owner, or else the ReplicaSet."""
        return self.what_if.cluster.owner_of(self.replica_set) or self.replica_set

    @cached_property
    def shapes(self) -> list[PodShape]:
        return list(dict.fromkeys(pod.shape for pod in self.candidates))

    @cached_property
    def workload_pods(self) -> list[Pod]:
        """The candidates, and the remaining pods of the workload's other revisions."""
        cluster, owner = self.what_if.cluster, self.replica_set.owner
        pods = list(self.candidates)
        if owner is None:
            return pods
        for sibling in cluster.replica_sets_of(owner.ref):
            if sibling.ref != self.replica_set.ref:
                pods += self.what_if.remaining(cluster.active_pods(sibling))
        return pods


class AskPods(Protocol):
    """GETs a path from each Ready candidate, and stores its answer in `facts` by the pod's key."""

    async def __call__(
        self,
        port: int | str,
        path: str,
        *,
        metric: str | None = None,
        parse: Callable[[bytes], Any] | None = None,
    ) -> None:
        """The answer is the sum of a `metric`, or what `parse` returns, or else a bare number."""


@dataclass(frozen=True)
class Gathering:
    """The pods that a plugin is to find out about, before it scores them."""

    replica_set: Workload
    workload: Workload
    """The ReplicaSet's owner, or else the ReplicaSet."""
    candidates: Sequence[Pod]
    facts: dict[str, Any]
    """Whatever is in here at the deadline becomes `ScaleDown.facts`."""
    ask_pods: AskPods


class Scorer(ABC, Generic[Group]):
    """One opinion on the candidates of one scale-down."""

    @abstractmethod
    def group(self, pod: Pod) -> Group:
        """The same for candidates that this scorer cannot tell apart. It never changes."""

    @abstractmethod
    def score(self, group: Group) -> int:
        """What is gained by removing one pod of the group now; the highest goes first.

        Asked only of a group that has a candidate left. At most `MAX_SCORE` either way.
        """

    @abstractmethod
    def reason(self, group: Group) -> Reason:
        """Why a pod of this group goes before others. Asked just before it is removed."""

    def shift(self, group: Group, by: int) -> Iterable[Group]:
        """One pod of the group was removed (-1) or put back (+1). Return the groups to rescore."""
        return ()


class FixedScorer(Scorer[Group]):
    """A scorer made of three functions, for an opinion that no removal changes."""

    def __init__(
        self,
        group: Callable[[Pod], Group],
        score: Callable[[Group], int],
        reason: Callable[[Group], Reason],
    ) -> None:
        self._group, self._score, self._reason = group, score, reason

    def group(self, pod: Pod) -> Group:
        return self._group(pod)

    def score(self, group: Group) -> int:
        return self._score(group)

    def reason(self, group: Group) -> Reason:
        return self._reason(group)


class Rule(Scorer[Group]):
    """A scorer whose score is the fall in a penalty. While one is left, ebb searches harder."""

    @abstractmethod
    def penalty(self) -> int:
        """0 if the pods that remain meet the rule."""

    def breach(self) -> Reason | None:
        """A warning for the user. Asked at the end, and only if a penalty is left."""
        return None


class Plugin(ABC):
    """Makes the scorers for each scale-down. One instance serves them all, so it keeps no state.

    The `args` of the config file are its constructor's keyword arguments.
    """

    tier: ClassVar[float]
    """A lower tier decides first. Scores add up only within a tier."""

    volatile: ClassVar[bool] = False
    """True if its opinion shifts with every pod that comes or goes. Standing mode does not rewrite
    costs just to follow it."""

    async def gather(self, gathering: Gathering) -> None:  # noqa: B027
        """The one step that may wait, before `scorers`. It is cancelled at the deadline."""

    @abstractmethod
    def scorers(self, scale_down: ScaleDown) -> Iterable[Scorer[Any]]:
        """Nothing, if the plugin has no opinion on these pods."""
