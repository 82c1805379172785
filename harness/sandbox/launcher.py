"""Stands in for a node autoscaler's launches, so that a test can say what goes wrong with one."""

import json
import threading

from ebb.model.markers import INSTANCE_TYPE, ORDER, PLACEHOLDER_NAMESPACES
from harness import builders as b
from harness.cases.swaps import BY_NAME, TYPES, sized


def price_file(folder):
    listed = [
        {"name": each.name, "price": each.price, "allocatable": _quantities(each.allocatable)}
        for each in TYPES
    ]
    path = folder / "node-types.json"
    path.write_text(json.dumps({"version": 1, "nodeTypes": listed}))
    return path


def _quantities(room):
    return {**room, "cpu": f"{room['cpu']}m"}


def placeholders(api):
    return [pod for namespace in PLACEHOLDER_NAMESPACES for pod in api.pods(ns=namespace)]


def order_jobs(api):
    return [job for namespace in PLACEHOLDER_NAMESPACES for job in api.items("Job", namespace)]


def required_labels(pod):
    affinity = pod["spec"]["affinity"]["nodeAffinity"]
    [term] = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    wanted = (each for each in term["matchExpressions"] if each["operator"] == "In")
    return {each["key"]: each["values"][0] for each in wanted}


class Launcher:
    """Answers each placeholder once. `change` may alter the node, or return None for no node."""

    def __init__(self, api, change=lambda node: node):
        self._api, self._change = api, change
        self._is_stopped = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self.asked = []

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, failure, *_):
        is_alive = self._thread.is_alive()
        self._is_stopped.set()
        self._thread.join()
        assert is_alive or failure, "the launcher failed"

    def _run(self):
        answered = set()
        while not self._is_stopped.wait(0.1):
            for pod in placeholders(self._api):
                if pod["metadata"]["uid"] not in answered and not pod["spec"].get("nodeName"):
                    answered.add(pod["metadata"]["uid"])
                    self._launch(pod)

    def _launch(self, pod):
        labels = required_labels(pod)
        if b.HOST in labels:
            return
        planned = json.loads(pod["metadata"]["annotations"][ORDER])["nodeType"]
        size = labels.get(INSTANCE_TYPE) or (planned if planned in BY_NAME else "small")
        self.asked.append(size)
        name = f"{labels[b.ZONE]}-new{len(self.asked)}"
        if node := self._change(sized(name, size, "general", labels=labels)):
            self._api.load(node)
