"""A simulation pool by pool: each one's setting and cost, today and with ebb."""

from collections import Counter
from statistics import fmean

from ebb.autoscalers.registry import in_own_words
from ebb.cli.commands.simulate.answer import Answer
from ebb.model.markers import NODE_POOL
from ebb.model.money import Money, as_parts
from ebb.model.node_kinds import pool_name
from ebb.model.objects import Node
from ebb.model.settings import NodeAutoscaler
from ebb.simulation.recommendation.frontier import Point
from ebb.simulation.recommendation.settings import autoscaler_of
from ebb.simulation.setup import Setup

_MOST_ROWS = 12


class _Pools:
    """NodePools and node groups by name, the dearest first. Nodes of neither have the name ""."""

    def __init__(self, answer: Answer) -> None:
        self._answer = answer
        view = answer.start.now
        self.nodes: dict[str, list[Node]] = {}
        self._hourly: dict[str, float] = {}
        for node in view.cluster.nodes.values():
            name = pool_name(node) or ""
            self.nodes.setdefault(name, []).append(node)
            self._hourly[name] = self._hourly.get(name, 0) + view.catalog.price_of(node)
        # The model may launch nodes in a pool that has none now.
        played = [answer.today, answer.chosen or answer.today]
        names = {
            *self.nodes,
            *(n for each in played for run in each.runs for n in run.cost_by_pool),
        }
        self.names = sorted(names, key=lambda name: (-self._hourly.get(name, 0), name))

    def cost_now(self, name: str) -> Money:
        return self._answer.start.pricing.monthly(self._hourly.get(name, 0))

    def bill(self, name: str, point: Point) -> Money:
        cost = fmean(run.cost_by_pool.get(name, 0) for run in point.runs)
        return self._answer.comparison.monthly(cost)

    def setting(self, name: str, setup: Setup) -> str:
        start, nodes = self._answer.start, self.nodes.get(name, [])
        autoscalers = Counter(map(start.now.autoscalers.of, nodes))
        if autoscalers.keys() == {NodeAutoscaler.NONE}:
            return "no autoscaler"
        key = nodes[0].labels.get(NODE_POOL, "") if nodes else name
        key = key if key in setup.pools else ""
        tuning = setup.tunings.get(key, setup.tuning)
        return in_own_words(tuning, autoscaler_of(key, setup, start.autoscaler))


def pool_table(answer: Answer) -> list[list[str]]:
    """The first row has the headings. A sample is too small to give each pool its own bill."""
    pools, today, chosen = _Pools(answer), answer.today, answer.chosen
    names, pricing = pools.names, answer.start.pricing
    shown = names if len(names) <= _MOST_ROWS else names[: _MOST_ROWS - 1]
    rest = names[len(shown) :]
    groups = [[name] for name in shown] + ([rest] if rest else [])

    def settings(setup: Setup) -> list[str]:
        return [pools.setting(first, setup) if not more else "" for first, *more in groups]

    def money(amounts: dict[str, Money]) -> list[str]:
        sums = (sum(amounts[name].amount for name in group) for group in groups)
        return [each.number for each in as_parts([Money(each, pricing) for each in sums])]

    columns = {
        "Pool": [f"{len(rest)} others" if each is rest else each[0] or "(none)" for each in groups],
        "Nodes": [f"{sum(len(pools.nodes.get(name, ())) for name in each):,}" for each in groups],
        "Setting today": settings(today.trial.setup),
    }
    if chosen and settings(chosen.trial.setup) != columns["Setting today"]:
        pairs = zip(columns["Setting today"], settings(chosen.trial.setup), strict=True)
        columns["Set it to"] = [new if new != old else "" for old, new in pairs]
    columns["Now"] = money({name: pools.cost_now(name) for name in names})
    if not answer.start.sampled_nodes:
        columns["Without ebb"] = money({name: pools.bill(name, today) for name in names})
        if chosen and chosen.trial != today.trial:
            heading = answer.chosen_name.capitalize()
            columns[heading] = money({name: pools.bill(name, chosen) for name in names})
    return [[*columns], *map(list, zip(*columns.values(), strict=True))]


def pools_data(answer: Answer) -> list[dict[str, object]]:
    pools = _Pools(answer)

    def played(name: str, point: Point | None) -> dict[str, object] | None:
        if point is None:
            return None
        bill = None if answer.start.sampled_nodes else pools.bill(name, point).data()
        return {"setting": pools.setting(name, point.trial.setup), "monthlyCost": bill}

    return [
        {
            "pool": name or None,
            "nodes": len(pools.nodes.get(name, ())),
            "currentMonthlyCost": pools.cost_now(name).data(),
            "today": played(name, answer.today),
            "chosen": played(name, answer.chosen),
        }
        for name in pools.names
    ]
