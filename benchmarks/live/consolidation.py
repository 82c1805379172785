"""`ebb consolidate` on seeded random clusters, with the real scheduler and pods that linger.

What happened is read from a watch of our own, and not from ebb's report.
"""

import sys
import time
from collections import Counter

from benchmarks.support.exact_plan import max_nodes
from benchmarks.support.pod_watch import PodWatch
from harness.cases.drains import for_sandbox
from harness.cases.random_plan import random_plan_case
from harness.reference.tier_one import Objective
from harness.sandbox import live

GRACE_SECONDS = "0.4"
MAX_NODES = 24


class PodWatcher(PodWatch):
    """Every pod that starts to terminate, and the most of each app that were down at once."""

    def __init__(self, api):
        super().__init__(api)
        self.wanted = Counter(map(self.app, self.first.values()))
        self.up = {uid: self.app(pod) for uid, pod in self.first.items()}
        self.evicted, self.arrived, self.most_down = {}, {}, Counter()

    @staticmethod
    def app(pod):
        return pod["metadata"]["labels"]["app"]

    def changed(self, pod):
        uid, app = pod["metadata"]["uid"], self.app(pod)
        if "deletionTimestamp" in pod["metadata"]:
            self.evicted[uid] = app, pod["spec"].get("nodeName")
            self.up.pop(uid, None)
        elif pod["status"]["phase"] == "Running":
            self.up[uid] = app
            if uid not in self.first:
                self.arrived[uid] = app, pod["spec"]["nodeName"]
        down = self.wanted[app] - sum(other == app for other in self.up.values())
        self.most_down[app] = max(self.most_down[app], down)


def one_case(api, seed):
    manifests = random_plan_case(seed, MAX_NODES)
    api.load(for_sandbox(manifests))
    live.eventually(
        lambda: all(
            budget["status"].get("observedGeneration")
            for budget in api.items("PodDisruptionBudget")
        )
    )
    watcher = PodWatcher(api)
    watcher.start()
    status, result = live.act(api, "consolidate", "--minimize", "nodes")
    time.sleep(0.5)
    watcher.is_wanted = False
    pods, nodes = api.pods(), api.items("Node")
    occupied = {pod["spec"].get("nodeName") for pod in pods}
    emptied = {name for name in api.taints() if name not in occupied}
    allowed = {
        manifest["metadata"]["name"]: manifest["status"]["disruptionsAllowed"]
        for manifest in manifests
        if manifest["kind"] == "PodDisruptionBudget"
    }
    # The autoscaler deletes the emptied nodes, so they are no longer domains of a spread.
    left = [node for node in nodes if node["metadata"]["name"] not in emptied]
    before, after = (
        Objective(manifests).without(()),
        Objective(typed(left, "Node") + typed(pods)).without(()),
    )
    sources = set(watcher.evicted.values())
    return Counter(
        {
            "runs": 1,
            "not exit 0": status != 0,
            "planned": len(result["remove"]),
            "emptied": len(emptied),
            "exact": max_nodes(manifests)[1],
            "evicted": len(watcher.evicted),
            "evicted in vain": sum(node not in emptied for _, node in watcher.evicted.values()),
            "back on their node": sum(node in sources for node in watcher.arrived.values()),
            "left Pending": sum(not pod["spec"].get("nodeName") for pod in pods),
            "moved twice": len(watcher.evicted.keys() - watcher.first.keys()),
            "budgets broken": sum(watcher.most_down[app] > most for app, most in allowed.items()),
            "required rules worse": any(map(int.__gt__, after, before)),
            "taints on nodes with pods": len(api.taints().keys() & occupied),
        }
    )


def typed(items, kind="Pod"):
    return [{**item, "kind": kind} for item in items]


def main(count=100, first=2000):
    total = Counter()
    with live.sandbox("--grace", GRACE_SECONDS) as api:
        for seed in range(first, first + count):
            case = one_case(api, seed)
            print(seed, {key: int(value) for key, value in case.items() if value}, file=sys.stderr)
            total.update(case)
            api.wipe()
    for name, value in total.items():
        print(f"{name}: {int(value)}")
    print(f"emptied / exact: {total['emptied'] / total['exact']:.1%}")
    print(f"emptied / planned: {total['emptied'] / total['planned']:.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
