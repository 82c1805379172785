"""Keeps the books of a sandbox from its own watch, to check `ebb status --since` against.

It reads none of ebb's marks. Whoever plays the scene says who is acting, and what each app wants.
"""

import json
import time
from collections import Counter, defaultdict
from itertools import pairwise

from harness.commands import run_ebb
from harness.sandbox.live import path_of
from harness.sandbox.moves import Watch, is_ready

_TYPE = "node.kubernetes.io/instance-type"
_GIB = {"Mi": 1 / 1024, "Gi": 1}


def report(api, *arguments):
    done = run_ebb("status", "--since=7d", "-ojson", *arguments, KUBECONFIG=api.kubeconfig)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def reported(found, figure):
    """By app and cause."""
    return {
        (each["workload"].rpartition("/")[2], cause): impact[figure]
        for each in found["disruptions"]["workloads"]
        for cause, impact in each["causes"].items()
    }


def _app(pod):
    return pod["metadata"]["labels"]["app"]


def _is_running(pod):
    is_over = pod["status"]["phase"] in ("Succeeded", "Failed")
    return not is_over and "deletionTimestamp" not in pod["metadata"]


def _units(pod):
    [container] = pod["spec"]["containers"]
    cpu, memory = (container["resources"]["requests"][key] for key in ("cpu", "memory"))
    cpus = int(cpu[:-1]) / 1000 if cpu.endswith("m") else int(cpu)
    return cpus + int(memory[:-2]) * _GIB[memory[-2:]] / 8


class Bookkeeper:
    """For the default namespace. `prices` are for an hour, by instance type."""

    def __init__(self, api, prices):
        self._api, self._prices = api, prices
        self.acting = None
        self.wanted = {}
        self.pods, self.short = Counter(), defaultdict(float)
        """Both by app and cause."""
        self.nodes = Counter()
        self._short_since = {}
        self._costs, self._requests = [], []

    def __enter__(self):
        pods, nodes = (self._api.call("GET", path_of(kind)) for kind in ("Pod", "Node"))
        self._running = {pod["metadata"]["uid"]: pod for pod in pods["items"]}
        self._nodes = {node["metadata"]["name"]: node for node in nodes["items"]}
        self.wanted = Counter(map(_app, pods["items"]))
        self._note_cost(), self._note_requests()
        self._watches = [
            Watch(self._api, "Pod", pods, self._note_pod),
            Watch(self._api, "Node", nodes, self._note_node),
        ]
        return self

    def __exit__(self, *_):
        for watch in self._watches:
            watch.close()

    def act_as(self, cause):
        """The disruptions from now on are this one's."""
        for watch in self._watches:
            watch.catch_up()
        self.acting = cause

    def cost(self, stretches):
        return _hours_times(self._costs, stretches)

    def unit_hours(self, stretches):
        return _hours_times(self._requests, stretches)

    def _note_cost(self):
        types = (node["metadata"]["labels"][_TYPE] for node in self._nodes.values())
        self._costs.append((time.time(), sum(map(self._prices.get, types))))

    def _note_requests(self):
        placed = (pod for pod in self._running.values() if pod["spec"].get("nodeName"))
        # A pod that its Deployment owns directly is the second copy in a move.
        counted = (pod for pod in placed if _owner_kind(pod) != "Deployment")
        on_nodes = (pod for pod in counted if pod["spec"]["nodeName"] in self._nodes)
        self._requests.append((time.time(), sum(map(_units, on_nodes))))

    def _note_node(self, node, is_deleted):
        name = node["metadata"]["name"]
        if is_deleted:
            del self._nodes[name]
            self.nodes["removed"] += 1
        elif name not in self._nodes:
            self._nodes[name] = node
            self.nodes["added"] += 1
        self._note_cost()

    def _note_pod(self, pod, is_deleted):
        uid, app, now = pod["metadata"]["uid"], _app(pod), time.time()
        if _is_running(pod) and not is_deleted:
            self._running[uid] = pod
        elif self._running.pop(uid, None) and "DisruptionTarget" in json.dumps(pod["status"]):
            self.pods[app, self.acting] += 1
            self._short_since.setdefault(app, (now, self.acting))
        ready = sum(is_ready(each) for each in self._running.values() if _app(each) == app)
        if app in self._short_since and ready >= self.wanted[app]:
            since, cause = self._short_since.pop(app)
            self.short[app, cause] += now - since
        self._note_requests()


def _owner_kind(pod):
    return pod["metadata"]["ownerReferences"][0]["kind"]


def _hours_times(steps, stretches):
    """The integral of a step function."""
    return sum(
        value * max(min(until, end) - max(since, start), 0) / 3600
        for (since, value), (until, _) in pairwise([*steps, (float("inf"), 0)])
        for start, end in stretches
    )
