"""One run: a new sandbox, an autoscaler, perhaps ebb, and a seed's demand."""

import contextlib
import json
import os
import time
from statistics import fmean

from benchmarks.live.autoscalers import demand
from benchmarks.live.autoscalers.arms import EBB_FLAGS
from benchmarks.live.autoscalers.providers import autoscaler
from benchmarks.live.autoscalers.recording import Recording
from benchmarks.support.instance_types import write_price_file
from ebb.model.policies import Hpa
from harness import builders as b
from harness.sandbox import live


def play(arm, types, seed, programs, folder):
    """The raw result. Its times are seconds from the start of the demand."""
    types = arm.on_offer(types)
    case = demand.case(types, seed)
    workloads = case.cluster.workloads.values()
    deployments = [each for each in workloads if each.ref.kind == "Deployment"]
    with contextlib.ExitStack() as stack:
        api = stack.enter_context(live.sandbox())
        recording = Recording(api)
        stack.callback(setattr, recording, "is_stopped", True)
        api.create([_daemon_set(each) for each in workloads if each.ref.kind == "DaemonSet"])
        api.create(list(map(_deployment, deployments)))
        for hpa in case.cluster.every(Hpa):
            api.create(b.autoscaler(hpa.target.name, hpa.min_replicas, hpa.max_replicas))
        process = stack.enter_context(autoscaler(api, arm, types, programs, folder))
        wanted = sum(workload.replicas for workload in deployments)

        def is_placed():
            assert process.poll() is None, f"the autoscaler ended: see its log in {folder}"
            pods = list(recording.pods.values())
            return sum(bool(pod.is_active and pod.node) for pod in pods) >= wanted

        live.eventually(is_placed, 300)
        if arm.has_ebb:
            prices = write_price_file(types, folder.absolute() / "node-types.json")
            flags = *EBB_FLAGS, "--node-types", str(prices)
            ebb = stack.enter_context(live.Controller(api.kubeconfig, "admission", *flags))
        start = time.monotonic()
        lateness, loads = _follow(api, case.changes, start)
        recording.stop()
        if arm.has_ebb:
            (folder / "ebb.log").write_text("\n".join(map(json.dumps, ebb.log_records())))
        return {
            "prices": {each.name: each.price for each in types},
            "spread": [each.ref.name for each in deployments if each.template.spread],
            "lateness": max(lateness),
            "load": fmean(loads),
            "webhookFailures": api.failed_webhook_calls(),
            "events": [
                (round(at - start, 2), *rest)
                for at, *rest in sorted(recording.events, key=lambda event: event[0])
            ],
        }


def _container(workload):
    asked = workload.template.requests
    return b.container(cpu=f"{asked['cpu']}m", memory=str(asked["memory"]))


def _deployment(workload):
    name = workload.ref.name
    rules = [b.spread(name, rule.topology_key, hard=rule.hard) for rule in workload.template.spread]
    return b.deployment(name, workload.replicas, containers=[_container(workload)], spreads=rules)


def _daemon_set(workload):
    name = workload.ref.name
    spec = {"containers": [_container(workload)], "tolerations": [{"operator": "Exists"}]}
    spec["priorityClassName"] = "system-node-critical"
    return b.controller("DaemonSet", name, None, {"app": name}, spec, ns="kube-system")


def _follow(api, changes, start):
    """How long after its time each change was done, and the load average."""
    lateness, loads = [], []
    for at, replicas, _ in changes:
        time.sleep(max(0, start + at - time.monotonic()))
        for ref, count in replicas.items():
            api.set_replicas(ref.name, count)
        lateness.append(round(time.monotonic() - start - at, 3))
        loads.append(os.getloadavg()[0])
    time.sleep(max(0, start + demand.END - time.monotonic()))
    return lateness, loads
