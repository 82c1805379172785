"""Turns whatever goes wrong in a third party's scorer into one error that names the plugin."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from ebb.model.objects import Pod
from ebb.model.reasons import Code, Reason
from ebb.steering.framework import MAX_SCORE, Rule, Scorer

T = TypeVar("T")


class PluginFailed(Exception):
    """A plugin raised, or returned a wrong value."""

    def __init__(self, plugin: str, cause: Exception) -> None:
        super().__init__(f"plugin {plugin} was skipped: {type(cause).__name__}: {cause}")
        self.plugin = plugin
        self.warning = Reason(Code.PLUGIN_FAILED, str(self), (plugin,))


class GuardedScorer(Rule[Hashable]):
    """A third party's scorer, with each call checked."""

    def __init__(self, plugin: str, scorer: Scorer[Any]) -> None:
        self._plugin = plugin
        self._scorer = scorer

    def group(self, pod: Pod) -> Hashable:
        return self._call(lambda: _hashable(self._scorer.group(pod)))

    def score(self, group: Hashable) -> int:
        return self._call(lambda: _bounded(self._scorer.score(group)))

    def reason(self, group: Hashable) -> Reason:
        return self._call(lambda: _reason(self._scorer.reason(group)))

    def shift(self, group: Hashable, by: int) -> Iterable[Hashable]:
        return self._call(lambda: set(self._scorer.shift(group, by)))

    def penalty(self) -> int:
        scorer = self._scorer
        return self._call(lambda: _bounded(scorer.penalty())) if isinstance(scorer, Rule) else 0

    def breach(self) -> Reason | None:
        scorer = self._scorer
        breach = self._call(scorer.breach) if isinstance(scorer, Rule) else None
        return None if breach is None else self._call(lambda: _reason(breach))

    def _call(self, step: Callable[[], T]) -> T:
        try:
            return step()
        except Exception as error:
            raise PluginFailed(self._plugin, error) from error


def _hashable(group: Hashable) -> Hashable:
    hash(group)
    return group


def _bounded(score: object) -> int:
    if not isinstance(score, int) or abs(score) > MAX_SCORE:
        raise ValueError(f"a score must be an int within ±{MAX_SCORE}, not {score!r}")
    return score


def _reason(reason: object) -> Reason:
    if not isinstance(reason, Reason):
        raise TypeError(f"expected a Reason, not {reason!r}")
    return Reason(str(reason.code), str(reason.message), tuple(map(str, reason.objects)))
