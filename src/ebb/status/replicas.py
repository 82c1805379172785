"""Which replicas there are, and how they were told to run."""

from typing import NamedTuple

from ebb.controller.runtime.options import SWITCHES
from ebb.controller.telemetry.record import ReplicaRecord
from ebb.kube.state_namespace import variables_of
from ebb.model.objects import Pod
from ebb.model.refs import Ref
from ebb.status.install import Install

_TRUE = ("1", "true", "t", "yes", "y", "on")


class Replica(NamedTuple):
    """A pod of the chart's Deployment, or a process that runs elsewhere."""

    name: str
    is_ready: bool
    is_leader: bool
    node: str | None = None
    restarts: int | None = None


class ControllerSetup(NamedTuple):
    """How ebb runs. None is not known."""

    mode: str | None
    flags: tuple[str, ...] | None
    version: str | None

    def has(self, flag: str) -> bool:
        return flag in (self.flags or ())


def fresh_records(install: Install, now: float) -> dict[str, ReplicaRecord]:
    """The one that was heard last comes first."""
    entries = install.record.replicas.items() if install.record else ()
    return {
        name: own
        for name, own in sorted(entries, key=lambda entry: -entry[1].heard)
        if own.is_fresh(now) or name == install.leader
    }


def setup_of(install: Install, now: float) -> ControllerSetup:
    """What a running replica says counts before what its Deployment says."""
    records, answer = fresh_records(install, now), install.answer
    stated = _stated_setup(install)
    if answer:
        own = records.get(answer.replica)
        return ControllerSetup("admission", answer.flags, own.version if own else stated.version)
    if own := records.get(install.leader or next(iter(records), "")):
        return ControllerSetup(own.mode, own.flags, own.version)
    return stated


def _stated_setup(install: Install) -> ControllerSetup:
    if not (deployment := install.deployment):
        mode = "admission" if install.webhook else "standing" if install.leader else None
        return ControllerSetup(mode, None, None)
    words = [
        word
        for container in deployment["spec"]["template"]["spec"]["containers"]
        for word in (*container.get("command", ()), *container.get("args", ()))
    ]
    for name, value in variables_of(deployment).items():
        if name.startswith("EBB_") and value.lower() in _TRUE:
            words.append("--" + name.removeprefix("EBB_").lower().replace("_", "-"))
    has_address = any(word.startswith(("--webhook-service", "--webhook-url")) for word in words)
    return ControllerSetup(
        "admission" if has_address and "--mode=standing" not in words else "standing",
        tuple(flag for flag in SWITCHES if flag in words),
        deployment["metadata"].get("labels", {}).get("app.kubernetes.io/version"),
    )


def replicas_of(install: Install, now: float) -> list[Replica]:
    records, pods = fresh_records(install, now), _pods(install)
    alone = [name for name, own in records.items() if "--no-leader-elect" in own.flags]
    leader = install.leader or next(iter(alone), "")
    found = [
        Replica(pod.name, pod.ready, _runs(pod, leader), pod.node_name or None, pod.restarts[0])
        for pod in pods
    ]
    # A record outlasts a killed replica by minutes, so it counts only where no pod could.
    others = {} if install.deployment else {name: own.has_cache for name, own in records.items()}
    if install.leader:
        others.setdefault(install.leader, True)
    if install.answer:
        others[install.answer.replica] = install.answer.has_cache
    return found + [
        Replica(name, is_ready, name == leader)
        for name, is_ready in sorted(others.items())
        if not any(_runs(pod, name) for pod in pods)
    ]


def _pods(install: Install) -> list[Pod]:
    if not install.deployment:
        return []
    cluster, metadata = install.cluster, install.deployment["metadata"]
    ref = Ref("Deployment", metadata["namespace"], metadata["name"])
    pods = (pod for own in cluster.replica_sets_of(ref) for pod in cluster.active_pods(own))
    return sorted(pods, key=lambda pod: pod.name)


def _runs(pod: Pod, identity: str) -> bool:
    """An identity begins with the host's name."""
    host = identity.rpartition("_")[0]
    if pod.shape.host_network:
        return bool(host) and host.partition(".")[0] == pod.node_name.partition(".")[0]
    return host == pod.name
