"""The kinds that ebb knows, with their API paths and kubectl's names for them."""

from typing import NamedTuple
from urllib.parse import quote

from ebb.model.node_state import EBBING_REF


class Resource(NamedTuple):
    """A kind of object, and where the API serves it."""

    kind: str
    api_version: str
    plural: str
    namespaced: bool = True
    short_names: tuple[str, ...] = ()
    only_name: str = ""
    """Of this kind ebb reads only the objects with this name."""
    read_as: str = ""
    """The model's kind for another tool's ConfigMap, which is looked for in every namespace."""

    @property
    def model_kind(self) -> str:
        return self.read_as or self.kind

    @property
    def is_own(self) -> bool:
        """One of ebb's own objects, in the namespace that holds its state."""
        return bool(self.only_name) and not self.read_as

    @property
    def title(self) -> str:
        return f"{self.plural}/{self.only_name}".rstrip("/")

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        parts = ["/apis" if self.group else "/api", self.api_version]
        if namespace and self.namespaced:
            parts += ["namespaces", quote(namespace, safe="")]
        return "/".join(filter(None, [*parts, self.plural, quote(name, safe=""), subresource]))


POD = Resource("Pod", "v1", "pods", short_names=("po",))
NODE = Resource("Node", "v1", "nodes", False, ("no",))
NAMESPACE = Resource("Namespace", "v1", "namespaces", False, ("ns",))
REPLICA_SET = Resource("ReplicaSet", "apps/v1", "replicasets", short_names=("rs",))
DEPLOYMENT = Resource("Deployment", "apps/v1", "deployments", short_names=("deploy",))
ROLLOUT = Resource("Rollout", "argoproj.io/v1alpha1", "rollouts", short_names=("ro",))
STATEFUL_SET = Resource("StatefulSet", "apps/v1", "statefulsets", short_names=("sts",))
DAEMON_SET = Resource("DaemonSet", "apps/v1", "daemonsets", short_names=("ds",))
JOB = Resource("Job", "batch/v1", "jobs")
CRON_JOB = Resource("CronJob", "batch/v1", "cronjobs", short_names=("cj",))
REPLICATION_CONTROLLER = Resource(
    "ReplicationController", "v1", "replicationcontrollers", short_names=("rc",)
)
CLONE_SET = Resource("CloneSet", "apps.kruise.io/v1alpha1", "clonesets", short_names=("clone",))

SERVICE = Resource("Service", "v1", "services")
PDB = Resource("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets")
AUTOSCALER = Resource("HorizontalPodAutoscaler", "autoscaling/v2", "horizontalpodautoscalers")
VERTICAL_AUTOSCALER = Resource(
    "VerticalPodAutoscaler", "autoscaling.k8s.io/v1", "verticalpodautoscalers"
)
LIMIT_RANGE = Resource("LimitRange", "v1", "limitranges")
CLAIM = Resource("PersistentVolumeClaim", "v1", "persistentvolumeclaims")
VOLUME = Resource("PersistentVolume", "v1", "persistentvolumes", False)
STORAGE_CLASS = Resource("StorageClass", "storage.k8s.io/v1", "storageclasses", False)
CSI_NODE = Resource("CSINode", "storage.k8s.io/v1", "csinodes", False)
ATTACHMENT = Resource("VolumeAttachment", "storage.k8s.io/v1", "volumeattachments", False)
NODE_CLAIM = Resource("NodeClaim", "karpenter.sh/v1", "nodeclaims", False)
NODE_POOL = Resource("NodePool", "karpenter.sh/v1", "nodepools", False)
COMPUTE_CLASS = Resource("ComputeClass", "cloud.google.com/v1", "computeclasses", False)
AUTOSCALER_STATUS = Resource(
    "ConfigMap",
    "v1",
    "configmaps",
    only_name="cluster-autoscaler-status",
    read_as="AutoscalerStatus",
)
QUOTA = Resource("ResourceQuota", "v1", "resourcequotas")
CSI_DRIVER = Resource("CSIDriver", "storage.k8s.io/v1", "csidrivers", False)
DEVICE_CLASS = Resource("DeviceClass", "resource.k8s.io/v1", "deviceclasses", False)
STATE = Resource("ConfigMap", "v1", "configmaps", only_name=EBBING_REF.name)

# Written, and never read into the model.
EVICTION = Resource("Eviction", "v1", "pods/eviction")
SECRET = Resource("Secret", "v1", "secrets", only_name="kube-ebb-webhook")
LEASE = Resource("Lease", "coordination.k8s.io/v1", "leases")
EVENT = Resource("Event", "events.k8s.io/v1", "events")
MUTATING_WEBHOOKS = Resource(
    "MutatingWebhookConfiguration",
    "admissionregistration.k8s.io/v1",
    "mutatingwebhookconfigurations",
    False,
    only_name="kube-ebb",
)
PRIORITY_CLASS = Resource("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", False)
POD_STATUS = Resource("Pod", "v1", "pods/status")
WEBHOOKS = Resource(
    "ValidatingWebhookConfiguration",
    "admissionregistration.k8s.io/v1",
    "validatingwebhookconfigurations",
    False,
)

NEEDED_TO_STEER = (NAMESPACE, NODE, DEPLOYMENT, REPLICA_SET, POD)
UNSTEERED_WORKLOADS = (STATEFUL_SET, DAEMON_SET, JOB, CRON_JOB, REPLICATION_CONTROLLER, CLONE_SET)
WORKLOADS = (DEPLOYMENT, REPLICA_SET, ROLLOUT, *UNSTEERED_WORKLOADS)
_NODE_STATE = (NODE_CLAIM, NODE_POOL, AUTOSCALER_STATUS, STATE)
_HELPS_TO_MOVE = (QUOTA, CSI_DRIVER, DEVICE_CLASS, VERTICAL_AUTOSCALER, COMPUTE_CLASS)
OPTIONAL = (ROLLOUT, CLONE_SET, *_NODE_STATE, *_HELPS_TO_MOVE)
HELPS_TO_STEER = (ROLLOUT, *_NODE_STATE, *UNSTEERED_WORKLOADS, AUTOSCALER, PDB)
STORAGE = (STORAGE_CLASS, VOLUME, CLAIM, CSI_NODE, ATTACHMENT)
_POLICIES = (SERVICE, PDB, LIMIT_RANGE, AUTOSCALER)
EVERYTHING = (
    NAMESPACE,
    NODE,
    *_NODE_STATE,
    *STORAGE,
    *_POLICIES,
    *_HELPS_TO_MOVE,
    *WORKLOADS,
    POD,
)
BUILT_IN = tuple(resource for resource in EVERYTHING if resource not in OPTIONAL)
BY_KIND = {resource.kind: resource for resource in EVERYTHING if not resource.read_as}


def resource_of(kind: str, api_version: str) -> Resource | None:
    """None for a kind that ebb does not use, such as another API group's `Node`."""
    resource = BY_KIND.get(kind)
    if resource is None or (api_version and api_version.rpartition("/")[0] != resource.group):
        return None
    return resource


def resource_named(word: str) -> Resource | None:
    """As kubectl reads `deploy`, `Deployment`, `deployments` and `deployments.v1.apps`."""
    name, _, group = word.lower().partition(".")
    for resource in BY_KIND.values():
        names = (resource.kind.lower(), resource.plural, *resource.short_names)
        if name in names and (not group or group.endswith(resource.group or "v1")):
            return resource
    return None


def resource_for_name(resource: Resource, name: str) -> Resource | None:
    """Which of the few ConfigMaps that ebb reads this is, if any."""
    named = (other for other in EVERYTHING if other.kind == resource.kind)
    return next((other for other in named if other.only_name == name), None)
