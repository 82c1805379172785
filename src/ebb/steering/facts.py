"""What the plugins' `gather` steps have found out before a choice."""

from collections.abc import Mapping, Set
from typing import Any, NamedTuple

from ebb.model.reasons import Reason
from ebb.steering.profiles import ProfilePlugin


class Facts(NamedTuple):
    """Each plugin's facts about one ReplicaSet."""

    by_plugin: Mapping[str, Mapping[str, Any]]
    failed: Set[str] = frozenset()
    """These plugins take no part in the choice."""
    warnings: tuple[Reason, ...] = ()

    def given_to(self, entries: list[ProfilePlugin]) -> list[ProfilePlugin]:
        if self is NO_FACTS:
            return entries
        return [
            entry._replace(facts=self.by_plugin.get(entry.name))
            for entry in entries
            if entry.name not in self.failed
        ]


NO_FACTS = Facts({})
