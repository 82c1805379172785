import random

import pytest

from ebb.model.settings import Settings
from ebb.model.whatif import WhatIf
from ebb.scheduling.profile import DEFAULT_SCHEDULERS
from ebb.steering.framework import Rule, ScaleDown
from ebb.steering.profiles import resolve_profiles
from ebb.steering.scoreboard import Scoreboard, WeightedScorer
from harness import builders as b
from harness.reference.tier_one import Objective, chosen_and_least, random_case


@pytest.mark.parametrize("mix", ["one", "zone+host", "any"])
def test_tier_one_is_at_its_minimum(mix):
    for seed in range(200):
        chosen, least = chosen_and_least(*random_case(seed, mix))
        assert chosen == least, seed


@pytest.mark.parametrize("seed", range(30))
def test_every_prefix_of_a_full_order_is_best_under_one_spread(seed):
    manifests, _ = random_case(seed, "one", most_pods=9)
    order = [victim.pod.name for victim in b.chooser(b.cluster(manifests)).full_order().victims]
    objective = Objective(manifests)
    for count in range(1, len(order)):
        assert objective.without(order[:count]) == objective.least(order, count)


def test_the_scoreboard_agrees_with_fresh_scores_and_scores_with_penalties():
    for seed in range(150):
        rng = random.Random(seed)
        state = b.cluster(random_case(seed, "any", most_pods=30, max_nodes=30)[0])
        pods = b.chooser(state).pods
        scale_down = ScaleDown(state.owner_of(pods[0]), pods, WhatIf(state), b.NOW)
        scorers = [
            scorer
            for entry in resolve_profiles(Settings(), DEFAULT_SCHEDULERS, {})["default"]
            for scorer in entry.plugin.scorers(scale_down)
        ]
        board = Scoreboard(
            [WeightedScorer(scorer, rng.randrange(4), rng.randint(1, 3)) for scorer in scorers],
            pods,
        )
        for _ in range(40):
            open_cells = [cell for cell in board.cells if cell.taken < len(cell.ranks)]
            used = [cell for cell in board.cells if cell.taken]
            if used and (not open_cells or rng.random() < 0.35):
                board.put_back(rng.choice(used))
                continue
            assert board.worth(board.best()) == max(map(board.worth, open_cells)), seed
            cell = rng.choice(open_cells)
            pairs = zip(scorers, cell.groups, strict=True)
            rules = [
                (scorer, scorer.penalty() - scorer.score(g))
                for scorer, g in pairs
                if isinstance(scorer, Rule)
            ]
            board.take(cell)
            assert all(rule.penalty() == expected for rule, expected in rules), seed
