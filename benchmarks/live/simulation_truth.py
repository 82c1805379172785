"""Is the simulator true? Three small scenarios on the real controllers, beside `ebb simulate`.

Usage: python -m benchmarks.live.simulation_truth [SCENARIO]...

Each step of two hours lasts until the real cluster has settled. No node autoscaler runs on
loopback, so this file plays one. Nodes and skew are counted from the API server's own objects.
"""

import contextlib
import json
import random
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import fmean

from ebb.autoscalers.catalogue import Catalog
from ebb.autoscalers.daemon_pods import DaemonPods
from ebb.capacity.provisioning.new_nodes import provision
from ebb.capacity.provisioning.supply import NodeSupply
from ebb.inputs.decoding.resources import BY_KIND
from ebb.inputs.files.scenario import load_scenario
from ebb.kube.client import STRATEGIC_PATCH
from ebb.model.policies import Hpa
from ebb.model.times import format_time
from ebb.moves.view import ClusterView
from ebb.simulation.setup import DAY, HOUR, Setup
from harness import builders as b
from harness.commands import run_ebb
from harness.sandbox import live

SCENARIOS = ("daily", "spiky", "hostname-spread")
SETUP = Setup(warm_up=0, duration=5 * DAY, step=2 * HOUR)
# The hold is shorter than a simulated step, and longer than a real one.
CONFIG = {"nodes": {"holdSeconds": 0}}
SEEDS = 10
# By chance alone, one run of stock can be 20 points from the next. ebb's hardly differ.
REAL_RUNS = {"stock": 5, "ebb-taint": 1}
NOW = {"gracePeriodSeconds": 0}


def small(name):
    scenario = load_scenario(name)
    groups = [group._replace(workloads=16, peak=(6, 24)) for group in scenario.groups]
    return replace(scenario, groups=groups)


def is_daemon(pod):
    return pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet"


class Replay:
    def __init__(self, api, scenario):
        self.api, self.scenario = api, scenario
        self.case = scenario.case(SETUP, 0)
        self.workloads = {
            ref.name: workload
            for ref, workload in self.case.cluster.workloads.items()
            if ref.kind == "Deployment"
        }
        self.replicas = {name: workload.replicas for name, workload in self.workloads.items()}
        self.numbers = count()
        self.random = random.Random(0)

    def start(self):
        self.api.wipe()
        for index, size in enumerate(self.scenario.daemons):
            spec = b.pod_spec(containers=[b.container(cpu=f"{size.cpu}m", memory=str(size.memory))])
            self.api.create(
                b.controller("DaemonSet", f"agent-{index}", None, {"d": str(index)}, spec)
            )
        self.add_nodes([node.zone for node in self.case.cluster.nodes.values()])
        for name, workload in self.workloads.items():
            asked = workload.template.requests
            main = b.container(cpu=f"{asked['cpu']}m", memory=str(asked["memory"]))
            rules = [
                b.spread(name, constraint.topology_key, hard=constraint.hard)
                for constraint in workload.template.spread
            ]
            self.api.create(b.deployment(name, workload.replicas, containers=[main], spreads=rules))
        for hpa in self.case.cluster.every(Hpa):
            self.api.create(b.autoscaler(hpa.target.name, hpa.min_replicas, hpa.max_replicas))
        self.provide(self.settled())

    def add_nodes(self, zones):
        """Cordoned until their DaemonSets run, as a real node is not Ready before that."""
        room = self.scenario.types[0].allocatable
        names = [f"{zone}{next(self.numbers)}" for zone in zones]
        size = {"cpu": f"{room['cpu']}m", "room": {"memory": str(room["memory"])}}
        self.api.create([b.node(name, unschedulable=True, **size) for name in names])

        def daemons_run():
            hosts = [pod["spec"].get("nodeName") for pod in self.api.pods() if is_daemon(pod)]
            return all(hosts.count(name) == len(self.scenario.daemons) for name in names)

        live.eventually(daemons_run, 120, 0.2)
        for name in names:
            self.api.patch("Node", name, {"spec": {"unschedulable": False}})

    def settled(self):
        def is_settled(pod):
            conditions = pod["status"].get("conditions", ())
            is_stuck = any(condition.get("reason") == "Unschedulable" for condition in conditions)
            is_placed = pod["status"]["phase"] == "Running"
            return (is_placed or is_stuck) and "deletionTimestamp" not in pod["metadata"]

        def pods():
            found = [pod for pod in self.api.items("Pod") if not is_daemon(pod)]
            counts = Counter(pod["metadata"]["labels"]["app"] for pod in found)
            return found if counts == self.replicas and all(map(is_settled, found)) else None

        return live.eventually(pods, 120, 0.25)

    def provide(self, pods):
        while any("nodeName" not in pod["spec"] for pod in pods):
            kinds = ("Node", "Pod", "DaemonSet", "ReplicaSet")
            cluster = b.cluster(
                [
                    {**item, "kind": kind, "apiVersion": BY_KIND[kind].api_version}
                    for kind in kinds
                    for item in self.api.items(kind)
                ]
            )
            catalog = Catalog(cluster.nodes.values(), self.scenario.types)
            supply = NodeSupply(catalog, DaemonPods(cluster))
            waiting = list(cluster.pods_by_node[""].values())
            new = provision(ClusterView(cluster, time.time()), waiting, supply).nodes
            self.add_nodes([node.offering.zone for node in new])
            # The scheduler tries a pod again only after a back-off.
            for _ in range(40 if new else 4):
                time.sleep(0.25)
                pods = self.settled()
                if all("nodeName" in pod["spec"] for pod in pods):
                    break
        return pods

    def is_over_skew(self, name, pods, nodes):
        [rule] = self.workloads[name].template.spread
        domain = {
            node["metadata"]["name"]: node["metadata"]["labels"][rule.topology_key]
            for node in nodes
        }
        counts = dict.fromkeys(domain.values(), 0)
        for pod in pods:
            if pod["metadata"]["labels"]["app"] == name and "nodeName" in pod["spec"]:
                counts[domain[pod["spec"]["nodeName"]]] += 1
        return max(counts.values()) - min(counts.values()) > rule.max_skew

    def backdate(self, pods, born, at):
        """The ReplicaSet controller sorts by age, and real steps differ in length."""
        now = time.time()
        for name in live.names(pods):
            since = format_time(now - (at - born[name]))
            status = {
                "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": since}]
            }
            path = f"{live.path_of('Pod', name)}/status"
            self.api.raw("PATCH", path, {"status": status}, STRATEGIC_PATCH)
        time.sleep(0.1)  # for the controller to see that

    def play(self):
        """Node-hours, and for each scale-down of a spread workload whether it ended over."""
        changes = {change.at: change.replicas for change in self.case.changes}
        seconds, ended_over, pods = 0, [], self.settled()
        born = dict.fromkeys(live.names(pods), 0)
        for at in range(0, int(SETUP.end), int(SETUP.step)):
            wanted = [(ref.name, count) for ref, count in changes.get(at, {}).items()]
            self.random.shuffle(wanted)
            shrunk = [name for name, count in wanted if count < self.replicas[name]]
            self.backdate(
                [pod for pod in pods if pod["metadata"]["labels"]["app"] in shrunk], born, at
            )
            for name, replicas in wanted:
                self.api.set_replicas(name, replicas)
                self.replicas[name] = replicas
            pods, nodes = self.settled(), self.api.items("Node")
            spread = (name for name in shrunk if self.workloads[name].template.spread)
            ended_over += [self.is_over_skew(name, pods, nodes) for name in spread]
            pods = self.provide(pods)
            born = {name: born.get(name, at) for name in live.names(pods)}
            in_use = {pod["spec"]["nodeName"] for pod in pods}
            empty = live.names(self.api.items("Node")) - in_use
            seconds += len(in_use) * SETUP.step + len(empty) * SETUP.removal_delay
            for name in empty:
                self.api.call("DELETE", live.path_of("Node", name))
                on_it = f"{live.path_of('Pod')}?fieldSelector=spec.nodeName%3D{name}"
                self.api.call("DELETE", on_it, NOW)
            time.sleep(0.4)  # for the ebbing set to follow
        return seconds / HOUR, ended_over

    def simulated(self, policy, folder, first_seed):
        """From the cluster as it stands, and the same replica counts as a CSV file."""
        rows = [(0, name, count) for name, count in self.replicas.items()]
        rows += [
            (at, ref.name, count) for at, to, _ in self.case.changes for ref, count in to.items()
        ]
        lines = [f"{int(self.case.now + at)},{name},{count}" for at, name, count in rows]
        (folder / "history.csv").write_text("\n".join(["time,workload,replicas", *lines]))
        (folder / "config.json").write_text(json.dumps(CONFIG))
        done = run_ebb(
            *("simulate", "--history=history.csv", "--config=config.json", "--jobs=1", "-ojson"),
            *(f"--step={SETUP.step}s", f"--duration={SETUP.duration}s"),
            *(f"--policy={policy}", f"--seeds={SEEDS}", f"--seed={first_seed}"),
            cwd=folder,
            KUBECONFIG=self.api.kubeconfig,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["policies"][-1]


def once(api, name, policy, folder, run):
    """The real node-hours and share over maxSkew, then the simulator's from the same start."""
    replay = Replay(api, small(name))
    replay.start()
    model = replay.simulated(policy, folder, run * SEEDS)
    flags = "--all-workloads", "--taint-ebbing-nodes"
    with (
        contextlib.nullcontext()
        if policy == "stock"
        else live.Controller(api.kubeconfig, "admission", *flags, config=CONFIG)
    ):
        hours, ended_over = replay.play()
    result = (
        hours,
        fmean(ended_over),
        model["nodeHours"]["mean"],
        model["scaleDownsOverSkewShare"]["mean"],
    )
    print(name, policy, *(f"{value:.4g}" for value in result), file=sys.stderr, flush=True)
    return result


def compare(api, name, policy, folder):
    runs = [once(api, name, policy, folder, seed) for seed in range(REAL_RUNS[policy])]
    hours, share, its_hours, its_share = map(fmean, zip(*runs, strict=True))
    shares = [run[1] for run in runs]
    span = f" ({min(shares):.1%}-{max(shares):.1%})" if len(runs) > 1 else ""
    off, points = its_hours / hours - 1, 100 * (its_share - share)
    print(
        f"| {name} | {policy} | {hours:,.0f} | {its_hours:,.0f} | {off:+.1%} "
        f"| {share:.1%}{span} | {its_share:.1%} | {points:+.1f} |",
        flush=True,
    )
    return abs(off) <= 0.05 and abs(points) <= 5


if __name__ == "__main__":
    print(
        "| Scenario | Policy | Real node-hours | Simulated | Off | Real scale-downs over ", end=""
    )
    print("| Simulated | Points off |\n|---|---|--:|--:|--:|--:|--:|--:|")
    with live.sandbox() as sandbox, tempfile.TemporaryDirectory() as scratch:
        results = [
            compare(sandbox, each, policy, Path(scratch))
            for each in sys.argv[1:] or SCENARIOS
            for policy in REAL_RUNS
        ]
    print(f"\nWithin 5% and 5 points: {sum(results)} of {len(results)}")
    sys.exit(not all(results))
