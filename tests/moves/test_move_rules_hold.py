"""Whatever happens, in whatever order, the rules in `next_step`'s docstring hold."""

import random
from collections import Counter

import pytest

from ebb.model.moves import surge_of
from ebb.model.times import format_time
from ebb.moves.surge.next_step import next_step
from ebb.moves.surge.steps import Action, Asker, EvictionAnswer, Situation
from harness import builders as b
from harness.reference.moving_world import DRAINED, World

HOLD_SECONDS, STORMY_SECONDS, CALM_SECONDS = 40, 200, 700
SPOT_SECONDS = 120 - 30
# Whether it asks in this second. Without one, a run of ebb's moves the pods.
EVICTORS = {
    "kubectl": lambda second: second % 5 == 0,
    "with pauses": lambda second: second % 70 < 20 and second % 5 == 0,
    "rarely": lambda second: second % 30 == 0,
    "once": lambda second: second == 0,
    "gives up": lambda second: second < 25 and second % 5 == 0,
    "ebb's own run": None,
}


class Story:
    """A drain, with random faults at first. Each step is checked as it is taken."""

    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self.evictor = draw.choice(list(EVICTORS))
        self.is_spot = bool(EVICTORS[self.evictor]) and draw.random() < 0.15
        labels = {"karpenter.sh/capacity-type": "spot"} if self.is_spot else {}
        node = b.node(DRAINED, labels=labels, unschedulable=draw.random() < 0.7)
        replicas = draw.choice([1, 2, 3, 4, 8])
        places = [DRAINED, *draw.choices([DRAINED, DRAINED, "n2"], k=replicas - 1)]
        strategies = [(1, 0), (1, 0), (3, 0)] + [(1, 1), (2, 1)] * (replicas > 1)
        # A run's moves that evict first are the executor's own.
        strategies += [(0, 1)] * (replicas > 1 and bool(EVICTORS[self.evictor]))
        self.world = World(places, *draw.choice(strategies), draw.choice([0, 0, 7]), node)
        self.world.starts_in = draw.choice([1, 4, 20, 10_000])
        if draw.random() < 0.3:
            self.world.restart_ready_times()
        self.floor = replicas - self.world.unavailable
        self.stale, self.blind_since, self.down_for = None, None, 0
        self.has_paused = False
        """No hold is stored while the cache is stale, so its start is not known afterwards."""
        self.has_rolled, self.last_progress = False, self.world.now
        self.starts, self.first_asked, self.given_up, self.seen = Counter(), {}, set(), Counter()

    def play(self):
        world = self.world
        for second in range(STORMY_SECONDS + CALM_SECONDS):
            if second == STORMY_SECONDS:
                world.heal()
                self.stale, self.blind_since, self.down_for = None, None, 0
            elif second < STORMY_SECONDS:
                self.strike()
            elif not world.pods(DRAINED):
                break
            self.down_for -= 1
            if self.down_for < 0:
                self.act(second)
            world.tick()
            assert len(world.detached()) <= world.surge
        # Rules 2 and 3: every move ends, and an evictor that keeps asking gets every pod.
        assert world.detached() == []
        assert self.evictor in ("once", "gives up") or world.pods(DRAINED) == []
        assert self.has_rolled or world.deleted_ready == []

    def strike(self):
        world, chance = self.world, self.draw.random()
        if chance < 0.01:
            self.down_for = self.draw.choice([2, 15])
            if not EVICTORS[self.evictor] and not self.stale and self.draw.random() < 0.5:
                self.look(Situation(ending="the run has stopped"))
        elif chance < 0.02:
            self.stale = self.stale or world.cluster.frozen()
        elif chance < 0.06:
            self.stale = self.blind_since = None
        elif chance < 0.07:
            world.fails_after = self.draw.choice([None, 3])
        elif chance < 0.073 and not self.has_rolled:
            self.has_rolled = True
            world.roll_out()

    def act(self, second):
        asks = EVICTORS[self.evictor]
        if self.stale:
            self.blind_since = self.blind_since or self.world.now
        self.look(self.situation(Asker.NOBODY if asks else Asker.RUN))
        if asks and asks(second):
            self.burst()

    def situation(self, asker):
        return Situation(asker, HOLD_SECONDS, run_seconds=60, blind_since=self.blind_since)

    def look(self, situation):
        world = self.world
        for key in sorted(pod.key for pod in world.pods(DRAINED)):
            if (pod := world.cluster.pods.get(key)) is None:
                continue
            view = self.stale or world.cluster
            step = next_step(view, view.pods[key], world.now, situation)
            if self.stale:
                assert step.action is Action.WAIT, "rule 4"
            else:
                self.take(pod, step)

    def burst(self):
        """Any replica may answer, so all answers come from one state of the cluster."""
        world, view = self.world, self.stale or self.world.cluster.frozen()
        pods = self.draw.sample(world.pods(DRAINED), len(world.pods(DRAINED)))
        for pod in pods:
            step = next_step(view, view.pods[pod.key], world.now, self.situation(Asker.EVICTOR))
            since = self.first_asked.setdefault(pod.key, world.now)
            if self.is_spot and self.evictor == "kubectl" and not self.has_paused:
                assert step.action is Action.ADMIT or world.now < since + SPOT_SECONDS, "rule 5"
            if step.verdict is EvictionAnswer.ERROR:
                assert world.now >= self.blind_since + HOLD_SECONDS, "rule 4"
                self.blind_since = world.now
            if self.stale:
                self.has_paused = True
                assert step.verdict in (
                    EvictionAnswer.WAIT,
                    EvictionAnswer.ERROR,
                    EvictionAnswer.NOTICE,
                ), "rule 4"
                if step.action is Action.ADMIT:
                    world.evict(pod)
            elif step.action is Action.START:
                # The work behind the answer decides again, one pod at a time.
                step = next_step(world.cluster, pod, world.now, self.situation(Asker.EVICTOR))
                if step.action is not Action.ADMIT:
                    self.take(pod, step)
            else:
                self.take(pod, step)

    def take(self, pod, step):
        world = self.world
        self.seen[step.verdict or step.action] += 1
        before, was_detached = world.available(), surge_of(pod)
        if step.action is Action.FINISH or step.verdict is EvictionAnswer.REPLACED:
            others = sum(other.ready for other in world.pods() if other.key != pod.key)
            assert others >= max(self.floor, 1), "rules 1 and 6"
        if step.action is Action.START:
            self.starts[pod.key] += 1
            assert not EVICTORS[self.evictor] or self.starts[pod.key] <= 1 + self.has_rolled
            assert step.surge.since.startswith(format_time(world.now)[:-1]), "rule 7"
        if step.action is Action.UNDO and step.hold and step.hold.cannot_surge:
            self.given_up.add(pod.key)
        world.apply(pod, step)
        if step.verdict is EvictionAnswer.DEADLINE:
            assert world.now >= self.last_progress + HOLD_SECONDS, "rule 3"
        elif step.verdict is EvictionAnswer.NOTICE:
            assert self.is_spot
        elif step.verdict is EvictionAnswer.CANNOT_SURGE:
            assert pod.key in self.given_up or not world.surge, "rule 6"
            assert world.available() >= world.desired - 1, "rule 1"
        elif step.action in (Action.FINISH, Action.ADMIT) and world.available() < before:
            # A workload that was short before the surge is left no shorter.
            floor = min(self.floor, was_detached.available) if was_detached else self.floor
            assert world.available() >= floor, "rule 1"
            assert not was_detached or was_detached.available >= self.floor, "rule 1"
        if step.action in (Action.FINISH, Action.ADMIT) and was_detached:
            self.last_progress = world.now
        if step.verdict is EvictionAnswer.DEADLINE:
            self.last_progress = world.now


@pytest.mark.parametrize("batch", range(4))
def test_the_rules_hold_through_crashes_outages_slow_starts_rollouts_and_evictors(batch):
    seen = Counter()
    for seed in range(batch * 40, (batch + 1) * 40):
        story = Story(seed)
        try:
            story.play()
        except AssertionError as error:
            raise AssertionError(f"seed {seed}, {story.evictor}") from error
        seen += story.seen
    reached = {
        Action.FINISH,
        Action.UNDO,
        EvictionAnswer.START,
        EvictionAnswer.DEADLINE,
        EvictionAnswer.NOT_NEEDED,
    }
    assert reached <= seen.keys()
