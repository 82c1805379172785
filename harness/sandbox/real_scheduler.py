"""Asks kube-scheduler about one pod on one node, and compares ebb's answer.

Each node has an extended resource of its own, which the probe requests. A node selector would
change the spread domains; a request does not.
"""

import contextlib
import copy
import json
import time
from collections import Counter

from ebb.inputs.decoding.decode import decode
from ebb.inputs.decoding.resources import BUILT_IN, POD
from ebb.inputs.files.manifests import cluster_from
from ebb.inputs.files.sources import Source
from ebb.scheduling.fit import Fit
from ebb.scheduling.incoming_pod import incoming_pod_for
from ebb.scheduling.layout import Layout
from ebb.scheduling.profile import DEFAULT_SCHEDULERS
from harness.cases.random_fit import OVERHEAD, random_fit_case
from harness.sandbox.live import Refused, eventually, path_of


def scheduled_to(api, pod):
    """None if the scheduler found it unschedulable."""
    path = path_of("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])
    pod["metadata"]["annotations"] = {"sandbox.kube-ebb.io/ready": "keep"}
    api.create(pod)

    def decided():
        live = api.call("GET", path)
        conditions = live["status"].get("conditions", [])
        assert all(condition.get("reason") != "SchedulerError" for condition in conditions), (
            conditions
        )
        return live if conditions else None

    node = eventually(decided, every=0.002)["spec"].get("nodeName")
    api.call("DELETE", path, {"gracePeriodSeconds": 0})
    if node:
        time.sleep(0.01)  # for the scheduler's cache to drop it
    return node


def without_dropped_fields(api, probe):
    """An older API server drops what it does not know, such as pod-level requests before 1.34."""

    def kept(sent, stored):
        if isinstance(sent, dict):
            return {key: kept(value, stored[key]) for key, value in sent.items() if key in stored}
        return list(map(kept, sent, stored)) if isinstance(sent, list) else sent

    path = path_of("Pod", ns=probe["metadata"]["namespace"])
    stored = api.call("POST", f"{path}?dryRun=All", probe)
    return probe | {"spec": kept(probe["spec"], stored["spec"])}


def aimed_at(probe, node):
    pod = copy.deepcopy(probe)
    pod["metadata"]["name"] += f"-{node}"
    resources = pod["spec"]["containers"][0]["resources"]
    resources["limits"] = {**resources.get("limits", {}), f"probe.example/{node}": "1"}
    return pod


def load(api, manifests):
    with contextlib.suppress(Refused):
        runtime = {
            "metadata": {"name": "heavy"},
            "handler": "x",
            "overhead": {"podFixed": OVERHEAD},
        }
        api.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", runtime)
    for node in (manifest for manifest in manifests if manifest["kind"] == "Node"):
        node["status"]["allocatable"][f"probe.example/{node['metadata']['name']}"] = "9"
    api.load(manifests)
    eventually(
        lambda: all(
            claim["status"]["phase"] == "Bound" for claim in api.items("PersistentVolumeClaim")
        )
    )
    time.sleep(0.3)  # for the scheduler's caches
    lists = [api.raw("GET", resource.path()) for resource in BUILT_IN]
    return cluster_from([Source("the sandbox", "".join(lists).encode())])


def compare(api, seed, probes):
    """Counts of each verdict, and the disagreements."""
    manifests, pods = random_fit_case(seed, probes)
    if int(api.call("GET", "/version")["minor"]) < 34:
        # Its scheduler overlooks a sidecar's host port. ebb counts it, since the port is taken.
        for pod in (item for item in (*manifests, *pods) if item["kind"] == "Pod"):
            for container in pod["spec"].get("initContainers", ()):
                container.pop("ports", None)
    cluster = load(api, manifests)
    layout, tally, wrong = Layout(cluster), Counter(), []
    for probe in pods:
        pod = decode(POD, json.dumps(without_dropped_fields(api, probe)).encode())
        results = Fit(layout, incoming_pod_for(cluster, pod), (), DEFAULT_SCHEDULERS).nodes()
        for node, verdict, reasons, _ in results:
            tally[verdict.value] += 1
            tally.update({f"no: {reason.code}" for reason in reasons})
            real = "fits" if scheduled_to(api, aimed_at(probe, node)) else "no"
            if verdict not in (real, "unknown"):
                wrong.append((seed, pod.name, node, f"ebb says {verdict}", reasons))
        scores = {result.node: result.score for result in results if result.score is not None}
        if len(scores) > 1:
            landed = scheduled_to(api, probe)
            tally["landings"] += 1
            if scores.get(landed) != max(scores.values()):
                wrong.append((seed, pod.name, landed, "not ebb's top score", scores))
    api.wipe()
    return tally, wrong
