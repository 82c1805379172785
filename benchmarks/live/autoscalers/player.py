"""One run: a new sandbox, an autoscaler, perhaps ebb, and a seed's demand."""

import contextlib
import json
import os
import time
from statistics import fmean

import msgspec

from benchmarks.live.autoscalers import timing
from benchmarks.live.autoscalers.arms import LOOPS
from benchmarks.live.autoscalers.providers import autoscaler
from benchmarks.live.autoscalers.recording import Recording
from benchmarks.support.process import cpu_seconds
from ebb.model.policies import Hpa
from ebb.model.settings import Settings
from harness import builders as b
from harness.sandbox import live

_EBB_TIMERS = {
    "nodes": ["holdSeconds"],
    "evictions": ["taintSeconds"],
    "loops": [
        f"{timer}Seconds"
        for timer in ("interval", "payback", "cycle", "removable", "coolDown", "backOff")
    ],
}


def play(arm, seed, programs, folder):
    """The raw result. Its times are simulated seconds from the start of the demand."""
    case = arm.case(seed)
    workloads = {
        ref.name: workload
        for ref, workload in case.cluster.workloads.items()
        if ref.kind == "Deployment"
    }
    with contextlib.ExitStack() as stack:
        api = stack.enter_context(live.sandbox())
        recording = Recording(api)
        stack.callback(setattr, recording, "is_stopped", True)
        api.create([_deployment(name, workload) for name, workload in workloads.items()])
        for hpa in case.cluster.every(Hpa):
            api.create(b.autoscaler(hpa.target.name, hpa.min_replicas, hpa.max_replicas))
        process = stack.enter_context(autoscaler(api, arm, programs, folder))
        wanted = sum(workload.replicas for workload in workloads.values())

        def is_placed():
            assert process.poll() is None, f"the autoscaler ended: see its log in {folder}"
            pods = list(recording.pods.values())
            return sum(bool(pod.is_active and pod.node) for pod in pods) >= wanted

        live.eventually(is_placed, 120)
        ebb = arm.ebb_flags and stack.enter_context(
            live.Controller(api.kubeconfig, "admission", *arm.ebb_flags, config=_ebb_config())
        )
        start = time.monotonic()
        lateness, loads = _follow(api, case.changes, start, arm.setup.end)
        recording.stop()
        if ebb:
            (folder / "ebb.log").write_text("\n".join(map(json.dumps, ebb.log_records())))
        return {
            "cpu": {name: each.template.requests["cpu"] for name, each in workloads.items()},
            "spread": [name for name, each in workloads.items() if each.template.spread],
            "lateness": lateness,
            "load": fmean(loads),
            "autoscalerCpuSeconds": cpu_seconds(process),
            "evictionsGranted": api.evictions(),
            "webhookFailures": api.failed_webhook_calls(),
            "events": [
                (round((at - start) * timing.COMPRESSION), *rest)
                for at, *rest in sorted(recording.events, key=lambda event: event[0])
            ],
        }


def _deployment(name, workload):
    asked = workload.template.requests
    main = b.container(cpu=f"{asked['cpu']}m", memory=str(asked["memory"]))
    rules = [b.spread(name, rule.topology_key, hard=rule.hard) for rule in workload.template.spread]
    return b.deployment(name, workload.replicas, containers=[main], spreads=rules)


def _ebb_config():
    """ebb's defaults, with its timers compressed. Its time-outs stay as they are."""
    defaults = msgspec.to_builtins(Settings(loops=LOOPS))
    return {
        section: {key: timing.real(defaults[section][key]) for key in keys}
        for section, keys in _EBB_TIMERS.items()
    }


def _follow(api, changes, start, end):
    """How long after its time each change was done, in real seconds, and the load average."""
    lateness, loads = [], []
    for at, replicas, _ in changes:
        due = start + timing.real(at)
        time.sleep(max(0, due - time.monotonic()))
        for ref, count in replicas.items():
            api.set_replicas(ref.name, count)
        lateness.append(round(time.monotonic() - due, 3))
        loads.append(os.getloadavg()[0])
    time.sleep(max(0, start + timing.real(end) - time.monotonic()))
    return lateness, loads
