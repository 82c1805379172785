"""What tests of moves look at: every state that the pods pass through, and what is left."""

import contextlib
import http.client
import json
import socket
import threading
from collections import Counter, defaultdict

from harness import builders as b
from harness.sandbox.live import Refused, annotations, eventually, path_of


def is_ready(pod):
    conditions = pod["status"].get("conditions", ())
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def is_detached(pod):
    kinds = {owner["kind"] for owner in pod["metadata"].get("ownerReferences", ())}
    return b.SURGE in annotations(pod) or bool(kinds & {"Deployment", "Rollout"})


def is_gated(pod):
    return b.NOMINATION in annotations(pod) or bool(pod["spec"].get("schedulingGates"))


def detached(api, app=None):
    return [pod for pod in api.pods(app) if is_detached(pod)]


def settled(api, seconds=30):
    """Waits until each Deployment has just its replicas, all Ready, none detached or gated."""

    def faults():
        pods, tops = api.pods(), api.items("Deployment")
        counts = Counter(pod["metadata"]["labels"]["app"] for pod in pods)
        counts.subtract({top["metadata"]["name"]: top["spec"]["replicas"] for top in tops})
        odd = [pod for pod in pods if is_detached(pod) or is_gated(pod) or not is_ready(pod)]
        return [*(+counts), *(-counts), *(pod["metadata"]["name"] for pod in odd)]

    with contextlib.suppress(AssertionError):
        eventually(lambda: not faults(), seconds)
    assert faults() == []


@contextlib.contextmanager
def rollouts(api, *every):
    """Settled Argo Rollouts from `b.rollout`. No controller of Argo's runs, and none need act."""
    with api.custom_kind("argoproj.io/v1alpha1", "Rollout", has_scale=True):
        for top, replica_set, *pods in every:
            api.load(replica_set, pods)
            [made] = api.create(top)
            owned = {"metadata": {"ownerReferences": b.owned_by(made)}}
            api.patch("ReplicaSet", replica_set["metadata"]["name"], owned)
        yield


def budgets_counted(api):
    def is_counted(budget):
        return budget["status"]["currentHealthy"]

    eventually(lambda: all(map(is_counted, api.items("PodDisruptionBudget"))))


def evict(api, name, query="", **options):
    """The status that someone else's drain would get."""
    body = b.thing("policy/v1", "Eviction", name, "default", deleteOptions=options)
    try:
        api.call("POST", f"{path_of('Pod', name)}/eviction?{query}", body)
    except Refused as refusal:
        return refusal.status
    return 201


def eviction_review(name):
    """What the API server sends to the webhook."""
    request = {
        "uid": name,
        "operation": "CREATE",
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "subResource": "eviction",
        "namespace": "default",
        "name": name,
        "object": b.thing("policy/v1", "Eviction", name, "default"),
    }
    return {"request": request}


def keep_evicting(api, name, seconds=30):
    """As a drain does. The statuses, without repeats."""
    seen = []

    def is_gone():
        seen.append(evict(api, name))
        return seen[-1] != 429

    eventually(is_gone, seconds, every=0.25)
    return list(dict.fromkeys(seen))


def _version(item):
    return int(item["metadata"]["resourceVersion"])


def _versions(listed):
    return {item["metadata"]["uid"]: _version(item) for item in listed["items"]}


class Watch:
    """Calls `note(item, is_deleted)`, in a thread, for each change since a list."""

    def __init__(self, api, kind, listed, note):
        self._api, self._kind, self._note = api, kind, note
        self._versions, self._latest = _versions(listed), _version(listed)
        self._connection = http.client.HTTPSConnection(
            api.address.hostname, api.address.port, context=api.tls
        )
        path = f"{path_of(kind)}?watch=1&resourceVersion={self._latest}"
        self._connection.request("GET", path, headers={"Authorization": f"Bearer {api.token}"})
        response = self._connection.getresponse()
        self._thread = threading.Thread(target=self._follow, args=[response], daemon=True)
        self._thread.start()

    def catch_up(self):
        """Waits until it has noted the present state or a later one, or the server has ended it."""
        if not self._thread.is_alive():
            return
        listed = self._api.call("GET", path_of(self._kind))
        eventually(
            lambda: (
                self._versions == _versions(listed)
                or self._latest >= _version(listed)
                or not self._thread.is_alive()
            )
        )

    def close(self):
        self._connection.sock.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._connection.close()

    def _follow(self, response):
        with contextlib.suppress(OSError, http.client.HTTPException):
            for event in map(json.loads, response):
                item, is_deleted = event["object"], event["type"] == "DELETED"
                self._note(item, is_deleted)
                self._versions[item["metadata"]["uid"]] = self._latest = _version(item)
                if is_deleted:
                    del self._versions[item["metadata"]["uid"]]


class Recording:
    """Watches the pods and nodes, so that no state between two looks is missed."""

    def __init__(self, api):
        self._api = api
        self._pods, self._watches = {}, []
        self.fewest_ready = {}
        self.gated = defaultdict(set)
        self.taints = set()
        self.visited = defaultdict(list)
        """By app, the node of each new pod, in order."""
        self.cordoned = []
        self.grace_periods = {}
        """By name, what each deleted pod got at first. Its kubelet ends it with 0."""

    def __enter__(self):
        pods, nodes = (self._api.call("GET", path_of(kind)) for kind in ("Pod", "Node"))
        self._pods = {pod["metadata"]["uid"]: pod for pod in pods["items"]}
        self.fewest_ready = dict(self._ready())
        self._bound = {uid for uid, pod in self._pods.items() if pod["spec"].get("nodeName")}
        self._watches.append(Watch(self._api, "Pod", pods, self._note_pod))
        self._watches.append(Watch(self._api, "Node", nodes, self._note_node))
        return self

    def __exit__(self, failure, *_):
        with contextlib.ExitStack() as stack:
            for watch in self._watches:
                stack.callback(watch.close)
            if not failure:
                for watch in self._watches:
                    watch.catch_up()

    def _ready(self):
        return Counter(
            pod["metadata"]["labels"].get("app")
            for pod in self._pods.values()
            if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]
        )

    def _note_pod(self, pod, is_deleted):
        metadata = pod["metadata"]
        self._pods[metadata["uid"]] = pod
        if is_deleted:
            del self._pods[metadata["uid"]]
        if (seconds := metadata.get("deletionGracePeriodSeconds")) is not None:
            self.grace_periods.setdefault(metadata["name"], seconds)
        if pod["spec"].get("nodeName") and metadata["uid"] not in self._bound:
            self._bound.add(metadata["uid"])
            self.visited[metadata.get("labels", {}).get("app")].append(pod["spec"]["nodeName"])
        if is_gated(pod):
            self.gated[metadata["labels"]["app"]].add(metadata["name"])
        ready = self._ready()
        self.fewest_ready = {app: min(was, ready[app]) for app, was in self.fewest_ready.items()}

    def _note_node(self, node, _):
        self.taints |= {taint["key"] for taint in node["spec"].get("taints", ())}
        if node["spec"].get("unschedulable") and node["metadata"]["name"] not in self.cordoned:
            self.cordoned.append(node["metadata"]["name"])
