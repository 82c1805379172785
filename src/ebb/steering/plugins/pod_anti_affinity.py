"""Pod anti-affinity, both ways: a pod that shares a domain with one that it repels goes first."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from ebb.model.objects import Pod, PodShape
from ebb.model.reasons import Code, Reason, counted
from ebb.model.spec.rules import PodTerm, WeightedTerm
from ebb.steering.framework import Plugin, Rule, ScaleDown

_Group = tuple[str, int] | None
"""A domain, and a role: shapes that state the same terms, and match the same, have one role."""


class Conflicts(Rule[_Group]):
    """The penalty is the weight of the pairs in one domain of which either repels the other."""

    def __init__(
        self,
        key: str,
        stated: dict[PodShape, list[WeightedTerm]],
        scale_down: ScaleDown,
        required: bool,
    ) -> None:
        self._key = key
        self._required = required
        self._what_if = what_if = scale_down.what_if
        matched: dict[PodShape, list[PodTerm]] = {shape: [] for shape in stated}
        for term in dict.fromkeys(term for terms in stated.values() for _, term in terms):
            for shape in what_if.cluster.shapes_matching_term(term):
                matched.setdefault(shape, []).append(term)
        roles: dict[tuple[tuple[WeightedTerm, ...], tuple[PodTerm, ...]], int] = {}
        self._role_of = {
            shape: roles.setdefault((tuple(stated.get(shape, ())), tuple(terms)), len(roles))
            for shape, terms in matched.items()
        }
        self._roles = list(roles)
        self._ours = {self._role_of[shape] for shape in scale_down.shapes if shape in matched}
        self._weight = cache(self._pair_weight)
        self._pods: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for pod in what_if.pods_of(matched):
            if group := self.group(pod):
                self._pods[group[0]][group[1]] += 1

    def group(self, pod: Pod) -> _Group:
        domain, role = self._what_if.node_labels(pod).get(self._key), self._role_of.get(pod.shape)
        return None if domain is None or role is None else (domain, role)

    def score(self, group: _Group) -> int:
        if group is None:
            return 0
        domain, role = group
        around = sum(pods * self._weight(role, other) for other, pods in self._pods[domain].items())
        return around - self._weight(role, role)

    def shift(self, group: _Group, by: int) -> Iterable[_Group]:
        if group is None:
            return ()
        domain, role = group
        self._pods[domain][role] += by
        return [(domain, ours) for ours in self._ours]

    def penalty(self) -> int:
        """Pairs without a pod of this workload are left out: no choice here changes them."""
        twice = 0
        for present in self._pods.values():
            for ours in self._ours & present.keys():
                for role, pods in present.items():
                    others = pods - 1 if role == ours else pods
                    # The loops meet a pair of our own pods twice, and any other pair once.
                    times = 1 if role in self._ours else 2
                    twice += present[ours] * others * self._weight(ours, role) * times
        return twice // 2

    def reason(self, group: _Group) -> Reason:
        code = Code.POD_ANTI_AFFINITY if self._required else Code.PREFERRED_POD_ANTI_AFFINITY
        rule = "required" if self._required else "preferred"
        where = f"{self._key}={group[0]}" if group else self._key
        return Reason(code, f"it shares {where} with other pods against a {rule} anti-affinity")

    def breach(self) -> Reason | None:
        if not self._required:
            return None
        pairs = counted(self.penalty(), "pair")
        message = f"{pairs} of pods will still share a {self._key} against a required anti-affinity"
        return Reason(Code.ANTI_AFFINITY_CONFLICT, message)

    def _pair_weight(self, first: int, second: int) -> int:
        def weight_against(stating: int, other: int) -> int:
            return sum(w for w, term in self._roles[stating][0] if term in self._roles[other][1])

        weight = max(weight_against(first, second), weight_against(second, first))
        return min(weight, 1) if self._required else weight


def _rules(
    scale_down: ScaleDown, terms_of: Callable[[PodShape], Sequence[WeightedTerm]], required: bool
) -> Iterator[Conflicts]:
    cluster = scale_down.what_if.cluster
    ours = set(scale_down.shapes)
    by_key: dict[str, dict[PodShape, list[WeightedTerm]]] = {}
    for shape in cluster.shapes_with_pod_terms:
        for stated in terms_of(shape):
            if shape in ours or any(cluster.term_matches(stated.term, shape) for shape in ours):
                by_key.setdefault(stated.term.topology_key, {}).setdefault(shape, []).append(stated)
    for key, shapes in by_key.items():
        yield Conflicts(key, shapes, scale_down, required)


class RequiredPodAntiAffinity(Plugin):
    """Takes the pods that break a required anti-affinity."""

    tier = 1.2

    def scorers(self, scale_down: ScaleDown) -> Iterable[Conflicts]:
        return _rules(
            scale_down, lambda shape: [WeightedTerm(1, t) for t in shape.anti_affinity], True
        )


class PreferredPodAntiAffinity(Plugin):
    """Takes the pods that break a preferred anti-affinity."""

    tier = 3

    def scorers(self, scale_down: ScaleDown) -> Iterable[Conflicts]:
        return _rules(scale_down, lambda shape: shape.preferred_anti_affinity, False)
