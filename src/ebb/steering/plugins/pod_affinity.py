"""Pod affinity, both ways: a pod without its partner goes, and one that others need stays."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ebb.model.objects import Pod, PodShape
from ebb.model.reasons import Code, Reason, counted
from ebb.model.spec.rules import PodTerm
from ebb.steering.framework import Plugin, Rule, ScaleDown

_Domain = tuple[str, str | None]


class Need(NamedTuple):
    """Terms that one partner must meet together, as the scheduler demands."""

    terms: tuple[PodTerm, ...]
    weight: int
    required: bool


class Role(NamedTuple):
    """A pod's domains, and whether it needs a partner or is one."""

    domains: tuple[_Domain, ...]
    depends: bool
    is_partner: bool


class Partners(Rule[Role | None]):
    """The penalty is the number of pods that have the need and no partner."""

    def __init__(self, need: Need, dependents: list[PodShape], scale_down: ScaleDown) -> None:
        self._need = need
        self._what_if = what_if = scale_down.what_if
        cluster = what_if.cluster
        self._keys = tuple(dict.fromkeys(term.topology_key for term in need.terms))
        self._dependents = set(dependents)
        partners = [
            shape
            for shape in cluster.shapes_matching_term(need.terms[0])
            if all(cluster.term_matches(term, shape) for term in need.terms[1:])
        ]
        self._partners = set(partners)
        self._pods: Counter[Role] = Counter()
        self._partners_in: Counter[_Domain] = Counter()
        self._partner_total = 0
        self._roles_in: defaultdict[_Domain, list[Role]] = defaultdict(list)
        for pod in what_if.pods_of(dict.fromkeys([*dependents, *partners])):
            if role := self.group(pod):
                self._move(role, +1)
        for role in self._pods:
            for domain in role.domains:
                self._roles_in[domain].append(role)
        self._partner_roles = [role for role in self._pods if role.is_partner]

    def group(self, pod: Pod) -> Role | None:
        depends, is_partner = pod.shape in self._dependents, pod.shape in self._partners
        if not pod.node_name or not (depends or is_partner):
            return None
        labels = self._what_if.node_labels(pod)
        return Role(tuple((key, labels.get(key)) for key in self._keys), depends, is_partner)

    def score(self, group: Role | None) -> int:
        if group is None:
            return 0
        affected = self._near(group, scarce=2) if group.is_partner else {group}
        before = self._alone(affected)
        self._move(group, -1)
        after = self._alone(affected)
        self._move(group, +1)
        return (before - after) * self._need.weight

    def shift(self, group: Role | None, by: int) -> Iterable[Role | None]:
        if group is None:
            return ()
        self._move(group, by)
        changed = self._near(group, scarce=3)
        if len(self._keys) > 1 and group.is_partner:
            # Those dependents may rely on other partners, under another key.
            changed.update(*(self._near(role, scarce=3) for role in changed))
        return changed

    def penalty(self) -> int:
        return self._alone(self._pods) * self._need.weight

    def reason(self, group: Role | None) -> Reason:
        code = Code.POD_AFFINITY if self._need.required else Code.PREFERRED_POD_AFFINITY
        verb = "require" if self._need.required else "prefer"
        if group is not None and self._alone([group]):
            return Reason(code, f"it {verb}s {self._wanted()}, and has none")
        return Reason(code, f"another choice would strand pods that {verb} {self._wanted()}")

    def breach(self) -> Reason | None:
        if not self._need.required:
            return None
        pods = counted(self._alone(self._pods), "pod")
        return Reason(
            Code.AFFINITY_UNMET, f"{pods} will lack the required {self._wanted(article='')}"
        )

    def _wanted(self, article: str = "a ") -> str:
        selectors = " and ".join(dict.fromkeys(str(term.selector) for term in self._need.terms))
        return f"{article}pod with {selectors} in the same {' and '.join(self._keys)}"

    def _move(self, role: Role, by: int) -> None:
        self._pods[role] += by
        if role.is_partner and any(value is not None for _, value in role.domains):
            self._partner_total += by
            for domain in role.domains:
                self._partners_in[domain] += by

    def _near(self, role: Role, scarce: int) -> set[Role]:
        """The roles that one partner more or less affects, which is only where few are left."""
        near = {role}
        for domain in role.domains:
            if self._partners_in[domain] <= scarce:
                near.update(self._roles_in[domain])
        if self._partner_total <= scarce:
            near.update(self._partner_roles)
        return near

    def _alone(self, roles: Iterable[Role]) -> int:
        return sum(self._pods[role] for role in roles if role.depends and not self._is_met(role))

    def _is_met(self, role: Role) -> bool:
        if any(value is None for _, value in role.domains):
            return False
        # The scheduler lets in the first pod of a group that requires its own kind.
        if role.is_partner and self._partner_total == 1:
            return True
        # A pod cannot be its own partner.
        needed = 2 if role.is_partner else 1
        return all(self._partners_in[domain] >= needed for domain in role.domains)


def _rules(scale_down: ScaleDown, needs_of: Callable[[PodShape], list[Need]]) -> Iterator[Partners]:
    cluster = scale_down.what_if.cluster
    dependents: dict[Need, list[PodShape]] = {}
    for shape in cluster.shapes_with_pod_terms:
        for need in needs_of(shape):
            dependents.setdefault(need, []).append(shape)
    for need, shapes in dependents.items():
        if any(
            ours in shapes or all(cluster.term_matches(term, ours) for term in need.terms)
            for ours in scale_down.shapes
        ):
            yield Partners(need, shapes, scale_down)


class RequiredPodAffinity(Plugin):
    """Keeps the partners that pods require."""

    tier = 1.1

    def scorers(self, scale_down: ScaleDown) -> Iterable[Partners]:
        return _rules(
            scale_down, lambda shape: [Need(shape.affinity, 1, True)] if shape.affinity else []
        )


class PreferredPodAffinity(Plugin):
    """Keeps the partners that pods prefer."""

    tier = 3

    def scorers(self, scale_down: ScaleDown) -> Iterable[Partners]:
        return _rules(
            scale_down,
            lambda shape: [
                Need((term,), weight, False) for weight, term in shape.preferred_affinity
            ],
        )
