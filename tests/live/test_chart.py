"""The chart on a real API server. No container runs there, so the tests run what its pods would."""

import contextlib
import json
import re
import subprocess
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from ebb import __version__
from ebb.actions.writers.registration import rule
from ebb.autoscalers.karpenter import DO_NOT_DISRUPT, missing_input
from ebb.kube.client import MERGE_PATCH
from ebb.model.markers import DRAINING_TAINT, EVICTING, MANAGED_BY, NOMINATION, SURGE
from ebb.model.moves import Evicting, Nomination, Surge
from ebb.sandbox.kubelet import READY
from ebb.sandbox.processes import free_ports
from harness import builders as b
from harness.cases.drains import KEEP, never_ready
from harness.cases.steering import NODES, web
from harness.cases.swaps import sized
from harness.commands import run_ebb
from harness.sandbox.bookkeeper import report
from harness.sandbox.launcher import Launcher, order_jobs, price_file
from harness.sandbox.live import (
    HOLD,
    LEASES,
    MUTATING_WEBHOOKS,
    WEBHOOKS,
    Api,
    Controller,
    Refused,
    annotations,
    eventually,
    names,
    path_of,
    per_zone,
    sandbox,
)
from harness.sandbox.moves import keep_evicting, rollouts
from harness.sandbox.proxy import Service
from harness.tools import CHART, ROOT, render, rendered, run_tool, tool
from scripts.render_manifest import manifest, values_schema

NAMESPACE = "kube-ebb"
PLACEHOLDERS = "ebb-placeholders"
GATE = {"name": NOMINATION}
WITH_HOOKS = "--api-versions=batch/v1/Job"  # as Argo CD renders a chart
FAR_OFF = "2999-01-01T00:00:00Z"
EVERYTHING = {
    "consolidate": True,
    "rebalance": True,
    "evacuate": True,
    "land": True,
    "rbac": {"deletePods": True},
    "taintEbbingNodes": True,
    "shelterNodes": True,
    "hostNetwork": True,
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"operator": "Exists"}],
    "podLabels": {"team": "platform"},
    "podAnnotations": {"note": "x"},
    "extraEnv": [{"name": "A", "value": "b"}],
    "schedulerConfig": {"kind": "KubeSchedulerConfiguration"},
    "webhook": {
        "clientCA": "-----BEGIN CERTIFICATE-----",
        "clientNames": ["api"],
        "certManager": {"enabled": True},
    },
    "networkPolicy": {"enabled": True, "apiServer": [{"ipBlock": {"cidr": "192.0.2.0/28"}}]},
    "metrics": {
        feature: {"enabled": True} for feature in ("serviceMonitor", "alerts", "dashboard")
    },
}


@pytest.fixture(scope="module")
def control_plane():
    """One of its own, so that any trace of ebb in it is the release's."""
    with sandbox() as api:
        restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
        api.create(b.namespace(NAMESPACE, restricted))
        yield api


def helm(api, *arguments, **values):
    done = run_tool(
        "helm", *arguments, "-n", NAMESPACE, stdin=json.dumps(values), KUBECONFIG=api.kubeconfig
    )
    assert done.returncode == 0, done.stderr


def as_account(api, name, folder):
    path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{name}/token"
    token = api.call("POST", path, {"spec": {}})["status"]["token"]
    return Api(api.kubeconfig_with(folder / name, user={"token": token}))


def command_of(api, workload, folder):
    """Its arguments and variables, with its ConfigMap in `folder`."""
    [container] = workload["spec"]["template"]["spec"]["containers"]
    for mount in container.get("volumeMounts", ()):
        for name, text in api.get("ConfigMap", "kube-ebb-config", NAMESPACE)["data"].items():
            (folder / name).write_text(text)
        container["args"] = [
            arg.replace(mount["mountPath"], str(folder)) for arg in container["args"]
        ]
    return container["args"], {variable["name"]: variable["value"] for variable in container["env"]}


@contextlib.contextmanager
def installed(api, folder, may_warn=(), **values):
    """The release, with one replica running as its account. On exit it is uninstalled."""
    with Service() as service:
        port = urllib.parse.urlsplit(service.url).port
        helm(api, "install", "ebb", CHART, "-f", "-", webhook={"servicePort": port}, **values)
        try:
            outside = {"type": "ExternalName", "externalName": "localhost"}
            api.patch("Service", "kube-ebb", {"spec": outside}, NAMESPACE)
            (_, *arguments), variables = command_of(
                api, api.get("Deployment", "kube-ebb", NAMESPACE), folder
            )
            account, [listen] = as_account(api, "kube-ebb", folder), free_ports(1)
            if values.get("mode") != "standing":
                arguments.append(f"--webhook-listen=127.0.0.1:{listen}")
            with Controller(account.kubeconfig, "as given", *arguments, **variables) as ebb:
                ebb.webhook_port, ebb.account = listen, account
                service.add(ebb)
                yield ebb
            assert [
                log for log in ebb.logs if log["level"] != "info" and log["message"] not in may_warn
            ] == []
        finally:
            uninstall(api, folder)


def uninstall(api, folder):
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(helm, api, "uninstall", "ebb", "--timeout=2m")
        [job] = eventually(lambda: api.items("Job", NAMESPACE) or (done.done() and done.result()))
        arguments, variables = command_of(api, job, folder)
        kubeconfig = as_account(api, "kube-ebb-cleanup", folder).kubeconfig
        cleaned = run_ebb(*arguments, KUBECONFIG=kubeconfig, **variables)
        [pod] = eventually(lambda: api.items("Pod", NAMESPACE, "labelSelector=job-name"))
        status = path_of("Pod", pod["metadata"]["name"], NAMESPACE) + "/status"
        api.call("PATCH", status, {"status": {"phase": "Succeeded"}}, MERGE_PATCH)
        done.result()
    eventually(lambda: PLACEHOLDERS not in names(api.items("Namespace")), 60)
    assert cleaned.returncode == 0, cleaned.stderr


def traces(api):
    collections = [WEBHOOKS, MUTATING_WEBHOOKS, "/apis/coordination.k8s.io/v1/leases"]
    collections += [
        f"/api/v1/{plural}"
        for plural in ("pods", "nodes", "secrets", "configmaps", "serviceaccounts", "services")
    ]
    collections += [
        f"/apis/rbac.authorization.k8s.io/v1/{plural}"
        for plural in ("roles", "rolebindings", "clusterroles", "clusterrolebindings")
    ]
    collections += ["/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"]
    # Kubernetes 1.30 gives an empty list of policies no `items`.
    items = [item for path in collections for item in api.call("GET", path).get("items", ())]
    said = ((item["metadata"], item.get("spec", {}).get("taints")) for item in items)
    return [
        metadata["name"]
        for metadata, taints in said
        if "ebb"
        in str([taints, *map(metadata.get, ("name", "labels", "annotations"))]).replace(READY, "")
    ]


def assert_no_trace(api):
    with contextlib.suppress(AssertionError):
        eventually(lambda: not traces(api), seconds=15, every=0.3)
    assert traces(api) == []


def state_namespaces(api):
    ours = "labelSelector=app.kubernetes.io/managed-by%3Dkube-ebb"
    paths = ("/api/v1/configmaps", "/api/v1/secrets", "/apis/coordination.k8s.io/v1/leases")
    items = (item for path in paths for item in api.call("GET", f"{path}?{ours}")["items"])
    return {item["metadata"]["namespace"] for item in items}


def refusal(account, *request):
    with pytest.raises(Refused) as refused:
        account.call(*request)
    return str(refused.value)


def owned_by(owner, surge):
    """A patch that gives a pod this controller, and this surge or none."""
    named = {key: owner["metadata"][key] for key in ("name", "uid")}
    kind = {"apiVersion": owner.get("apiVersion", "apps/v1"), "kind": owner["kind"]}
    reference = {**kind, "controller": True, **named}
    return {"metadata": {"ownerReferences": [reference], "annotations": {SURGE: surge}}}


def surge_for(api, pod, until=FAR_OFF, kind="Deployment"):
    [owner] = pod["metadata"]["ownerReferences"]
    surge = Surge(until, owner["name"], owner["uid"], b.OLD, 1).text
    return owned_by(api.get(kind, pod["metadata"]["labels"]["app"]), surge)


def eviction_of(pod):
    name = pod["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    return "POST", f"{path_of('Pod', name)}/eviction", eviction


def gated_pod(name, *gates, notes=()):
    pod = b.pod(name, annotations=notes)
    pod["spec"]["schedulingGates"] = list(gates)
    return pod


def test_the_default_install_steers_can_do_no_more_and_leaves_no_trace(api, tmp_path):
    api.load(NODES, web(), b.pod("theirs", "a1", cost=5, annotations={"note": "x"}))
    with installed(api, tmp_path, ["rolled back a surge"]) as ebb:
        assert per_zone(api.scale("web", 3)) == [1, 1, 1]
        eventually(lambda: api.events("Steered") and len(api.pods(ns=NAMESPACE)) == 2)
        assert len({pod["spec"]["nodeName"] for pod in api.pods(ns=NAMESPACE)}) == 2
        status = json.loads(run_ebb("status", "-ojson", KUBECONFIG=api.kubeconfig).stdout)
        assert (status["steering"], status["done"]["source"]) == (True, "record")
        assert sum(bool(replica["node"]) for replica in status["replicas"]) == 2
        pod, account = path_of("Pod", "theirs"), ebb.account
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "theirs"}}
        assert refusal(account, "POST", f"{pod}/eviction", eviction).startswith("403")
        assert refusal(account, "DELETE", pod).startswith("403")
        for spec, words in (
            ({"unschedulable": True}, "but its own taints"),
            ({"taints": [b.taint(DRAINING_TAINT, "PreferNoSchedule")]}, "this effect"),
        ):
            change = {"spec": spec}
            assert words in refusal(account, "PATCH", path_of("Node", "a1"), change, MERGE_PATCH)
        assert refusal(account, "GET", "/api/v1/namespaces/kube-system/secrets").startswith("403")
        assert state_namespaces(api) == {NAMESPACE}
        elsewhere = "/apis/coordination.k8s.io/v1/namespaces/default/leases/kube-ebb-drain"
        lease = {"metadata": {"name": "kube-ebb-drain"}}
        assert refusal(account, "PUT", elsewhere, lease).startswith("403")
        for change, words in (
            ({"metadata": {"labels": {"app": "x"}}}, "no label"),
            ({"metadata": {"annotations": {"note": None}}}, "only its own annotations"),
            ({"metadata": {"annotations": {"new": "x"}}}, "only its own annotations"),
            ({"metadata": {"annotations": {b.COST: "1"}}}, "someone else set"),
            (
                {"metadata": {"annotations": {b.SAFE: "false", b.SHELTER: b.OLD}}},
                "a shelter of its",
            ),
            ({"metadata": {"annotations": {DO_NOT_DISRUPT: "60s"}}}, "for the time of its surge"),
            ({"spec": {"activeDeadlineSeconds": 1}}, "a pod's spec"),
        ):
            assert words in refusal(account, "PATCH", pod, change, MERGE_PATCH)
        # ebb ignores a refusal of this mark, so nothing else would show one.
        mark = {"metadata": {"annotations": {EVICTING: Evicting(b.OLD).text}}}
        account.call("PATCH", pod, mark, MERGE_PATCH)
        eventually(lambda: EVICTING not in annotations(api.get("Pod", "theirs")))
        own = api.pods("web")[0]
        path = path_of("Pod", own["metadata"]["name"])
        said = refusal(account, "PATCH", path, surge_for(api, own), MERGE_PATCH)
        assert "only to roll back a surge" in said
        assert refusal(account, "PATCH", f"{path}/status", {}, MERGE_PATCH).startswith("403")
        # As a killed `ebb drain` leaves it.
        api.call("PATCH", path, surge_for(api, own, until=b.OLD), MERGE_PATCH)
        eventually(lambda: not any(SURGE in annotations(pod) for pod in api.pods("web")))
        eventually(lambda: len(api.pods("web")) == 3)
        hook, _ = api.call("GET", f"{WEBHOOKS}/kube-ebb")["webhooks"]
        evictions = {"webhooks": [hook | {"rules": [rule("", "CREATE", "pods/eviction")]}]}
        said = refusal(account, "PATCH", f"{WEBHOOKS}/kube-ebb", evictions, MERGE_PATCH)
        assert "only of ReplicaSets" in said
        # As a killed `ebb consolidate` leaves it, on a node that still has pods.
        by_hand = b.taint(DRAINING_TAINT, value="9" * 10)
        api.patch("Node", "a1", {"spec": {"taints": [by_hand]}})
        eventually(lambda: not api.taints())
        closed = {"webhooks": [hook | {"failurePolicy": "Fail"}]}
        assert "fail open" in refusal(account, "PATCH", f"{WEBHOOKS}/kube-ebb", closed, MERGE_PATCH)
        ebb.process.terminate()
        ebb.process.wait()
        api.patch("Node", "a4", {"spec": {"taints": [by_hand]}})
    assert_no_trace(api)
    assert annotations(api.get("Pod", "theirs"))[b.COST] == "5"


def test_a_default_install_stops_a_leader_in_kube_system_and_ends_its_move(api, tmp_path):
    """As after `kubectl apply`, which leaves the role that the old leader has."""
    api.load(NODES, never_ready("web", "a1"))
    everything = {"kind": "ClusterRole", "name": "cluster-admin"}
    subject = {"kind": "ServiceAccount", "name": "kube-ebb", "namespace": NAMESPACE}
    bindings = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/rolebindings"
    binding = {"metadata": {"name": "left"}, "roleRef": everything, "subjects": [subject]}
    api.call("POST", bindings, binding)
    leader = f"{LEASES}/kube-ebb-leader"
    api.call("PUT", leader, {"metadata": {"name": "kube-ebb-leader", "labels": MANAGED_BY}})
    [pod] = api.pods("web")
    api.call(
        "PATCH", path_of("Pod", pod["metadata"]["name"]), surge_for(api, pod, b.OLD), MERGE_PATCH
    )
    api.annotate("Namespace", "kube-system", {"kube-ebb.io/paused": "true"})
    with installed(api, tmp_path, ["rolled back a surge"], consolidate=True) as ebb:
        eventually(lambda: not any(SURGE in annotations(pod) for pod in api.pods("web")))
        assert (ebb.metric("ebb_leader"), ebb.metric("ebb_paused")) == (1, 1)
        renewal = api.call("GET", leader) | {"spec": {"holderIdentity": "old"}}
        assert "only in its state namespace" in refusal(ebb.account, "PUT", leader, renewal)
        ebb.process.terminate()
    api.annotate("Namespace", "kube-system", None)
    api.call("DELETE", f"{bindings}/left")
    assert run_ebb("cleanup", KUBECONFIG=api.kubeconfig).returncode == 0
    assert_no_trace(api)


def test_state_that_is_kept_in_kube_system_stays_in_use_and_autoscalers_are_read(api, tmp_path):
    with Controller(api.kubeconfig, "admission"):
        eventually(
            lambda: api.call("GET", f"{LEASES}?labelSelector=app.kubernetes.io/managed-by")["items"]
        )
    api.annotate("Namespace", NAMESPACE, {"kube-ebb.io/paused": "true"})
    api.load(NODES)
    with (
        api.custom_kind("karpenter.sh/v1", "NodePool", "Cluster"),
        installed(api, tmp_path, consolidate=True, stateNamespace="kube-system") as ebb,
    ):
        eventually(lambda: ebb.metric("ebb_leader"))
        assert (state_namespaces(api), ebb.metric("ebb_paused")) == ({"kube-system"}, 1)
        status = "/api/v1/configmaps?fieldSelector=metadata.name%3Dcluster-autoscaler-status"
        for path in ("/apis/karpenter.sh/v1/nodepools", status):
            assert ebb.account.call("GET", path)["items"] == []
        ebb.process.terminate()
    api.annotate("Namespace", NAMESPACE, None)
    assert_no_trace(api)


def test_with_every_part_it_taints_and_drains_and_leaves_no_trace(api, tmp_path):
    foreign = b.taint("example.com/theirs", "PreferNoSchedule", "1")
    nodes = [b.node("a1", taints=[foreign]), b.node("a2", annotations=KEEP)]
    api.load(nodes, b.workload("x", "a1 a2"))
    eager = {"intervalSeconds": "0.2", "removableSeconds": 0}
    features = dict.fromkeys(("allWorkloads", "taintEbbingNodes", "consolidate", "rebalance"), True)
    values = {"mode": "standing", "nodeSelector": {b.HOST: "a2"}, "config": {"loops": eager}}
    with installed(api, tmp_path, **features, **values) as ebb:
        eventually(lambda: api.events("Emptied"))
        assert (api.places("x"), "draining" in api.taints()["a1"]) == ("a2 a2", True)
        deadly = b.taint("status-taint.cluster-autoscaler.kubernetes.io/ebb-x", "NoExecute")
        for spec, words in (
            ({"taints": None}, "but its own taints"),
            ({"unschedulable": True}, "but its own taints"),
            ({"taints": [foreign, deadly]}, "this effect"),
        ):
            assert words in refusal(
                ebb.account, "PATCH", path_of("Node", "a1"), {"spec": spec}, MERGE_PATCH
            )
        # First, since the upgrade takes away rights that this process uses.
        ebb.process.terminate()
        ebb.process.wait()
        assert "draining" in api.taints()["a1"]
        # Turned off, it must still be able to lift what it has set.
        helm(api, "upgrade", "ebb", CHART, "-f", "-", **values)
    assert_no_trace(api)
    assert api.get("Node", "a1")["spec"]["taints"] == [foreign]


def test_it_replaces_a_node_and_can_make_no_pod_but_a_placeholder(api, tmp_path):
    api.load(sized("a1", "huge", "general"), b.workload("web", "a1 a1", cpu="250m"))
    values = {
        "consolidate": True,
        "allWorkloads": True,
        "nodeSelector": {"pool": "none"},
        "nodeTypes": json.loads(price_file(tmp_path).read_text())["nodeTypes"],
        "config": {"loops": {"intervalSeconds": 0.1, "removableSeconds": 0}},
    }
    jobs = []

    def keeping_the_job(node):
        jobs.extend(order_jobs(api))
        return node

    no_pools = [warning.message for warning in missing_input(b.cluster(b.karpenter_node("a1")))]
    with Launcher(api, keeping_the_job), installed(api, tmp_path, no_pools, **values) as ebb:
        eventually(lambda: api.places("web") == "a-new1 a-new1" and not order_jobs(api), 60)
        [main] = jobs[0]["spec"]["template"]["spec"]["containers"]

        def changed(pod=(), namespace=PLACEHOLDERS, **job):
            spec = {key: jobs[0]["spec"][key] for key in ("backoffLimit", "activeDeadlineSeconds")}
            template = {"spec": jobs[0]["spec"]["template"]["spec"] | dict(pod)}
            body = {"metadata": {"name": "x"}, "spec": spec | {"template": template} | job}
            return "POST", f"{path_of('Job', ns=namespace)}?dryRun=All", body

        assert ebb.account.call(*changed())
        for request, words in (
            (changed(namespace="default"), "403"),
            (changed(parallelism=2), "has one pod"),
            (changed(backoffLimit=3), "has one pod"),
            (changed(activeDeadlineSeconds=None), "ends within a day"),
            (changed({"containers": [main | {"image": "miner"}]}), "nothing but a pause"),
            (changed({"containers": [main | {"command": ["sh"]}]}), "nothing but a pause"),
            (
                changed({"containers": [main | {"imagePullPolicy": "Always"}]}),
                "nothing but a pause",
            ),
            (changed({"nodeName": "a1"}), "node of its own"),
            (changed({"priorityClassName": "system-node-critical"}), "gives way"),
            (("POST", path_of("Pod", ns=PLACEHOLDERS), b.pod("x", ns=PLACEHOLDERS)), "403"),
        ):
            assert words in refusal(ebb.account, *request)
    assert_no_trace(api)


def test_an_evacuation_lands_under_the_policies_and_uninstalling_undoes_moves(api, tmp_path):
    single = [b.workload("one", "a1", starts_in=1), b.budget("one", "one", minAvailable=1)]
    api.load(b.nodes("a1 a2 a3"), single, never_ready("x", "a2"))
    values = {"allWorkloads": True, "nodeSelector": {b.HOST: "a3"}, "rbac": {"deletePods": True}}
    with installed(
        api, tmp_path, ["rolled back a surge"], evacuate=True, land=True, **values
    ) as ebb:
        api.patch("Node", "a1", {"spec": {"unschedulable": True}})
        [old] = api.pods("one")
        assert "starting a replacement" in refusal(api, *eviction_of(old))
        # Nobody asks again, so ebb must be allowed to evict it.
        eventually(lambda: old["metadata"]["name"] not in names(api.pods("one")))
        eventually(lambda: ebb.log_records("finished a move"))
        [started] = ebb.log_records("evacuating")
        assert api.places("one") == started["to"]
        assert ebb.metric("ebb_landings_total", result="nominated") == 1
        assert_only_surges_change_owners(api, ebb.account)
        assert_landing_is_confined(api, ebb.account)
        ebb.process.terminate()
        ebb.process.wait()
        [pod] = api.pods("x")
        api.patch("Pod", pod["metadata"]["name"], surge_for(api, pod))
        eventually(lambda: len(api.pods("x")) == 2)
        mark = {NOMINATION: Nomination(FAR_OFF, "a2", "old").text}
        api.create(gated_pod("left", GATE, notes=mark))
    assert_no_trace(api)
    eventually(lambda: len(api.pods("x")) == 1 and api.get("Pod", "left")["spec"].get("nodeName"))
    assert api.pods("x")[0]["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet"


def test_a_rollout_is_evacuated_under_the_policies_and_uninstalling_undoes_its_move(api, tmp_path):
    api.load(b.nodes("a1 a2 a3"))
    slow = b.rollout("slow", "a2", starts_in=600)
    values = {"allWorkloads": True, "nodeSelector": {b.HOST: "a3"}, "evacuate": True}
    with rollouts(api, b.rollout("shop", "a1", starts_in=1), slow):
        with installed(api, tmp_path, **values) as ebb:
            api.patch("Node", "a1", {"spec": {"unschedulable": True}})
            assert keep_evicting(api, "shop-r1-0") == [429, 201]
            [pod] = api.pods("slow")
            path, surge = path_of("Pod", "slow-r1-0"), surge_for(api, pod, kind="Rollout")
            theirs = owned_by(api.get("Rollout", "shop"), surge["metadata"]["annotations"][SURGE])
            assert "an owner only" in refusal(ebb.account, "PATCH", path, theirs, MERGE_PATCH)
            ebb.account.call("PATCH", path, surge, MERGE_PATCH)
            eventually(lambda: len(api.pods("slow")) == 2)
        assert_no_trace(api)
        eventually(lambda: names(api.pods("slow")) == {"slow-r1-0"})


def assert_only_surges_change_owners(api, account):
    def refused(change):
        return refusal(account, "PATCH", path, change, MERGE_PATCH)

    [pod], [other] = api.pods("x"), api.pods("one")
    path, surge = path_of("Pod", pod["metadata"]["name"]), surge_for(api, pod, until=b.OLD)
    text, [deployment] = (
        surge["metadata"]["annotations"][SURGE],
        surge["metadata"]["ownerReferences"],
    )
    own, theirs = (
        api.get("ReplicaSet", each["metadata"]["ownerReferences"][0]["name"])
        for each in (pod, other)
    )
    further = {**other["metadata"]["ownerReferences"][0], "controller": False}
    for change in (
        {"metadata": {"ownerReferences": None}},
        {"metadata": {**surge["metadata"], "ownerReferences": [deployment, further]}},
        owned_by(api.get("Deployment", "one"), text),
        owned_by(api.get("Deployment", "x"), None),
        owned_by(api.get("Deployment", "x"), text.replace(own["metadata"]["uid"], "0")),
        owned_by(theirs, None),
    ):
        assert "an owner only" in refused(change)

    # The marks for an autoscaler come and go with the surge, and only in the form that expires.
    def marked(value):
        own_surge = {**json.loads(text), "marks": {DO_NOT_DISRUPT: value}}
        notes = {SURGE: json.dumps(own_surge, separators=(",", ":")), DO_NOT_DISRUPT: value}
        return {"metadata": {**surge["metadata"], "annotations": notes}}

    assert "for the time of its surge" in refused(marked("true"))
    account.call("PATCH", path, marked("60s"), MERGE_PATCH)
    eventually(lambda: not any(SURGE in annotations(each) for each in api.pods("x")))
    [pod] = api.wait_for("x", 1)
    path = path_of("Pod", pod["metadata"]["name"])
    assert DO_NOT_DISRUPT not in annotations(pod)
    assert "only as it detaches" in refused({"metadata": {"annotations": {SURGE: text}}})
    assert "delete no pod" in refusal(account, "DELETE", path)
    hard = {"spec": {"taints": [b.taint(DRAINING_TAINT)]}}
    assert "this effect" in refusal(account, "PATCH", path_of("Node", "a2"), hard, MERGE_PATCH)


def assert_landing_is_confined(api, account):
    theirs, nominated = {"name": "example.com/theirs"}, {"nominatedNodeName": "a2"}
    api.create(gated_pod("both", GATE, theirs))
    path, registration = path_of("Pod", "both"), f"{MUTATING_WEBHOOKS}/kube-ebb"
    [hook] = api.call("GET", registration)["webhooks"]
    elsewhere = {"service": {"name": "kube-ebb", "namespace": "default"}}
    for target, change, words in (
        (path, {"spec": {"schedulingGates": None}}, "its own gate"),
        (path, {"spec": {"schedulingGates": [theirs], "nodeSelector": {"a": "b"}}}, "its own gate"),
        (f"{path}/status", {"status": {**nominated, "message": "x"}}, "but the nominated node"),
        (f"{path}/status", {"metadata": {"labels": {"a": "b"}}}, "no label"),
        (f"{path}/status", {"metadata": {"annotations": {b.COST: "1"}}}, "its own annotations"),
        (registration, {"webhooks": [hook | {"failurePolicy": "Fail"}]}, "fail open"),
        (registration, {"webhooks": [hook | {"clientConfig": elsewhere}]}, "its own Service"),
        (registration, {"webhooks": [hook | {"rules": [rule("", "UPDATE", "pods")]}]}, "new pods"),
    ):
        assert words in refusal(account, "PATCH", target, change, MERGE_PATCH)
    account.call("PATCH", path, {"spec": {"schedulingGates": [theirs]}}, MERGE_PATCH)
    said = refusal(account, "PATCH", f"{path}/status", {"status": nominated}, MERGE_PATCH)
    assert "that it has gated" in said


def test_an_upgrade_that_turns_landing_and_evacuation_off_removes_their_webhooks(api, tmp_path):
    def hooks():
        found = (api.call("GET", path)["items"] for path in (WEBHOOKS, MUTATING_WEBHOOKS))
        return [len(item["webhooks"]) for items in found for item in items]

    api.load(NODES)
    with installed(api, tmp_path, evacuate=True, land=True) as ebb:
        ebb.process.terminate()
        ebb.process.wait()
        assert hooks() == [3, 1]
        helm(api, "upgrade", "ebb", CHART, "--reuse-values", "--set=evacuate=false,land=false")
        (_, *arguments), variables = command_of(
            api, api.get("Deployment", "kube-ebb", NAMESPACE), tmp_path
        )
        arguments.append(f"--webhook-listen=127.0.0.1:{ebb.webhook_port}")
        with Controller(ebb.account.kubeconfig, "as given", *arguments, **variables):
            eventually(lambda: hooks() == [2])


def test_a_shelter_comes_and_goes_and_other_opt_outs_are_out_of_reach(api, tmp_path):
    def sheltered():
        carriers = [pod for pod in api.pods("x") if b.SHELTER in annotations(pod)]
        return sorted(
            (carrier["spec"]["nodeName"], annotations(carrier)[b.SAFE]) for carrier in carriers
        )

    scaling = [b.workload("x", "a1 a1 a2 a2", cpu="1"), b.autoscaler("x", 1)]
    api.load(b.nodes("a1 a2 a3"), scaling, b.pod("theirs", "a3", annotations={b.SAFE: "false"}))
    values = {"allWorkloads": True, "nodeSelector": {b.HOST: "a3"}}
    with installed(api, tmp_path, shelterNodes=True, **values) as ebb:
        eventually(lambda: sheltered() == [("a1", "false"), ("a2", "false")])
        eventually(lambda: len(api.events("Sheltered")) == 2)
        api.scale("x", 3)
        eventually(lambda: len(sheltered()) == 1)
        for notes in ({b.SAFE: None}, {b.SAFE: "true"}, {b.SHELTER: b.OLD}):
            change = {"metadata": {"annotations": notes}}
            said = refusal(ebb.account, "PATCH", path_of("Pod", "theirs"), change, MERGE_PATCH)
            assert "a shelter of its own" in said
    assert_no_trace(api)
    assert [pod["metadata"]["name"] for pod in api.pods() if b.SAFE in annotations(pod)] == [
        "theirs"
    ]


def test_a_dry_run_install_logs_and_may_not_write(api, tmp_path):
    half_full = [b.node("n1"), b.workload("x", "n1 n1", cpu="900m", annotations=b.ENABLED)]
    api.load(NODES, web(), half_full, b.autoscaler("x", 1))
    with installed(api, tmp_path, dryRun=True, consolidate=True, shelterNodes=True) as ebb:
        assert eventually(lambda: ebb.log_records("dry run: would shelter"))[0]["nodes"] == ["n1"]
        api.scale("web", 3)
        assert ebb.log_records("dry run: would steer")
        pod = path_of("Pod", api.pods()[0]["metadata"]["name"])
        assert refusal(ebb.account, "PATCH", pod, {"metadata": {}}, MERGE_PATCH).startswith("403")
        assert [day["dryRun"] for day in eventually(lambda: report(api)["days"])][-1]


def test_helm_template_piped_to_kubectl_apply_cleans_nothing_up(api, tmp_path):
    def kubectl(*arguments, rendered_with):
        text = render(*rendered_with).stdout
        flags = ["-f", "-", "--cache-dir", tmp_path]
        done = run_tool("kubectl", *arguments, *flags, stdin=text, KUBECONFIG=api.kubeconfig)
        assert done.returncode == 0, done.stderr

    def run_job():
        [job] = api.items("Job", NAMESPACE)
        arguments, variables = command_of(api, job, tmp_path)
        kubeconfig = as_account(api, "kube-ebb-cleanup", tmp_path).kubeconfig
        done = run_ebb(*arguments, KUBECONFIG=kubeconfig, **variables)
        assert done.returncode == 0, done.stderr
        return done.stderr

    api.load(b.nodes("a1"), b.pod("marked", "a1", cost=-5, annotations={b.MANAGED: "-5"}))
    try:
        kubectl("apply", rendered_with=[])
        assert api.get("Deployment", "kube-ebb", NAMESPACE)
        assert api.items("Job", NAMESPACE) == []
        assert [name for name in traces(api) if "cleanup" in name] == []
        kubectl("apply", rendered_with=[WITH_HOOKS])
        assert "still installed in kube-ebb" in run_job()
        assert "marked" in traces(api)
        # As `helm uninstall --cascade=foreground` leaves it, until its pods have gone.
        api.patch("Deployment", "kube-ebb", {"metadata": {"finalizers": [HOLD]}}, NAMESPACE)
        api.call("DELETE", path_of("Deployment", "kube-ebb", NAMESPACE))
        run_job()
        api.patch("Deployment", "kube-ebb", {"metadata": {"finalizers": None}}, NAMESPACE)
        assert "marked" not in traces(api)
    finally:
        kubectl("delete", "--ignore-not-found", "--wait=false", rendered_with=[WITH_HOOKS])


def test_every_option_and_the_plain_manifest_are_accepted(api):
    assert (ROOT / "deploy" / "ebb.yaml").read_text() == manifest(), "run `make manifest`"
    assert (CHART / "values.schema.json").read_text() == values_schema(), "run `make manifest`"
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__
    assert run_tool("helm", "lint", "--strict", CHART).returncode == 0
    with contextlib.ExitStack() as stack:
        for group, kind in (
            ("cert-manager.io", "Issuer"),
            ("cert-manager.io", "Certificate"),
            ("monitoring.coreos.com", "ServiceMonitor"),
            ("monitoring.coreos.com", "PrometheusRule"),
        ):
            stack.enter_context(api.custom_kind(f"{group}/v1", kind))
        for item in (*yaml.safe_load_all(manifest()), *rendered(WITH_HOOKS, **EVERYTHING)):
            version, metadata = item["apiVersion"], item["metadata"]
            base = f"/apis/{version}" if "/" in version else "/api/v1"
            kinds = api.call("GET", base)["resources"]
            plural = next(kind["name"] for kind in kinds if kind["kind"] == item["kind"])
            # A dry run does not make the chart's own namespace.
            if metadata.get("namespace") == PLACEHOLDERS:
                metadata["namespace"] = NAMESPACE
            place = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
            query = "dryRun=All&fieldValidation=Strict&fieldManager=test"
            path = f"{base}{place}/{plural}/{metadata['name']}?{query}"
            assert (
                api.call("PATCH", path, item, "application/apply-patch+yaml")["kind"]
                == item["kind"]
            )


def test_prometheus_evaluates_the_alerts_and_the_dashboard_on_real_metrics(api, tmp_path):
    def ask(path, **query):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://127.0.0.1:{port}/api/v1/{path}?{urllib.parse.urlencode(query)}"
        with contextlib.suppress(OSError), opener.open(url) as response:
            return json.load(response)["data"]

    def alerts():
        return [alert["labels"]["alertname"] for alert in ask("alerts")["alerts"]]

    [port], rules = free_ports(1), CHART / "files" / "alerts.yaml"
    panels = json.loads((CHART / "files" / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    # A dry run lifts no gate, so one can stay overdue.
    with Controller(api.kubeconfig, "admission", "--dry-run") as ebb:
        target = {"targets": [f"127.0.0.1:{ebb.metrics_port}"]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(rules)],
            "scrape_configs": [{"job_name": "ebb", "static_configs": [target]}],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        command = [tool("prometheus"), f"--web.listen-address=127.0.0.1:{port}"]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as prometheus:
            try:
                eventually(
                    lambda: (ask("query", query="ebb_leader") or {}).get("result"), every=0.2
                )
                eventually(lambda: not alerts(), every=0.2)
                for query in queries:
                    assert ask("query", query=re.sub(r"\$__\w+", "5m", query)), query
                exposed = ebb.exposition()
                for name in re.findall(r"ebb_\w+", f"{rules.read_text()} {queries}"):
                    assert f"# TYPE {name.removesuffix('_bucket')} " in exposed
                api.create(
                    gated_pod("late", GATE, notes={NOMINATION: Nomination(b.OLD, "", "").text})
                )
                eventually(lambda: alerts() == ["EbbMoveOverdue"], every=0.2)
                ebb.process.terminate()
                eventually(lambda: alerts() == ["EbbNoLeader"], every=0.2)
                assert {rule["health"] for rule in ask("rules")["groups"][0]["rules"]} == {"ok"}
            finally:
                prometheus.kill()
