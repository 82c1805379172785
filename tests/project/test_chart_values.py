import pytest
import yaml

from ebb.inputs.files.node_types import load_node_types
from ebb.model import orders
from ebb.model.markers import PLACEHOLDER_NAMESPACES
from harness.tools import render, rendered


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"replicaCount": 3}, "replicaCount"),
        ({"mode": "eager"}, "mode"),
        ({"nodeTypes": "prices.yaml"}, "--set-file nodeTypes=FILE"),
        ({"mode": "standing", "land": True}, "set mode to admission"),
        ({"mode": "standing", "evacuate": True}, "set mode to admission"),
        ({"config": {"nodes": {"hedroom": 0.2}}}, "hedroom"),
        ({"config": {"loops": {"threshold": "50%"}}}, "threshold"),
        ({"webhook": {"clientCA": "ca.crt"}}, "clientCA"),
        ({"metrics": {"port": 10250}}, "must differ"),
        ({"hostNetwork": True, "webhook": {"port": 10250}}, "the kubelet listens there"),
        ({"networkPolicy": {"enabled": True}}, "would admit everyone"),
        ({"webhook": {"clientNames": ["api"]}}, "needs webhook.clientCA"),
    ],
)
def test_bad_values_are_refused(values, words):
    assert words in render(**values).stderr


TEAM = [{"namespaceSelector": {"matchLabels": {"team": "a"}}}]


@pytest.mark.parametrize(
    ("asks", "pods", "allowed"),
    [(False, TEAM, []), (True, [], [[{"namespaceSelector": {}}]]), (True, TEAM, [TEAM])],
)
def test_the_network_policy_allows_calls_to_pods_only_with_ask_pods(asks, pods, allowed):
    server = [{"ipBlock": {"cidr": "192.0.2.0/28"}}]
    values = {"enabled": True, "apiServer": server, "pods": pods}
    text = render(askPods=asks, networkPolicy=values).stdout
    [policy] = (item for item in yaml.safe_load_all(text) if item["kind"] == "NetworkPolicy")
    by_port, *by_peer, prices = policy["spec"]["egress"]
    assert policy["spec"]["policyTypes"] == ["Ingress", "Egress"]
    assert {entry["port"] for entry in by_port["ports"]} == {53, 443, 6443, 8443}
    assert [rule["to"] for rule in by_peer] == [server, *allowed]
    assert ("--ask-pods" in text) == asks
    # The report needs prices even with no loop, unless a file has them.
    assert prices["ports"] == [{"port": "http-metrics"}, {"port": 9003}]
    types = [{"name": "small", "price": 1, "allocatable": {"cpu": "2", "memory": "8Gi"}}]
    with_file = render(networkPolicy=values, nodeTypes=types).stdout
    assert ("kind: NetworkPolicy" in with_file, "opencost" in with_file) == (True, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_chart_takes_the_file_of_prices_that_the_cli_takes(tmp_path, encoding):
    given, mounted = tmp_path / "prices.yaml", tmp_path / "node-types.json"
    types = "[{name: größer, price: 0.25, allocatable: {cpu: 2, memory: 8000000000}}]"
    given.write_text(f"version: 1\r\ncurrency: EUR\r\nnodeTypes: {types}\r\n", encoding)
    [config] = (
        item
        for item in rendered(f"--set-file=nodeTypes={given}")
        if item["metadata"]["name"] == "kube-ebb-config"
    )
    mounted.write_text(config["data"][mounted.name])
    assert load_node_types(mounted) == load_node_types(given)


def test_the_placeholders_namespace_has_the_limits_that_ebb_counts_on():
    found = {
        item["kind"]: item
        for item in rendered(consolidate=True)
        if "placeholders" in str(item["metadata"])
    }
    assert found["Namespace"]["metadata"]["name"] == PLACEHOLDER_NAMESPACES[0]
    assert found["PriorityClass"]["value"] == orders.PRIORITY
    quota = {"pods": str(orders.MAX_ON_ORDER), "count/jobs.batch": str(orders.MAX_KEPT)}
    assert found["ResourceQuota"]["spec"]["hard"] == quota
    assert "placeholders" not in str(rendered(consolidate=True, dryRun=True))
