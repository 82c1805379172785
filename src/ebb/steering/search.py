"""Finds the best set of pods on a scoreboard: greedily, then by swaps, then exactly if need be."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from ebb.model.objects import Pod
from ebb.model.reasons import Reason
from ebb.steering.framework import Rule
from ebb.steering.scoreboard import Scoreboard, ScoreCell, WeightedScorer

# Enough for any choice among 12 pods, and for many more where few groups tell them apart.
_MAX_EXACT_STEPS = 6000
_SWAP_WORK = 2000
_SWAP_WORK_WHILE_BROKEN, _MORE_FOR_EACH_POD = 8000, 12

Pick = tuple[Pod, list[Reason]]


class _Quota(NamedTuple):
    cells: list[ScoreCell]
    pods: int


def greedy_order(board: Scoreboard, count: int) -> list[Pick]:
    return [_take_best(board)[1] for _ in range(count)]


def best_set(board: Scoreboard, count: int) -> list[Pick]:
    """Finds the best set, and orders it greedily, so that its first pods are a good set too."""
    greedy = [_take_best(board) for _ in range(count)]
    if count > 1 and any(cell.taken < len(cell.ranks) for cell in board.cells):
        _swap(board, count)
        if _search_exactly(board, count):
            _swap(board, count)
    # The greedy order stands up to its first pod that is not in the set.
    picks: list[Pick] = []
    kept: Counter[ScoreCell] = Counter()
    for cell, pick in greedy:
        if kept[cell] == cell.taken:
            rest = [_Quota([cell], cell.taken - kept[cell]) for cell in board.cells]
            return picks + _retake(board, rest, kept)
        kept[cell] += 1
        picks.append(pick)
    return picks


def _take_best(board: Scoreboard) -> tuple[ScoreCell, Pick]:
    cell = board.best()
    reasons = board.reasons(cell)
    return cell, (board.take(cell), reasons)


def _broken_levels(board: Scoreboard) -> list[int]:
    rules = ((weighted.level, weighted.scorer) for weighted in board.weighted_scorers)
    return sorted({level for level, rule in rules if isinstance(rule, Rule) and rule.penalty()})


def _swap(board: Scoreboard, count: int) -> None:
    """Put one victim back and take a better one, until none is better or the effort is spent."""
    harder = _SWAP_WORK_WHILE_BROKEN + _MORE_FOR_EACH_POD * count
    limit = board.work + (harder if _broken_levels(board) else _SWAP_WORK)
    improved = True
    while improved:
        improved = False
        for cell in board.cells:
            if not cell.taken:
                continue
            if board.work > limit:
                return
            board.put_back(cell)
            challenger = board.best()
            better = challenger is not cell and board.worth(challenger) > board.worth(cell)
            board.take(challenger if better else cell)
            improved |= better


def _retake(
    board: Scoreboard, quotas: Sequence[_Quota], kept: Mapping[ScoreCell, int]
) -> list[Pick]:
    """Start again from those that are `kept`, and take greedily just so many from each set."""
    board.put_back_all_but(kept)
    left = [quota.pods for quota in quotas]
    quota_of = {cell: index for index, quota in enumerate(quotas) for cell in quota.cells}
    board.set_closed((cell for cell in board.cells if not left[quota_of[cell]]), True)
    picks = []
    for _ in range(sum(left)):
        cell, pick = _take_best(board)
        picks.append(pick)
        index = quota_of[cell]
        left[index] -= 1
        if not left[index]:
            board.set_closed(quotas[index].cells, True)
    board.set_closed(board.cells, False)
    return picks


def _search_exactly(board: Scoreboard, count: int) -> bool:
    """Tries every set, down to the lowest broken rule that is affordable. True if one won."""
    for level in _broken_levels(board):
        deciding = [
            index
            for index, weighted in enumerate(board.weighted_scorers)
            if weighted.level >= level
        ]
        classes: dict[tuple[Hashable, ...], list[ScoreCell]] = {}
        for cell in board.cells:
            classes.setdefault(tuple(cell.groups[index] for index in deciding), []).append(cell)
        sizes = [sum(len(cell.ranks) for cell in cells) for cells in classes.values()]
        if not _affordable(sizes, count):
            continue
        taken = [sum(cell.taken for cell in cells) for cells in classes.values()]
        search = _ExactSearch(
            [board.weighted_scorers[index] for index in deciding], list(classes), sizes
        )
        better = search.better_than(taken)
        if better is not None:
            _retake(
                board, [_Quota(*pair) for pair in zip(classes.values(), better, strict=True)], {}
            )
        return better is not None
    return False


def _affordable(sizes: Sequence[int], count: int) -> bool:
    if len(sizes) < 2 or len(sizes) * count > _MAX_EXACT_STEPS:
        return False
    # `ways[n]` is the number of ways to take n pods from the classes so far.
    ways = [1] + [0] * count
    for size in sizes:
        ways = [sum(ways[max(0, total - size) : total + 1]) for total in range(count + 1)]
    return ways[count] * count <= _MAX_EXACT_STEPS


class _ExactSearch:
    """Moves the scorers directly, and leaves them as it found them, so the board stays true."""

    def __init__(
        self,
        weighted_scorers: Sequence[WeightedScorer],
        classes: Sequence[tuple[Hashable, ...]],
        sizes: Sequence[int],
    ) -> None:
        self._members = [
            [
                (weighted.scorer, weighted.unit, group)
                for weighted, group in zip(weighted_scorers, groups, strict=True)
            ]
            for groups in classes
        ]
        self._sizes = sizes
        self._room_after = [sum(sizes[index + 1 :]) for index in range(len(sizes))]
        self._counts = [0] * len(sizes)
        self._best: list[int] | None = None
        self._best_gain = 0

    def better_than(self, taken: Sequence[int]) -> list[int] | None:
        steps = [index for index, count in enumerate(taken) for _ in range(count)]
        for index in steps:
            self._shift(index, +1)
            self._best_gain += self._gain(index)
        self._descend(0, len(steps), 0)
        for index in steps:
            self._shift(index, -1)
        return self._best

    def _descend(self, first: int, left: int, gain: int) -> None:
        """Try each class as the next one to give up pods, and each number of them."""
        if not left:
            if gain > self._best_gain:
                self._best, self._best_gain = list(self._counts), gain
            return
        for index in range(first, len(self._sizes)):
            most = min(self._sizes[index], left)
            if most + self._room_after[index] < left:
                return
            total = gain
            for count in range(1, most + 1):
                total += self._gain(index)
                self._shift(index, -1)
                self._counts[index] = count
                self._descend(index + 1, left - count, total)
            for _ in range(most):
                self._shift(index, +1)
            self._counts[index] = 0

    def _gain(self, index: int) -> int:
        return sum(scorer.score(group) * unit for scorer, unit, group in self._members[index])

    def _shift(self, index: int, by: int) -> None:
        for scorer, _, group in self._members[index]:
            scorer.shift(group, by)
