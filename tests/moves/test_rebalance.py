import copy
import random

import pytest

from ebb.moves.rebalance import plan_rebalance
from ebb.moves.run_state import RunState
from ebb.moves.scope import Scope
from harness import builders as b
from harness.cases.drains import BROKEN, KEEP, skewed
from harness.cases.random_plan import random_plan_case
from harness.reference.slow_fit import World
from harness.reference.tier_one import Objective
from harness.views import view

FENCE = b.taint("status-taint.cluster-autoscaler.kubernetes.io/ebb-fence")


def rebalanced(*parts, most=None, preferences=False, **options):
    return plan_rebalance(view(*parts, **options), preferences, most)


@pytest.mark.parametrize(("parts", "fewest"), BROKEN.values(), ids=BROKEN)
def test_required_rules_are_mended_with_the_fewest_evictions(parts, fewest):
    plan = rebalanced(parts)
    assert (len(plan.evictions), plan.left) == (fewest, [])


def test_preferences_are_mended_only_when_asked():
    assert rebalanced(skewed(hard=False)) == ([], [], False)
    assert len(rebalanced(skewed(hard=False), preferences=True).evictions) == 4


def test_a_soft_spread_is_made_sure_by_a_taint():
    first = rebalanced(skewed(hard=False), preferences=True).evictions[0]
    assert first.keep_off == ("a1",)
    plan = rebalanced(skewed(hard=False), preferences=True, max_tainted=0)
    assert (plan.evictions, b.codes(plan.left[0].reasons)) == ([], ["unsafe-landing"])


def two_zones(other, *more, pod=()):
    web = b.workload("web", [b.at("a1", **dict(pod))] * 3, spreads=[b.spread("web")])
    return [b.node("a1"), other, web, *more]


@pytest.mark.parametrize(
    ("parts", "code"),
    [
        (two_zones(b.node("b1"), b.ebbing_state("b1")), "would-refill"),
        (two_zones(b.node("b1", annotations={"kube-ebb.io/emptied": b.OLD})), "would-refill"),
        (two_zones(b.node("b1", cpu="50m")), "no-better-node"),
        (two_zones(b.node("b1"), pod={"annotations": KEEP}), "opted-out"),
        (two_zones(b.node("b1"), b.budget("web", "web", 0)), "budget-spent"),
    ],
)
def test_what_stays_broken_says_why(parts, code):
    plan = rebalanced(parts)
    assert (plan.evictions, b.codes(plan.left[0].reasons)) == ([], [code])


def test_other_namespaces_are_left_alone():
    assert rebalanced(skewed(), run=RunState(Scope(namespace="shop"))) == ([], [], False)


def test_a_cap_on_evictions_says_that_more_is_left():
    assert [rebalanced(skewed(), most=limit).is_cut_short for limit in (3, 4, 5)] == [
        True,
        False,
        False,
    ]


def scrambled(seed):
    """Pods are moved without regard to their rules."""
    rng, manifests = random.Random(seed), random_plan_case(8000 + seed, 7)
    names = [manifest["metadata"]["name"] for manifest in manifests if manifest["kind"] == "Node"]
    for pod in (
        manifest for manifest in manifests if manifest["kind"] == "Pod" and rng.random() < 0.4
    ):
        pod["spec"]["nodeName"] = rng.choice(names[:3])
    return manifests


def landings(manifests, repair):
    """Each cluster that the scheduler could make of this eviction, by the slow filters."""
    fenced = copy.deepcopy(manifests)
    world = World(fenced)
    for name in repair.keep_off:
        world.nodes[name]["spec"]["taints"].append(FENCE)
    [pod] = [pod for pod in world.pods if pod["metadata"]["name"] == repair.move.pod.name]
    world.pods.remove(pod)
    for name in (node for node in world.nodes if world.fits(pod, node)):
        moved = {**pod, "spec": {**pod["spec"], "nodeName": name}}
        yield [
            moved if manifest["metadata"] == pod["metadata"] else manifest for manifest in manifests
        ]


def test_wherever_a_replacement_lands_matters_improve_and_so_it_ends():
    evictions = 0
    for seed in range(25):
        manifests, rng = scrambled(seed), random.Random(seed)
        while found := rebalanced(manifests, most=1).evictions:
            before, outcomes = Objective(manifests).without(()), list(landings(manifests, *found))
            for after in (Objective(outcome).without(()) for outcome in outcomes):
                assert all(map(int.__le__, after, before)), seed
                assert after != before, seed
            manifests, evictions = rng.choice(outcomes), evictions + 1
    assert evictions > 25
