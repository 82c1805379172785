import json
import ssl
import threading
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ebb.cli.main import app
from ebb.errors import ClusterError, InputError
from ebb.inputs.prometheus.client import Prometheus
from ebb.inputs.prometheus.node_prices import KARPENTER, OPENCOST
from ebb.inputs.prometheus.replica_counts import replica_counts
from ebb.kube.tls import load_key_pair, self_signed
from ebb.model.refs import Ref
from ebb.model.times import format_time
from harness import builders as b
from harness.prometheus import prometheus_with

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
NOW = 1_768_176_000
WEB = Ref("Deployment", "default", "web")
TYPE, CAPACITY = "node.kubernetes.io/instance-type", "karpenter.sh/capacity-type"


def by_day(at):
    return 6 if at % DAY < DAY / 2 else 2


def replicas(count, seconds=WEEK + HOUR, **labels):
    named = {"__name__": "kube_deployment_spec_replicas", "namespace": "default"}
    points = [(at, count(at)) for at in range(NOW - seconds, NOW + 1, 300)]
    return {**named, "deployment": "web", **labels}, points


def price(metric, value, **labels):
    return {"__name__": metric, "cluster": "prod", **labels}, [(NOW - HOUR, value)]


def offering(value, capacity, zone):
    return price(KARPENTER, value, instance_type="m6i.xlarge", capacity_type=capacity, zone=zone)


SERIES = [
    replicas(by_day, cluster="prod", replica="0"),
    # A second scraper, which once saw a change early.
    replicas(lambda at: by_day(at) - (at == NOW), DAY, cluster="prod", replica="1"),
    replicas(lambda _: 3, DAY, cluster="young", namespace="ksm", exported_namespace="default"),
    replicas(lambda _: 3, DAY, cluster="shared", site="east"),
    replicas(lambda _: 4, DAY, cluster="shared", site="west"),
    price(OPENCOST, 0.5, node="scraper", exported_node="a1"),
    price(OPENCOST, 0, node="b1"),
    price(OPENCOST, 99, node="a1", cluster="shared"),
    offering(9, "on-demand", "a"),
    offering(0.1, "spot", "b"),
    offering(8, "spot", "a"),
    offering(7, "on-demand", "b"),
]
NODES = [
    b.node("a1", labels={TYPE: "m6i.xlarge"}),
    b.node("b1", labels={TYPE: "m6i.xlarge", CAPACITY: "spot"}),
]
ON_BOTH = b.workload("web", "a1 b1")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """It is under Mimir's prefix, and refuses a query for a week of one series."""
    folder = tmp_path_factory.mktemp("prometheus")
    with prometheus_with(SERIES, folder, "--query.max-samples=1500", prefix="/prometheus") as url:
        yield url


@pytest.fixture(scope="module")
def gateway(url, tmp_path_factory):
    """TLS and a token before the real server. The tenant names a fault."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            fault, status, missing = self.headers["X-Scope-OrgID"], 200, 0
            try:
                reply = urllib.request.urlopen(url + self.path)
            except urllib.error.HTTPError as refusal:
                reply, status = refusal, refusal.code
            with reply:
                body = reply.read()
            if self.headers["Authorization"] not in ("Bearer secret", "Basic bWU6c2VjcmV0"):
                status, body = 401, b"who is it?\n"
            elif fault == "partial":
                body = json.dumps(json.loads(body) | {"warnings": ["a store is down"]}).encode()
            elif fault in ("moved", "page"):
                status, body = 302 if fault == "moved" else 200, b"<html>"
            elif fault == "amazon":
                status, body = 403, b'{"message":"Missing Authentication Token"}'
            elif fault == "victoria" and b"too many samples" in body:
                said = "cannot select more than -search.maxSamplesPerQuery=1500 samples"
                status, body = 422, json.dumps({"status": "error", "error": said}).encode()
            elif fault == "cut":
                missing = 1
            self.send_response(status)
            self.send_header("Location", url + self.path)
            self.send_header("Content-Length", len(body) + missing)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    folder, pair = tmp_path_factory.mktemp("gateway"), self_signed(["127.0.0.1"], time.time())
    (folder / "ca").write_bytes(pair.certificate)
    (folder / "token").write_text("secret\n")
    load_key_pair(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), pair)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield {
            "url": f"https://127.0.0.1:{server.server_port}",
            "token_file": folder / "token",
            "authority": folder / "ca",
            "selector": "cluster=prod",
        }
        server.shutdown()


@pytest.fixture
def simulate(tmp_path, capsys):
    def run(url, *flags, objects=(NODES, ON_BOTH)):
        (path := tmp_path / "cluster.json").write_text(json.dumps(b.as_list(*objects)))
        brief = ["--step=6h", "--jobs=1", "-ojson", f"--now={format_time(NOW)}", f"-f{path}"]
        app(["simulate", f"--prometheus={url}", *brief, *flags], standalone_mode=False)
        result = json.loads(capsys.readouterr().out)
        return result, {warning["code"]: warning["message"] for warning in result["warnings"]}

    return run


def test_a_week_is_played_at_opencosts_prices_or_else_karpenters(url, simulate):
    result, warnings = simulate(url, "--prometheus-selector=cluster=prod")
    assert (result["durationSeconds"], result["seeds"]) == (WEEK, [0])
    assert not warnings.keys() & {"partial-history", "unpriced-nodes", "no-demand"}
    # Neither node is ever empty, since the stock order keeps a pod on each.
    assert result["policies"][0]["monthlyCost"] == {
        "amount": 438,
        "currency": "USD",
        "period": "month",
        "source": "prometheus",
    }


def test_a_node_with_no_price_gets_the_others_rate(url, simulate):
    objects = NODES[0], b.node("a2", cpu="8", room={"memory": "32Gi"}), b.workload("web", "a1 a2")
    result, warnings = simulate(url, "--prometheus-selector=cluster=prod", objects=objects)
    assert result["policies"][0]["monthlyCost"]["amount"] == 1.5 * 730
    assert "no price for 1 node (a2)" in warnings["unpriced-nodes"]


def test_a_short_history_is_doubted_and_missing_prices_are_estimated(url, simulate):
    result, warnings = simulate(url, "--prometheus-selector=cluster=young")
    assert "for 30.0 of the last 168 hours" in warnings["partial-history"]
    assert "partial-history" in result["verdict"]["doubts"]
    assert f"neither {OPENCOST}" in warnings["unpriced-nodes"]
    assert result["monthlySaving"]["source"] == "by-size"


def test_a_scaled_workload_with_no_counts_is_warned_of(url, simulate):
    objects = NODES, b.workload("web", "a1"), b.workload("api", "b1"), b.autoscaler("api", 1)
    _, warnings = simulate(url, "--prometheus-selector=cluster=prod", objects=objects)
    assert warnings["partial-history"].endswith("default/api")


def test_a_week_is_read_whole_past_the_limits_on_points_and_samples(url):
    server = Prometheus(url + "/api/v1/", selector='{cluster=~"pro.*"}')
    with pytest.raises(ClusterError, match="11,000 points"):
        server.between("up", NOW - WEEK, NOW, 30)
    with pytest.raises(ClusterError, match="too many samples"):
        server.between(server.select(SERIES[0][0]["__name__"]), NOW - WEEK, NOW, 300)
    recording, warnings = replica_counts(server, NOW + 7, WEEK, 30)
    times = range(NOW - WEEK + 30, NOW + 1, 30)
    assert (recording.counts, warnings) == ({WEB: {at: by_day(at) for at in times}}, [])


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (None, 'several clusters: "prod", "shared", "young"'),
        ("cluster=shared", "seems to hold several clusters.*differ by site"),
        ("cluster=prod, job=none", "has no kube_deployment_spec_replicas.*kube-state-metrics"),
        ("prod", "takes labels such as"),
    ],
)
def test_it_takes_one_cluster(url, selector, message):
    with pytest.raises(InputError, match=message):
        replica_counts(Prometheus(url, selector=selector), NOW, DAY, HOUR)


def test_a_partial_reply_is_doubted(gateway, simulate):
    result, warnings = simulate(
        gateway["url"],
        f"--prometheus-token-file={gateway['token_file']}",
        f"--prometheus-ca={gateway['authority']}",
        "--prometheus-tenant=partial",
        "--prometheus-selector=cluster=prod",
        "--duration=1d",
    )
    assert "a store is down" in warnings["partial-history"]
    assert (result["verdict"]["doubts"], result["durationSeconds"]) == (["partial-history"], DAY)


def test_a_password_in_the_url_is_sent_and_never_shown(gateway):
    with_user = {"url": gateway["url"].replace("//", "//me:secret@"), "token_file": None}
    recording, _ = replica_counts(Prometheus(**gateway | with_user), NOW, DAY, HOUR)
    assert (recording.source, len(recording.counts[WEB])) == (gateway["url"], 24)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"token_file": None}, r"401: who is it\?. Check --prometheus-token-file"),
        ({"authority": None}, "certificate.*--prometheus-ca"),
        ({"tenant": "moved"}, "302. ebb follows no redirect"),
        ({"tenant": "page"}, "did not answer as Prometheus does"),
        ({"tenant": "cut"}, "cannot read from.*the connection was cut"),
    ],
)
def test_a_refusal_names_its_cause(gateway, change, message):
    with pytest.raises(ClusterError, match=message):
        replica_counts(Prometheus(**gateway | change), NOW, DAY, HOUR)


def test_amazons_refusal_names_its_proxy(gateway):
    with pytest.raises(ClusterError, match=r"403.*SigV4.*aws-sigv4-proxy"):
        Prometheus(**gateway | {"tenant": "amazon"}).at("up", NOW)


def test_victoria_metrics_is_asked_for_less_at_a_time(gateway):
    server = Prometheus(**gateway | {"tenant": "victoria", "selector": "cluster=prod"})
    with pytest.raises(ClusterError, match="maxSamplesPerQuery"):
        server.between(server.select(SERIES[0][0]["__name__"]), NOW - WEEK, NOW, 300)
    recording, _ = replica_counts(server, NOW, WEEK, 300)
    assert len(recording.counts[WEB]) == WEEK // 300


def test_a_wrong_url_names_its_cause(url):
    with pytest.raises(ClusterError, match=r"404.*in /prometheus"):
        Prometheus(url.removesuffix("/prometheus")).at("up", NOW)
    with pytest.raises(InputError, match="takes a URL"):
        Prometheus(url.removeprefix("http://"))
