"""What keeps the nodes: as data, and as sentences and tables for the terminal and the page."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from ebb.advice.blockers.grouping import Blocker, Key
from ebb.advice.blockers.patches import Fix
from ebb.advice.blockers.ranking import BlockerRanking
from ebb.advice.blockers.trials import Gain
from ebb.advice.blockers.waiving import WaiverResult
from ebb.advice.savings import Savings
from ebb.cli.commands.plan.totals import Totals
from ebb.cli.output.fixes import yaml_lines
from ebb.model.money import Money, Pricing
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.moves.consolidation.plan import Plan

_NO_ROOM = "the other nodes have no room for their pods"


class Row(NamedTuple):
    """One blocker. The first of a step has the step's figures."""

    step: str
    nodes: str
    saving: str
    alone: str
    keeps: str
    cause: str
    workload: str


class Remainder(NamedTuple):
    """The nodes that one cause keeps after the last step."""

    nodes: int
    cause: str
    detail: str


class PlanReport(NamedTuple):
    """A plan, with what keeps its other nodes."""

    savings: Savings
    ranking: BlockerRanking
    waived: WaiverResult | None = None

    @property
    def plan(self) -> Plan:
        return self.savings.plan

    @property
    def pricing(self) -> Pricing:
        return self.savings.view.catalog.pricing

    @property
    def warnings(self) -> list[Reason]:
        return self.savings.warnings

    @property
    def totals(self) -> Totals:
        return Totals(self.savings, self.waived)

    def data(self) -> dict[str, object]:
        ranking, steps = self.ranking, self._step_numbers()
        waived = None
        if self.waived:
            lifted = [*map(_key_data, self.waived.lifted)]
            waived = {"blockers": lifted, **self._gain_data(self.waived.gain)}
        return {
            **self.totals.data(),
            "steps": [
                {
                    "blockers": [*map(_key_data, step.keys)],
                    **self._gain_data(step.gain),
                    "proof": "new-plan" if step.has_own_plan else "further-drains",
                }
                for step in ranking.steps
            ],
            "blockers": [self._blocker_data(key, steps.get(key)) for key in self.keys()],
            "triedEveryCure": ranking.is_complete,
            "waived": waived,
        }

    def keys(self) -> list[Key]:
        """The blockers of the steps come first, and then those that keep the most nodes."""
        blockers = self.ranking.blockers
        by_size = sorted(blockers, key=lambda key: (-len(blockers[key].nodes), str(key)))
        every = dict.fromkeys([*self._step_numbers(), *by_size])
        return [key for key in every if key.cause != Code.NO_ROOM]

    def outlook(self) -> str:
        steps = self.ranking.steps
        if not steps:
            return ""
        amounts = (self.pricing.monthly(step.gain.saving).as_printed for step in steps)
        more = Money(sum(amounts), self.pricing)
        lifted = counted(sum(len(step.keys) for step in steps), "blocker")
        freed = {node for step in steps for node in step.gain.frees}
        replaced = {node for step in steps for node in step.gain.replaces} - freed
        swaps = f", and replace {counted(len(replaced), 'node')}" if replaced else ""
        text = f"Fixing {lifted} would add {more}{swaps}."
        return f"{text} Each step counts on those above it." if len(steps) > 1 else text

    @property
    def headers(self) -> Row:
        money = f"{self.pricing.currency}/MONTH"
        return Row("STEP", "FREES", money, "ALONE", "KEEPS", "CAUSE", "WORKLOAD")

    def rows(self) -> Iterator[tuple[Key, Row]]:
        """One row for each blocker that is part of a step."""
        for number, step in enumerate(self.ranking.steps, 1):
            figures = str(number), str(step.gain.nodes), self._number(step.gain.saving)
            for index, key in enumerate(step.keys):
                yield key, self._row(key, ("+", "", "") if index else figures)

    def other_rows(self) -> Iterator[tuple[Key, Row]]:
        in_steps = self._step_numbers()
        return ((key, self._row(key, ("", "", ""))) for key in self.keys() if key not in in_steps)

    def fix(self, key: Key) -> Fix | None:
        return self.ranking.fixes.get(key)

    def advice(self, key: Key) -> str:
        fix = self.fix(key)
        return f"{fix.advice if fix else self.ranking.blockers[key].example.message}."

    def fix_lines(self, key: Key) -> list[str]:
        """The YAML, and the commands for what no manifest reaches."""
        fix = self.fix(key)
        if fix is None:
            return []
        return yaml_lines(fix) + (_commands(fix) if fix.needs_commands else [])

    def staying(self) -> str:
        count = len({node for each in self._left() for node in each.nodes} - self.going())
        then = "After the last step, " if self.ranking.steps else ""
        text = f"{then}{counted(count, 'node')} {'stays' if count == 1 else 'stay'}"
        if sum(each.nodes for each in self.remainders()) > count:
            text += ", some for several causes"
        if not any(self.fix(blocker.key) for blocker in self._left()):
            return f"{text}:"
        if self.ranking.is_complete:
            return f"{text}. No fix that ebb can try frees them:"
        return f"{text}. Not every fix was tried, so ask with --waive:"

    def remainders(self) -> list[Remainder]:
        by_cause: dict[str, list[Blocker]] = {}
        for blocker in sorted(self._left(), key=lambda blocker: -len(blocker.nodes)):
            by_cause.setdefault(blocker.key.cause, []).append(blocker)
        remainders = [
            Remainder(len({node for each in alike for node in each.nodes}), cause, _detail(alike))
            for cause, alike in by_cause.items()
        ]
        return sorted(remainders, key=lambda remainder: (-remainder.nodes, remainder.cause))

    def going(self) -> set[str]:
        """The nodes that are being removed already."""
        going = (each for each in self.ranking.left if each.key.cause == Code.ALREADY_GOING)
        return {node for blocker in going for node in blocker.nodes}

    def _left(self) -> list[Blocker]:
        """The blockers of the nodes that stay. A node that is already going does not count."""
        going = self.going()
        return [blocker for blocker in self.ranking.left if not going.issuperset(blocker.nodes)]

    def _step_numbers(self) -> dict[Key, int]:
        steps = enumerate(self.ranking.steps, 1)
        return {key: number for number, step in steps for key in step.keys}

    def _number(self, hourly: float | None) -> str:
        return "?" if hourly is None else self.pricing.monthly(hourly).number

    def _row(self, key: Key, figures: tuple[str, str, str]) -> Row:
        alone = self._number(self.ranking.alone.get(key)) if self.fix(key) else ""
        keeps = str(len(self.ranking.blockers[key].nodes))
        return Row(*figures, alone, keeps, key.cause, str(key.subject or ""))

    def _gain_data(self, gain: Gain) -> dict[str, object]:
        saving = self.pricing.monthly(gain.saving).data()
        nodes = {"frees": gain.frees, "insteadOf": gain.instead_of, "replaces": gain.replaces}
        return {key: list(names) for key, names in nodes.items()} | {"saving": saving}

    def _blocker_data(self, key: Key, step: int | None) -> dict[str, object]:
        blocker, fix = self.ranking.blockers[key], self.fix(key)
        alone = self.ranking.alone.get(key)
        return {
            **_key_data(key),
            "message": blocker.example.message,
            "nodes": sorted(blocker.nodes),
            "step": step,
            "alone": None if alone is None else self.pricing.monthly(alone).data(),
            "cure": _fix_data(fix) if fix else None,
        }


def _commands(fix: Fix) -> list[str]:
    return [shlex.join(command) for command in fix.commands]


def _fix_data(fix: Fix) -> dict[str, object]:
    return {
        "advice": fix.advice,
        "yaml": "".join(f"{line}\n" for line in yaml_lines(fix)) or None,
        "commands": _commands(fix),
        "owner": str(fix.owner) if fix.owner else None,
    }


def _key_data(key: Key) -> dict[str, object]:
    return {"cause": str(key.cause), "workload": str(key.subject) if key.subject else None}


def _detail(alike: list[Blocker]) -> str:
    if alike[0].key.cause == Code.NO_ROOM:
        return _NO_ROOM
    subjects = [str(blocker.key.subject) for blocker in alike if blocker.key.subject]
    return listed(subjects, 2) if len(subjects) > 1 else alike[0].example.message
