"""The fit of pods with new volumes, another scheduler, or fields of newer schedulers."""

import pytest

from ebb.scheduling.fit import Fit
from ebb.scheduling.incoming_pod import incoming_pod_for
from ebb.scheduling.layout import Layout
from ebb.scheduling.profile import DEFAULT_SCHEDULERS
from harness import builders as b


def fit(*parts):
    cluster = b.cluster(*parts)
    pod = cluster.pods["default/x-r1-0"]
    fits = Fit(Layout(cluster), incoming_pod_for(cluster, pod), [pod], DEFAULT_SCHEDULERS).nodes()
    return {node: " ".join([verdict, *b.codes(reasons)]) for node, verdict, reasons, _ in fits}


def storage_class(**fields):
    stated = {"provisioner": b.DRIVER, "volumeBindingMode": "WaitForFirstConsumer", **fields}
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    return b.thing("storage.k8s.io/v1", "StorageClass", "disk", annotations=default, **stated)


ZONE_A = [{"matchLabelExpressions": [{"key": b.ZONE, "values": ["a"]}]}]
TRACKED = b.thing("storage.k8s.io/v1", "CSIDriver", b.DRIVER, spec={"storageCapacity": True})
STORAGE = {
    "made where the pod lands": ([storage_class()], "fits"),
    "only in another zone": ([storage_class(allowedTopologies=ZONE_A)], "no volume-topology"),
    "no slot to attach it": ([storage_class(), b.attach_limit("b1", 0)], "no volume-limit"),
    "made at once": ([storage_class(volumeBindingMode="Immediate")], "unknown unbound-volume"),
    "local disks": (
        [storage_class(provisioner="kubernetes.io/no-provisioner")],
        "unknown unbound-volume",
    ),
    "capacity is tracked": ([storage_class(), TRACKED], "unknown unbound-volume"),
}


@pytest.mark.parametrize("source", ["disk", "the default class", "an unbound claim"])
@pytest.mark.parametrize(("parts", "verdict"), STORAGE.values(), ids=STORAGE)
def test_a_new_volume(parts, verdict, source):
    spec = {} if source == "the default class" else {"storageClassName": "disk"}
    volume = {"name": "work", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}
    claim = b.thing("v1", "PersistentVolumeClaim", "work", "default", spec=spec)
    if source == "an unbound claim":
        volume, verdict = (
            b.mount("work"),
            "no volume-unusable" if "Immediate" in str(parts) else verdict,
        )
    assert (
        fit(b.nodes("a1 b1"), parts, claim, b.workload("x", "a1", volumes=[volume]))["b1"]
        == verdict
    )


def test_gkes_packing_scheduler_prefers_the_fuller_node():
    x = b.workload("x", "n1", schedulerName="gke.io/optimize-utilization-scheduler")
    cluster = b.cluster(
        b.nodes("n1 n2"), x, b.workload("y", "n2", containers=[b.container(cpu="1", memory="4Gi")])
    )
    pod = cluster.pods["default/x-r1-0"]
    n1, n2 = Fit(Layout(cluster), incoming_pod_for(cluster, pod), [pod], DEFAULT_SCHEDULERS).nodes()
    assert n2.score > n1.score


RESTART_ALL = [b.container(restartPolicyRules=[{"action": "RestartAllContainers"}])]
GPU = [b.container(requests={"example.com/gpu": "1"})]
GPU_CLASS = b.thing(
    "resource.k8s.io/v1", "DeviceClass", "gpu", spec={"extendedResourceName": "example.com/gpu"}
)


@pytest.mark.parametrize(
    ("parts", "code"),
    [
        (b.workload("x", "n1", containers=RESTART_ALL), "declared-features"),
        (b.workload("x", "n1", hostNetwork=True, hostUsers=False), "declared-features"),
        (
            b.workload(
                "x", [b.at("n1", status={"extendedResourceClaimStatus": {}})], containers=GPU
            ),
            "resource-claims",
        ),
        ([b.workload("x", [b.at(None)], containers=GPU), GPU_CLASS], "resource-claims"),
    ],
)
def test_what_newer_schedulers_add_is_unknown(parts, code):
    assert fit(b.nodes("n1 n2"), parts)["n2"] == f"unknown {code}"
