"""Whether an autoscaler buys a node too many while `--evacuate` holds its eviction.

Usage: python -m benchmarks.live.autoscalers.detached_pods PROGRAMS [ROUNDS]

A pod that takes 20 s to start is drained by each autoscaler, with ebb and without.
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.live.autoscalers.arms import Arm
from benchmarks.live.autoscalers.demand import SCENARIO
from benchmarks.live.autoscalers.providers import autoscaler
from benchmarks.live.autoscalers.recording import Recording
from ebb.model.settings import NodeAutoscaler
from harness import builders as b
from harness.sandbox import live, moves

_IN_ZONE_A = {"nodeSelector": {b.ZONE: "a"}}
_START_SECONDS = 20
_ARMS = (
    Arm(NodeAutoscaler.KARPENTER, "WhenEmpty", delay=600),
    Arm(NodeAutoscaler.CLUSTER_AUTOSCALER, delay=5),
)


def _deploy(api, name, cpu, starts_in=0):
    api.create(b.deployment(name, 1, cpu=cpu, starts_in=starts_in, **_IN_ZONE_A))
    [pod] = live.eventually(lambda: list(filter(moves.is_ready, api.pods(name))), 120)
    return pod


def _set_up(api, program):
    """Returns what makes the autoscaler drain a node."""
    if program is NodeAutoscaler.KARPENTER:
        # It needs one new node, and a second copy does not fit beside the first.
        node = _deploy(api, "web", "3", _START_SECONDS)["spec"]["nodeName"]
        return lambda: api.call("DELETE", live.path_of("Node", node))
    # The two pods fit on one node, and a third does not.
    for name in ("web", "api"):
        _deploy(api, f"{name}-filler", "2500m")
        _deploy(api, name, "1500m", _START_SECONDS)
    return lambda: [api.set_replicas(f"{name}-filler", 0) for name in ("web", "api")]


def one_drain(arm, programs, evacuates):
    with contextlib.ExitStack() as stack:
        api = stack.enter_context(live.sandbox())
        nodes = Recording(api)
        stack.callback(setattr, nodes, "is_stopped", True)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(autoscaler(api, arm, SCENARIO.types, programs, folder))
        drain = _set_up(api, arm.program)
        if evacuates:
            flags = "--evacuate", "--all-workloads"
            stack.enter_context(live.Controller(api.kubeconfig, "admission", *flags))
        before, seen = set(nodes.nodes), stack.enter_context(moves.Recording(api))
        started = time.monotonic()
        drain()
        live.eventually(lambda: any(nodes.nodes[name] is None for name in before), 180)
        seconds = time.monotonic() - started
        time.sleep(3)
        fewest = min(count for app, count in seen.fewest_ready.items() if "filler" not in app)
        return (
            f"{len(nodes.nodes.keys() - before)} launched, fewest Ready {fewest}, {seconds:.0f} s"
        )


def main(programs, rounds="3"):
    for arm in _ARMS:
        for evacuates in (False, True):
            runs = [
                one_drain(arm, Path(programs).absolute(), evacuates) for _ in range(int(rounds))
            ]
            print(arm.program, "with ebb:" if evacuates else "alone:", "; ".join(runs), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
