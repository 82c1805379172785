"""The controller and the CLI agree on where the state is, with no flag."""

import asyncio
import json

import pytest

from ebb.errors import ClusterError
from ebb.inputs.decoding.resources import LEASE
from ebb.kube.kubeconfig import find_connection
from ebb.kube.state_namespace import connected
from ebb.model.markers import MANAGED_BY
from harness import builders as b
from harness.commands import run_ebb
from harness.tools import rendered

# Namespaces that every cluster has, since the sandbox is shared.
RELEASE, OTHER, SYSTEM = "default", "kube-public", "kube-system"
LEADER, DRAIN = "kube-ebb-leader", "kube-ebb-drain"


@pytest.fixture
def lease(api, monkeypatch):
    for name in ("EBB_STATE_NAMESPACE", "EBB_RELEASE_NAMESPACE"):
        monkeypatch.delenv(name, raising=False)
    made = []

    def make(namespace, name):
        api.call("POST", LEASE.path(namespace), {"metadata": {"name": name, "labels": MANAGED_BY}})
        made.append(namespace)

    yield make
    for namespace in made:
        api.call("DELETE", f"{LEASE.path(namespace)}?labelSelector=app.kubernetes.io/managed-by")


def install(api, namespace=RELEASE, **variables):
    env = [{"name": name, "value": value} for name, value in variables.items()]
    pod = {"containers": [{"name": "ebb", "image": "kube-ebb", "env": env}]}
    api.create(b.controller("Deployment", "kube-ebb", 0, {"app": "ebb"}, pod, ns=namespace))


def found_by(kubeconfig):
    async def look():
        async with connected(find_connection(kubeconfig)) as client:
            return client.connection.state_namespace

    return asyncio.run(look())


def test_the_controller_and_the_cli_agree_whatever_is_in_kube_system(api, lease, monkeypatch):
    install(api, EBB_RELEASE_NAMESPACE=RELEASE)
    lease(SYSTEM, LEADER)
    assert found_by(api.kubeconfig) == RELEASE
    monkeypatch.setenv("EBB_RELEASE_NAMESPACE", RELEASE)
    assert found_by(api.kubeconfig) == RELEASE


def test_a_stated_namespace_wins_and_two_installs_need_one(api, lease, monkeypatch):
    assert found_by(api.kubeconfig) == SYSTEM
    install(api, EBB_RELEASE_NAMESPACE=RELEASE, EBB_STATE_NAMESPACE=SYSTEM)
    assert found_by(api.kubeconfig) == SYSTEM
    install(api, OTHER, EBB_RELEASE_NAMESPACE=OTHER)
    with pytest.raises(ClusterError, match="state in kube-public and kube-system"):
        found_by(api.kubeconfig)
    monkeypatch.setenv("EBB_STATE_NAMESPACE", RELEASE)
    assert found_by(api.kubeconfig) == RELEASE


def test_an_account_that_may_not_list_deployments_uses_kube_system(api, lease, tmp_path):
    install(api, EBB_RELEASE_NAMESPACE=RELEASE)
    blind = api.kubeconfig_with(tmp_path / "k", user={"token": api.account("sees-no-state", [])})
    assert found_by(blind) == SYSTEM


def test_cleanup_finds_the_state_of_an_install_that_is_gone(api, lease):
    def cleaned(**variables):
        done = run_ebb("cleanup", "-o", "json", KUBECONFIG=api.kubeconfig, **variables)
        return json.loads(done.stdout)["objects"]

    lease(OTHER, LEADER)
    lease(RELEASE, DRAIN)
    assert cleaned(EBB_STATE_NAMESPACE=RELEASE) == [f"Lease/{RELEASE}/{DRAIN}"]
    assert cleaned() == [f"Lease/{OTHER}/{LEADER}"]


@pytest.mark.parametrize(
    ("values", "port", "namespaces"),
    [
        ({}, 10250, {"kube-ebb"}),
        ({"hostNetwork": True}, 8443, {"kube-ebb"}),
        ({"webhook": {"port": 9443}, "stateNamespace": SYSTEM}, 9443, {"kube-ebb", SYSTEM}),
    ],
)
def test_by_default_the_chart_suits_gke(values, port, namespaces):
    items = rendered(**values)
    assert {item["metadata"].get("namespace") for item in items} == {None, *namespaces}
    [pod] = [item["spec"]["template"]["spec"] for item in items if item["kind"] == "Deployment"]
    assert {"name": "webhook", "containerPort": port} in pod["containers"][0]["ports"]
    assert f"--webhook-listen=:{port}" in pod["containers"][0]["args"]


def test_a_value_that_is_no_namespace_is_refused(api):
    done = run_ebb("drain", "n1", KUBECONFIG=api.kubeconfig, EBB_STATE_NAMESPACE="Bad/x")
    assert (done.returncode, "must be the name of a namespace" in done.stderr) == (2, True)
