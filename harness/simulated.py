"""Short simulations of small clusters, whose figures can be worked out by hand."""

from dataclasses import replace

from ebb.autoscalers.catalogue import Catalog
from ebb.inputs.files.scenario import load_scenario
from ebb.model.refs import Ref
from ebb.simulation.observed import as_if_stock
from ebb.simulation.run import Simulation
from ebb.simulation.setup import HOUR, Case, Change, Setup
from harness import builders as b


def deployment(name):
    return Ref("Deployment", "default", name)


def at_hour(hour, rollouts=(), **replicas):
    counts = {deployment(name): count for name, count in replicas.items()}
    return Change(hour * HOUR, counts, tuple(map(deployment, rollouts)))


def play(parts, *changes, policy="stock", hours=2, types=None, seed=0, **settings):
    """The figures, and the cluster at the end."""
    cluster = as_if_stock(b.cluster(parts), b.NOW)
    case = Case(cluster, b.NOW, Catalog(cluster.nodes.values(), types), list(changes), seed)
    setup = Setup(**{"warm_up": 0, "duration": hours * HOUR, **settings})
    simulation = Simulation(case, policy, setup)
    return simulation.run().figures, simulation.simulated.cluster


def places(cluster, app):
    return sorted(pod.node_name for pod in cluster.pods.values() if pod.labels.get("app") == app)


def daemon_set(name, node_names, cpu, **fields):
    labels, spec = {"app": name}, b.pod_spec(cpu=cpu, **fields)
    owner = b.controller("DaemonSet", name, None, labels, spec)
    pods = (
        b.pod(f"{name}-{node}", node, spec=spec, labels=labels, owner=owner)
        for node in node_names.split()
    )
    return [owner, *pods]


def shrunk(name, workloads=8):
    """A built-in scenario with fewer workloads."""
    scenario = load_scenario(name)
    groups = [
        group._replace(workloads=min(group.workloads, workloads)) for group in scenario.groups
    ]
    return replace(scenario, groups=groups)
