import pytest

from ebb.steering.spreads.rollout import awaits_scheduler
from harness import builders as b
from harness.reference.rollouts import OWN_REVISION, ZONES, chances, mid_rollout, old_after

# Pods going, replicas, surge, old pods, new pods; then the old pods that may remain.
STEPS = {
    "room is made where new pods lack": ((1, 6, 1, "aabbcc", "a"), {"aabcc", "aabbc"}),
    "old pods keep new ones out of a full zone": ((3, 9, 3, "aabcc", "aabbccc"), {"cc"}),
    "a zone's last Ready pod stays": ((1, 6, 2, "abc", "aabbC"), {"ac", "bc"}),
    "a zone goes empty for a step, not for good": ((1, 3, 1, "abc", "a"), {"ab", "ac"}),
    "the total stays even once all are placed": ((1, 7, 2, "ab", "aaabbcc"), {"b"}),
}


@pytest.mark.parametrize("hard", [True, False])
@pytest.mark.parametrize(("step", "answers"), STEPS.values(), ids=STEPS)
def test_one_step(step, answers, hard):
    assert old_after(*step, hard=hard) in answers


@pytest.mark.parametrize("ready", ZONES)
def test_with_match_label_keys_the_old_pod_beside_a_ready_new_one_goes(ready):
    assert old_after(1, 3, 1, "abc", ready, **OWN_REVISION) == ZONES.replace(ready, "")


@pytest.mark.parametrize("rollout", [(5, 1, 0), (6, 0, 1), (7, 2, 1), (8, 2, 0), (9, 3, 2)])
def test_no_choice_of_the_scheduler_skews_a_rollout_or_empties_a_zone(rollout):
    assert chances(*rollout) == (0, 0)


@pytest.mark.parametrize("own_revision", [False, True])
@pytest.mark.parametrize("rollout", [(3, 0, 1), (4, 1, 1), (5, 2, 1)])
def test_where_harm_cannot_be_ruled_out_no_victims_make_it_less_likely(rollout, own_revision):
    best = chances(*rollout, own_revision=own_revision, is_best=True)
    assert 0 < sum(chances(*rollout, own_revision=own_revision)) == pytest.approx(sum(best))


@pytest.mark.parametrize(
    ("surge", "new", "fields", "waits"),
    [
        (2, "", {}, True),
        (2, "A-", {}, True),
        (2, "AB", {}, False),
        (2, "A!", {}, False),
        (0, "", {}, False),
        (2, "A-", OWN_REVISION, False),
        (2, "A-", {"key": b.HOST}, False),
    ],
)
def test_a_step_waits_only_for_placements_that_it_depends_on(surge, new, fields, waits):
    assert awaits_scheduler(*mid_rollout(6, surge, "aabbcc", new, **fields), 6) == waits


def test_a_step_waits_for_the_placements_of_a_step_that_the_cache_has_yet_to_show():
    assert awaits_scheduler(*mid_rollout(6, 2, "aabbcc", "ab"), 5)
