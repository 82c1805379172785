"""What can go wrong while a pod moves. Each fault lasts as long as its `with` block."""

import contextlib
import http.client
import threading
import time

from harness import builders as b
from harness.sandbox.live import Refused, annotations, eventually, names, path_of
from harness.sandbox.moves import is_ready

READY = "sandbox.kube-ebb.io/ready"
AWAY = (Refused, OSError, http.client.HTTPException)
_POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
_BINDINGS = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"


@contextlib.contextmanager
def repeating(step, every):
    """In a thread, and through any outage."""
    stopping = threading.Event()

    def repeat():
        while not stopping.is_set():
            with contextlib.suppress(*AWAY):
                step()
            stopping.wait(every)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def _heal(api):
    for pod in api.pods():
        if annotations(pod).get(READY) == "false":
            with contextlib.suppress(Refused):
                api.annotate("Pod", pod["metadata"]["name"], {READY: "true"})


@contextlib.contextmanager
def new_pods_fail(api, after=3):
    """Each turns Ready, and then stops being so."""
    old, ready_at = names(api.pods()), {}

    def look():
        for pod in filter(is_ready, api.pods()):
            name = pod["metadata"]["name"]
            since = ready_at.setdefault(name, time.monotonic())
            if name not in old and time.monotonic() > since + after:
                api.annotate("Pod", name, {READY: "false"})

    with repeating(look, 0.2):
        yield
    _heal(api)


@contextlib.contextmanager
def new_pods_hang(api):
    """It catches those that take a second or more to start."""
    old = names(api.pods())

    def look():
        for pod in api.pods():
            name = pod["metadata"]["name"]
            if name not in old and READY not in annotations(pod) and not is_ready(pod):
                with contextlib.suppress(Refused):
                    api.annotate("Pod", name, {READY: "false"})

    with repeating(look, 0.2):
        yield
    _heal(api)


@contextlib.contextmanager
def _pod_policy(api, name, operation, check, dry_run):
    """A real admission policy. It is in force once it refuses the dry run."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation]}
    spec = {
        "matchConstraints": {"resourceRules": [rule | {"resources": ["pods"]}]},
        "validations": [check],
    }
    metadata = {"name": name}
    api.call("POST", _POLICIES, {"metadata": metadata, "spec": spec})
    binding = {"policyName": name, "validationActions": ["Deny"]}
    api.call("POST", _BINDINGS, {"metadata": metadata, "spec": binding})

    def is_refused():
        try:
            api.call(*dry_run)
        except Refused:
            return True
        return False

    try:
        eventually(is_refused)
        yield
    finally:
        api.call("DELETE", f"{_BINDINGS}/{name}")
        api.call("DELETE", f"{_POLICIES}/{name}")


def surges_refused(api, apps=None, reason="Invalid"):
    """For these workloads, or for all."""
    is_surge = f"'{b.SURGE}' in object.metadata.?annotations.orValue({{}})"
    was_detached = is_surge.replace("object", "oldObject")
    is_meant = f"object.metadata.labels.app in {list(apps)}" if apps else "true"
    check = {
        "expression": f"!({is_surge}) || {was_detached} || !({is_meant})",
        "reason": reason,
        "message": "no pod may change its owner",
    }
    probe = api.pods(apps[0] if apps else None)[0]["metadata"]["name"]
    change = {"metadata": {"annotations": {b.SURGE: "{}"}}}
    path = f"{path_of('Pod', probe)}?dryRun=All"
    dry_run = "PATCH", path, change, "application/merge-patch+json"
    return _pod_policy(api, "no-surges", "UPDATE", check, dry_run)


@contextlib.contextmanager
def slow_to_stop(api, name):
    """The kubelet cannot end this pod. A finalizer would not do: its grace period would end."""
    check = {"expression": f"oldObject.metadata.name != '{name}'", "reason": "Forbidden"}
    dry_run = "DELETE", f"{path_of('Pod', name)}?dryRun=All"
    with _pod_policy(api, "slow-to-stop", "DELETE", check, dry_run):
        yield
    # The policy stays in force for a moment after it is deleted.
    eventually(lambda: name not in names(api.items("Pod")))


@contextlib.contextmanager
def cut_off(relay):
    """Whoever reaches the API server through the relay no longer does."""
    relay.refusing = True
    relay.cut()
    try:
        yield
    finally:
        relay.refusing = False


def roll_out(api, name):
    change = {"metadata": {"labels": {"version": str(time.monotonic_ns())}}}
    api.patch("Deployment", name, {"spec": {"template": change}})
