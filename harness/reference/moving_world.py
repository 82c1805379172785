"""One Deployment, second by second, with just enough of Kubernetes to move its pods.

It shares no logic with `next_step`: it only applies the steps, and keeps its own books.
"""

import itertools

from msgspec.structs import replace

from ebb.model.markers import HOLD, SURGE
from ebb.model.refs import Owner, Ref
from ebb.moves.surge.steps import Action
from harness import builders as b

DEPLOYMENT = Ref("Deployment", "default", "x")
DRAINED = "n1"


class World:
    def __init__(self, places, surge, unavailable, min_ready, node):
        parts = b.workload("x", places, strategy=b.rolling(surge, unavailable), min_ready=min_ready)
        self.cluster = b.cluster(node, b.node("n2"), parts)
        self.now, self.desired, self.min_ready = b.NOW, len(places), min_ready
        self.surge, self.unavailable = surge, unavailable
        [self.current] = self.cluster.replica_sets_of(DEPLOYMENT)
        self.starts_in, self.fails_after = 1, None
        """For the pods that are made from now on."""
        self.deleted_ready = []
        """The new pods that their ReplicaSet deleted although they were available."""
        self._template = next(iter(self.cluster.pods.values()))
        self._fates, self._victims, self._numbers = {}, set(), itertools.count(100)

    def pods(self, node=None):
        found = self.cluster.pods.values()
        return [pod for pod in found if node in (None, pod.node_name)]

    def detached(self):
        return [pod for pod in self.pods() if SURGE in pod.annotations]

    def is_available(self, pod):
        return pod.ready and pod.ready_since + self.min_ready <= self.now

    def available(self):
        return sum(map(self.is_available, self.pods()))

    def tick(self):
        self.now += 1
        for pod in self.pods():
            ready_at, fails_at = self._fates.get(pod.uid, (None, None))
            if self.now == ready_at:
                self.cluster.put(replace(pod, ready=True, ready_since=self.now))
            elif self.now == fails_at:
                lost = {"ready": False, "ready_since": None, "lost_readiness": self.now}
                self.cluster.put(replace(pod, **lost))
        self._roll()
        self._sync_replica_sets()

    def restart_ready_times(self):
        """As after a blip: Ready, and not available until their minReadySeconds are over."""
        for pod in self.pods():
            self.cluster.put(replace(pod, ready_since=self.now))

    def heal(self):
        self.starts_in, self.fails_after = 1, None
        self._fates = {pod.uid: (self.now + 1, None) for pod in self.pods() if not pod.ready}

    def roll_out(self):
        name = f"x-r{next(self._numbers)}"
        self.current = replace(self.current, ref=self.current.ref._replace(name=name), uid=name)
        self._resize(self.current, 0)

    def evict(self, pod):
        self.cluster.remove(pod.ref)

    def apply(self, pod, step):
        notes = {key: value for key, value in pod.annotations.items() if key != HOLD}
        notes |= {HOLD: step.hold.text} if step.hold else {}
        owner = pod.owner
        if step.action is Action.START:
            notes[SURGE] = step.surge.text
            owner = Owner(DEPLOYMENT, self.cluster.workloads[DEPLOYMENT].uid)
        elif step.action is Action.UNDO:
            del notes[SURGE]
            owner = self._template.owner
            self._victims = {step.victim.uid} if step.victim else set()
        self.cluster.put(replace(pod, annotations=notes, owner=owner))
        if step.action in (Action.FINISH, Action.ADMIT):
            self.evict(pod)
        if step.action is Action.UNDO:
            self._sync_replica_sets()

    def _resize(self, replica_set, replicas):
        self.cluster.put(replace(replica_set, replicas=replicas))

    def _roll(self):
        """As the Deployment controller, which does not see detached pods."""
        sets = self.cluster.replica_sets_of(DEPLOYMENT)
        new = self.cluster.workloads[self.current.ref]
        total = sum(each.replicas for each in sets)
        if (room := min(self.desired + self.surge - total, self.desired - new.replicas)) > 0:
            self._resize(new, new.replicas + room)
            return
        available = {
            each.ref: sum(map(self.is_available, self.cluster.active_pods(each))) for each in sets
        }
        floor = self.desired - self.unavailable
        if total - floor - (new.replicas - available[new.ref]) <= 0:
            return
        for old in (each for each in sets if each.ref != new.ref and each.replicas):
            if old.replicas > available[old.ref] or sum(available.values()) > floor:
                self._resize(old, old.replicas - 1)
                return

    def _sync_replica_sets(self):
        for replica_set in self.cluster.replica_sets_of(DEPLOYMENT):
            pods = self.cluster.active_pods(replica_set)
            for _ in range(replica_set.replicas - len(pods)):
                self._create(replica_set)
            pods.sort(key=lambda pod: (pod.ready, pod.uid not in self._victims, -pod.created))
            for pod in pods[: max(len(pods) - replica_set.replicas, 0)]:
                if pod.uid in self._fates and self.is_available(pod):
                    self.deleted_ready.append(pod)
                self.cluster.remove(pod.ref)

    def _create(self, replica_set):
        name = f"{replica_set.ref.name}-{next(self._numbers)}"
        state = {"ready": False, "ready_since": None, "created": self.now, "started": self.now}
        owner = Owner(replica_set.ref, replica_set.uid)
        pod = replace(self._template, key=f"default/{name}", uid=name, node_name="n2", owner=owner)
        self.cluster.put(replace(pod, **state))
        ready_at = self.now + self.starts_in
        self._fates[name] = ready_at, self.fails_after and ready_at + self.fails_after
