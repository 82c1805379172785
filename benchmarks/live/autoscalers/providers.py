"""Starts an autoscaler on a sandbox. Its kwok provider makes Node objects, and calls no cloud."""

import contextlib
import json
from pathlib import Path

import yaml

from benchmarks.live.autoscalers.arms import POOL, SCENARIO
from benchmarks.live.autoscalers.timing import TICK, real
from ebb.autoscalers.catalogue import CAPACITY_TYPE
from ebb.model.markers import ZONE
from ebb.model.settings import NodeAutoscaler
from ebb.sandbox.processes import Processes, free_ports
from harness import builders as b
from harness.sandbox import live

[NODE_TYPE] = SCENARIO.types
_GROUP = "cluster-autoscaler.kwok.nodegroup"


@contextlib.contextmanager
def autoscaler(api, arm, programs, folder):
    """Yields its process. Its log is in `folder`."""
    if arm.program is NodeAutoscaler.KARPENTER:
        flags = _karpenter(api, arm, programs / "crds", folder)
    else:
        flags = _cluster_autoscaler(api, arm)
    variables = {
        "KUBECONFIG": str(api.kubeconfig),
        "POD_NAMESPACE": "kube-system",
        "KWOK_PROVIDER_MODE": "local",
    }
    processes = Processes(programs, folder, variables)
    try:
        processes.start(arm.program, flags)
        yield processes.running[arm.program]
        processes.check()
    finally:
        processes.stop()


def _size(reserved_cpu=0):
    room = NODE_TYPE.allocatable
    return {"cpu": f"{room['cpu'] + reserved_cpu}m", "memory": str(room["memory"]), "pods": "110"}


def _once_served(api, path, manifest):
    def is_served():
        with contextlib.suppress(live.Refused):
            return api.call("GET", path)

    live.eventually(is_served)
    api.call("POST", path, manifest)


def _karpenter(api, arm, definitions, folder):
    for definition in definitions.iterdir():
        api.call("POST", live.DEFINITIONS, yaml.safe_load(definition.read_text()))
    group, kind = "karpenter.kwok.sh", "KWOKNodeClass"
    node_class = b.thing(f"{group}/v1alpha1", kind, POOL, spec={})
    _once_served(api, f"/apis/{group}/v1alpha1/kwoknodeclasses", node_class)
    assert real(arm.delay).is_integer(), "consolidateAfter takes whole seconds"
    pool = b.node_pool(
        POOL, consolidationPolicy=arm.pool_policy, consolidateAfter=f"{real(arm.delay):.0f}s"
    )
    pool["spec"]["template"]["spec"]["nodeClassRef"] = {"group": group, "kind": kind, "name": POOL}
    _once_served(api, "/apis/karpenter.sh/v1/nodepools", pool)

    def offering(zone):
        labels = {CAPACITY_TYPE: "on-demand", ZONE: zone}
        wanted = [{"key": key, "operator": "In", "values": [labels[key]]} for key in labels]
        return {"Price": NODE_TYPE.price, "Available": True, "Requirements": wanted}

    instance_type = {
        "name": NODE_TYPE.name,
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": _size(reserved_cpu=100),  # as the provider reserves
        "offerings": list(map(offering, NODE_TYPE.zones)),
    }
    types = Path(folder, "instance-types.json").absolute()
    types.write_text(json.dumps([instance_type]))
    metrics, health = free_ports(2)
    return [
        "--disable-leader-election",
        f"--metrics-port={metrics}",
        f"--health-probe-port={health}",
        f"--batch-max-duration={TICK}s",
        f"--batch-idle-duration={TICK / 2}s",
        f"--instance-types-file-path={types}",
    ]


def _cluster_autoscaler(api, arm):
    def template(zone):
        name = f"{POOL}-{zone}"
        marks = {f"{_GROUP}/name": name, f"{_GROUP}/min-count": "0", "kwok.x-k8s.io/node": "fake"}
        node = b.node(name, zone, labels={"group": name}, annotations=marks)
        node["status"] |= {"capacity": _size(), "allocatable": _size()}
        return node

    config = {
        "apiVersion": "v1alpha1",
        "readNodesFrom": "configmap",
        "nodegroups": {"fromNodeLabelKey": "group"},
        "nodes": {"skipTaint": True},
        "configmap": {"name": "kwok-provider-templates"},
    }
    templates = b.as_list(list(map(template, NODE_TYPE.zones)))
    for key, content in (("config", config), ("templates", templates)):
        data = {key: json.dumps(content)}
        api.create(b.thing("v1", "ConfigMap", f"kwok-provider-{key}", "kube-system", data=data))
    return [
        "--cloud-provider=kwok",
        f"--kubeconfig={api.kubeconfig}",
        f"--address=127.0.0.1:{free_ports(1)[0]}",
        "--leader-elect=false",
        "--kube-client-qps=1000",
        "--kube-client-burst=1000",
        f"--scan-interval={TICK}s",
        f"--node-delete-delay-after-taint={TICK / 2}s",
        f"--scale-down-utilization-threshold={arm.threshold}",
        f"--scale-down-unneeded-time={real(arm.delay)}s",
        f"--scale-down-delay-after-add={real(arm.delay)}s",
        f"--scale-down-delay-after-failure={real(180)}s",
        f"--unremovable-node-recheck-timeout={real(300)}s",
    ]
