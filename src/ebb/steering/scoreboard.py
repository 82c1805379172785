"""Keeps the best candidate at hand while pods are taken and put back.

All tiers are packed into one integer, the first in the highest bits, so that adding and comparing
integers adds and compares score vectors. Pods that no scorer tells apart form a *cell*. A scorer
with few groups (zones) would touch a third of all cells at each step, so such scorers split the
cells into *lanes* instead: each lane has a heap of its own, and their scores are its offset.
A step costs O(lanes + changed cells * log cells).
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Any, NamedTuple

from ebb.model.objects import Pod
from ebb.model.reasons import Reason
from ebb.steering.framework import Scorer
from ebb.steering.stock import youngest_first

_LEVEL_BITS = 64
_RANK_BITS = 32
_RANK_MASK = (1 << _RANK_BITS) - 1
_MAX_LANES = 24


class WeightedScorer(NamedTuple):
    """A scorer with its level and weight. A higher level outranks any sum of the lower ones."""

    scorer: Scorer[Any]
    level: int
    weight: int

    @property
    def unit(self) -> int:
        return self.weight << (self.level * _LEVEL_BITS)


@dataclass(slots=True, eq=False)
class _Lane:
    heap: list[int] = field(default_factory=list)
    score: int = 0


@dataclass(slots=True, eq=False)
class ScoreCell:
    """Pods in the order in which they are taken."""

    groups: tuple[Hashable, ...]
    ranks: list[int] = field(default_factory=list)
    taken: int = 0
    closed: bool = False
    score: int = 0
    entry: int | None = None
    lane: _Lane = field(init=False)


class _Column:
    """One scorer's scores, for the groups that have a candidate left."""

    __slots__ = ("by_score", "dirty", "left", "members", "scorer", "scores", "splits_lanes", "unit")

    def __init__(self, weighted: WeightedScorer) -> None:
        self.scorer = weighted.scorer
        self.unit = weighted.unit << _RANK_BITS
        self.splits_lanes = False
        self.members: dict[Hashable, list[Any]] = {}
        self.left: dict[Hashable, int] = {}
        self.scores: dict[Hashable, int] = {}
        self.by_score: dict[int, set[Hashable]] = {}
        self.dirty: set[Hashable] = set()


class Scoreboard:
    """The candidates of one choice, by score."""

    def __init__(self, weighted_scorers: Sequence[WeightedScorer], pods: Iterable[Pod]) -> None:
        self.weighted_scorers = weighted_scorers
        self.work = 0
        """Scores computed so far: a measure of effort that needs no clock."""
        self._pods = sorted(pods, key=youngest_first)
        self._columns = [_Column(weighted) for weighted in weighted_scorers]
        cells: dict[tuple[Hashable, ...], ScoreCell] = {}
        self._cell_of_rank: list[ScoreCell] = []
        grouped = [map(weighted.scorer.group, self._pods) for weighted in weighted_scorers]
        for rank, (_, *groups) in enumerate(zip(self._pods, *grouped, strict=True)):
            key = tuple(groups)
            cell = cells.get(key) or cells.setdefault(key, ScoreCell(key))
            cell.ranks.append(rank)
            self._cell_of_rank.append(cell)
        self.cells = list(cells.values())
        self._moved = set(self.cells)
        self._lanes = self._lay_out()

    def best(self) -> ScoreCell:
        """The open cell whose next pod should go. There must be one."""
        self._refresh()
        cell_of_rank = self._cell_of_rank
        leaders = []
        for lane in self._lanes:
            heap = lane.heap
            while heap and cell_of_rank[heap[0] & _RANK_MASK].entry != heap[0]:
                heappop(heap)
            if heap:
                leaders.append(heap[0] - lane.score)
        return cell_of_rank[min(leaders) & _RANK_MASK]

    def worth(self, cell: ScoreCell) -> int:
        """What taking the cell's next pod gains, asked of the scorers afresh."""
        pairs = zip(self._columns, cell.groups, strict=True)
        return sum(column.scorer.score(group) * column.unit for column, group in pairs)

    def reasons(self, cell: ScoreCell) -> list[Reason]:
        """One reason from each scorer that prefers this cell to another. Call it after `best`."""
        return [
            column.scorer.reason(group)
            for column, group in zip(self._columns, cell.groups, strict=True)
            if len(column.by_score) > 1 and column.scores[group] > min(column.by_score)
        ]

    def take(self, cell: ScoreCell) -> Pod:
        self._shift(cell, -1)
        return self._pods[cell.ranks[cell.taken - 1]]

    def put_back(self, cell: ScoreCell) -> None:
        self._shift(cell, +1)

    def put_back_all_but(self, kept: Mapping[ScoreCell, int]) -> None:
        for cell in self.cells:
            for _ in range(cell.taken - kept.get(cell, 0)):
                self.put_back(cell)

    def set_closed(self, cells: Iterable[ScoreCell], closed: bool) -> None:
        """A closed cell is never the best."""
        for cell in cells:
            cell.closed = closed
            self._moved.add(cell)

    def _shift(self, cell: ScoreCell, by: int) -> None:
        cell.taken -= by
        self._moved.add(cell)
        for column, group in zip(self._columns, cell.groups, strict=True):
            column.dirty.update(column.scorer.shift(group, by))
            left = column.left[group] = column.left[group] + by
            if left == 0 or left == by:
                column.dirty.add(group)

    def _refresh(self) -> None:
        moved = self._moved
        for column in self._columns:
            if column.dirty:
                self._rescore(column)
        for cell in moved:
            entry = None
            if cell.taken < len(cell.ranks) and not cell.closed:
                entry = cell.ranks[cell.taken] - cell.score
                if entry != cell.entry:
                    heappush(cell.lane.heap, entry)
            cell.entry = entry
        moved.clear()

    def _rescore(self, column: _Column) -> None:
        scores, by_score, left = column.scores, column.by_score, column.left
        score = column.scorer.score
        self.work += len(column.dirty)
        for group in column.dirty:
            if group not in scores:
                continue
            old, new = scores[group], score(group) if left[group] else None
            if (peers := by_score.get(old)) is not None and group in peers:
                if new == old:
                    continue
                peers.remove(group)
                if not peers:
                    del by_score[old]
            if new is None:
                continue
            if new in by_score:
                by_score[new].add(group)
            else:
                by_score[new] = {group}
            if new != old:
                scores[group] = new
                change = (new - old) * column.unit
                for member in column.members[group]:
                    member.score += change
                if not column.splits_lanes:
                    self._moved.update(column.members[group])
        column.dirty.clear()

    def _lay_out(self) -> list[_Lane]:
        for index, column in enumerate(self._columns):
            for cell in self.cells:
                group = cell.groups[index]
                column.members.setdefault(group, []).append(cell)
                column.left[group] = column.left.get(group, 0) + len(cell.ranks)
            column.scores = dict.fromkeys(column.members, 0)
            column.dirty = set(column.members)

        splitting: list[int] = []
        lane_keys: list[tuple[Hashable, ...]] = [()] * len(self.cells)
        for index, column in sorted(
            enumerate(self._columns), key=lambda item: len(item[1].members)
        ):
            if len(column.members) > _MAX_LANES:
                break
            pairs = zip(lane_keys, self.cells, strict=True)
            finer = [(*key, cell.groups[index]) for key, cell in pairs]
            if len(set(finer)) <= _MAX_LANES:
                lane_keys = finer
                splitting.append(index)

        lanes = {key: _Lane() for key in dict.fromkeys(lane_keys)}
        for key, cell in zip(lane_keys, self.cells, strict=True):
            cell.lane = lanes[key]
        for position, index in enumerate(splitting):
            column = self._columns[index]
            column.splits_lanes = True
            column.members = {}
            for key, lane in lanes.items():
                column.members.setdefault(key[position], []).append(lane)
        return list(lanes.values())
