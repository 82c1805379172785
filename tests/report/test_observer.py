"""What one replica makes of the changes that it sees."""

import pytest
from msgspec.structs import replace

from ebb.model.markers import DRAINING_TAINT, EMPTIED, EVICTING, SURGE
from ebb.model.moves import Evicting, Surge
from ebb.model.objects import DisruptionTarget
from ebb.model.refs import Owner, Ref
from ebb.model.times import format_time
from ebb.report.fleet import fleet_of, list_digest
from ebb.report.observer import Observer
from harness import builders as b
from harness.cases.swaps import TYPES, kind, sized
from harness.views import view

EVICTED, SOON = "EvictionByEvictionAPI", format_time(b.NOW + 60)
WEB = Ref("Deployment", "default", "web")
DAEMONS = b.controller("DaemonSet", "logs", None, {"app": "logs"}, b.pod_spec())


class Scene:
    """A cluster whose changes reach an observer, as the cache would pass them on."""

    def __init__(self, *parts, node=None):
        self.cluster = b.cluster(node or b.node("a1"), b.node("a2"), *parts)
        self.now = b.NOW
        self.observer = Observer(self.cluster, self.now)
        self.observer.fleet = fleet_of(view(b.nodes("a1 a2")), "")
        self.observer.nodes_have_changed = False
        self.observer.end_span(self.now)

    def put(self, item):
        old = self.cluster.get(item.ref)
        self.cluster.put(item)
        self.observer.note(old, item, self.now)

    def remove(self, ref):
        self.observer.note(self.cluster.remove(ref), None, self.now)

    def change(self, name, **fields):
        self.put(replace(self.cluster.pods[f"default/{name}"], **fields))

    def disrupt(self, name, reason=EVICTED, **fields):
        """As Kubernetes does it: the condition, then the deletion, and then the pod goes."""
        if reason:
            self.change(name, disruption=DisruptionTarget(reason, self.now), **fields)
        self.change(name, terminating=True)
        self.change(name, ready=False)
        self.remove(Ref("Pod", "default", name))

    def start(self, name):
        self.put(replace(self.cluster.pods["default/web-r1-1"], key=f"default/{name}", uid=name))

    def scale(self, replicas):
        self.put(replace(self.cluster.workloads[WEB], replicas=replicas))

    def wait(self, seconds):
        self.now += seconds

    def causes(self):
        return [event.what for event in self.observer.events]

    def seconds_short(self):
        self.observer.end_span(self.now)
        shortages = (each for span in self.observer.spans for each in span.shortages)
        return sum(each.end - each.start for each in shortages)


def surge(**fields):
    return {SURGE: Surge(SOON, "web-r1", "uid", b.OLD, 2, **fields).text}


def tainted(key):
    return b.karpenter_node("a1", taints=[b.taint(key)])


KARPENTER = tainted("karpenter.sh/disrupted")
CAUSES = {
    "a scale-down, a rollout or a plain deletion": (None, {}, None, None),
    "a scale-down on a node that Karpenter drains": (None, {}, KARPENTER, None),
    "kubectl drain": (EVICTED, {}, None, "other-eviction"),
    "Karpenter": (EVICTED, {}, KARPENTER, "karpenter"),
    "CA": (EVICTED, {}, tainted("ToBeDeletedByClusterAutoscaler"), "cluster-autoscaler"),
    "a loop's surge": (EVICTED, surge(is_loop=True), None, "ebb-loop"),
    "a command's surge": (EVICTED, surge(), None, "ebb-command"),
    "an evacuation for Karpenter": (EVICTED, surge(is_evacuation=True), KARPENTER, "evacuation"),
    "a loop evicts first": (EVICTED, {EVICTING: Evicting(SOON, True).text}, None, "ebb-loop"),
    "a command evicts first": (EVICTED, {EVICTING: Evicting(SOON).text}, None, "ebb-command"),
    "a killed run's mark": (EVICTED, {EVICTING: Evicting(b.OLD).text}, None, "other-eviction"),
    "preempted in mid-move": ("PreemptionByScheduler", surge(), None, "preemption"),
    "node pressure": ("TerminationByKubelet", {}, None, "kubelet"),
    "its Node was deleted": ("DeletionByPodGC", {}, None, "node-lost"),
    "an unreachable node": ("DeletionByTaintManager", {}, b.unready_node("a1"), "node-lost"),
    "a NoExecute taint": ("DeletionByTaintManager", {}, None, "taint"),
    "a reason of the future": ("DeletionBySomethingNew", {}, None, "other"),
}


@pytest.mark.parametrize(("reason", "marks", "node", "want"), CAUSES.values(), ids=CAUSES)
def test_who_caused_it(reason, marks, node, want):
    scene = Scene(b.workload("web", [b.at("a1", annotations=marks), "a2"]), node=node)
    scene.disrupt("web-r1-0", reason)
    scene.wait(7)
    assert (scene.causes(), scene.seconds_short()) == (([want], 7) if want else ([], 0))


@pytest.mark.parametrize(("status", "want"), [("True", "kubelet"), ("False", None)])
def test_the_condition_is_read_from_the_pod(status, want):
    condition = {"type": "DisruptionTarget", "status": status, "reason": "TerminationByKubelet"}
    scene = Scene(b.pod("bare", "a1"))
    ended = b.pod("bare", "a1", phase="Failed", status={"conditions": [condition]})
    scene.put(b.cluster(ended).pods["default/bare"])
    scene.remove(Ref("Pod", "default", "bare"))
    assert scene.causes() == ([want] if want else [])


def test_what_is_no_disruption():
    scene = Scene(DAEMONS, b.pod("logs-1", "a1", owner=DAEMONS), b.job("a1 a1"))
    scene.disrupt("logs-1")
    scene.change("batch-0", phase="Succeeded", ready=False)
    scene.disrupt("batch-0")
    # The condition can be set and cleared again.
    scene.change("batch-1", disruption=DisruptionTarget(EVICTED, scene.now))
    scene.change("batch-1", disruption=None)
    assert scene.causes() == []


def test_a_surge_has_no_time_short_and_one_that_is_rolled_back_is_no_disruption():
    scene = Scene(b.detach(b.workload("web", "a1 a2"), "web-r1-0"))
    scene.start("gives-up")
    scene.change("gives-up", ready=False)
    scene.disrupt("gives-up")
    scene.start("new")
    scene.disrupt("web-r1-0")
    scene.wait(5)
    assert (scene.causes(), scene.seconds_short()) == (["ebb-command"], 0)


def test_a_move_that_its_replica_set_finishes_counts():
    scene = Scene(b.detach(b.workload("web", "a1 a2"), "web-r1-0", isLoop=True))
    scene.start("new")
    owner = Owner(Ref("ReplicaSet", "default", "web-r1"), "")
    scene.change("web-r1-0", annotations={b.UNTIL: SOON}, owner=owner)
    scene.disrupt("web-r1-0", None)
    assert scene.causes() == ["ebb-loop"]


STEPS = {
    "evict": lambda scene: scene.disrupt("web-r1-0"),
    "evict-another": lambda scene: scene.disrupt("web-r1-2"),
    "ready": lambda scene: scene.start(f"new-{scene.now}"),
    "grow": lambda scene: scene.scale(9),
    "shrink": lambda scene: scene.scale(2),
    "crash": lambda scene: scene.change("web-r1-2", ready=False),
    "delete": lambda scene: scene.remove(WEB),
    "node-fails": lambda scene: scene.put(replace(scene.cluster.nodes["a1"], ready=False)),
    "unready": lambda scene: scene.change("web-r1-0", ready=False, lost_readiness=scene.now),
    "time-out": lambda scene: scene.disrupt("web-r1-0", "DeletionByTaintManager"),
}


@pytest.mark.parametrize(
    ("steps", "want"),
    [
        ("evict ready", 1),
        ("evict evict-another ready ready", 3),
        ("grow ready", 0),
        ("evict grow ready", 2),
        ("evict shrink", 1),
        ("evict delete", 1),
        ("crash evict ready", 1),
        ("crash evict-another", 0),
        ("node-fails unready time-out ready", 2),
        ("unready node-fails time-out ready", 1),
    ],
)
def test_seconds_short_with_one_step_a_second(steps, want):
    scene = Scene(b.workload("web", "a1 a2 a2"))
    for step in steps.split():
        STEPS[step](scene)
        scene.wait(1)
    scene.wait(10)
    assert scene.seconds_short() == want


def test_a_replica_that_starts_during_a_shortage_goes_on_with_it():
    first = Scene(b.workload("web", "a1 a2"))
    first.disrupt("web-r1-0")
    later, whole = Scene(b.workload("web", [b.at(None), "a2"])), Scene(b.workload("web", "a1 a2"))
    for scene in (later, whole):
        scene.observer.shortages.adopt(first.observer.shortages.still_open(), scene.now)
        scene.wait(4)
    assert (later.seconds_short(), whole.seconds_short()) == (4, 0)


def test_a_relist_that_shows_a_name_used_again():
    scene = Scene(b.stateful_set("a1"))
    scene.change("db-0", disruption=DisruptionTarget(EVICTED, scene.now))
    scene.change("db-0", uid="another", disruption=None)
    scene.put(replace(scene.cluster.nodes["a2"], uid="another"))
    scene.wait(3)
    assert (scene.causes(), scene.seconds_short()) == (["other-eviction", "other", "added"], 0)


@pytest.mark.parametrize(
    ("node", "want"),
    [
        (b.node("a1"), "other"),
        (b.node("a1", annotations={EMPTIED: b.OLD}), "emptied"),
        (b.node("a1", annotations={EMPTIED: f"{b.OLD},replaced"}), "replaced"),
        (tainted(DRAINING_TAINT), "emptied"),
    ],
)
def test_why_a_node_went(node, want):
    scene = Scene(node=node)
    scene.remove(Ref("Node", "", "a1"))
    assert scene.causes() == [want]


def test_only_what_workloads_request_on_plain_nodes_counts():
    gpu = b.node("g1", room={"nvidia.com/gpu": "1"})
    scene = Scene(
        [gpu, DAEMONS, b.pod("logs-1", "a1", owner=DAEMONS)],
        b.detach(b.workload("web", ["a1", "a1", "a2", "g1", b.at(None)], cpu="1"), "web-r1-0"),
    )
    scene.wait(2)
    scene.disrupt("web-r1-2", None)
    scene.wait(2)
    scene.observer.end_span(scene.now)
    [span] = scene.observer.spans
    assert (span.cpus, span.gibibytes) == (1.5, 1.5 / 16)
    fleet = fleet_of(view(gpu, sized("a1", "large"), node_types=TYPES), "")
    assert (fleet.plain_cost, fleet.estimated_cost) == (3, pytest.approx(fleet.cost - 3))


def test_time_with_a_stale_cache_or_a_frozen_process_is_not_observed():
    scene = Scene()
    for seconds, is_current in ((2, False), (9, True), (3, True), (600, True), (4, True)):
        scene.wait(seconds)
        scene.observer.end_span(scene.now, is_current)
    assert [span.end - span.start for span in scene.observer.spans] == [2, 3, 4]


def test_a_price_list_is_known_by_its_prices_and_not_by_its_order():
    dearer = [*TYPES[:2], kind("huge", 13, 32)]
    assert list_digest(TYPES) == list_digest(TYPES[::-1]) != list_digest(dearer)
