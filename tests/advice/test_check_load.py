"""What `ebb check` says of a load annotation."""

from ebb.advice.check.findings import check
from ebb.model.load_source import LoadSource, parse_load_source
from harness import builders as b
from harness.views import view

LOAD = "kube-ebb.io/load"
ASKED = {LOAD: '{"port": 9090, "metric": "jobs_in_progress"}'}


def test_check_finds_an_annotation_that_cannot_work_once_for_each_workload():
    named = {LOAD: '{"port": "stats", "path": "/m?format=prometheus"}'}
    assert parse_load_source(named[LOAD]) == LoadSource("stats", "/m?format=prometheus")
    container = b.container(ports=[{"name": "stats", "containerPort": 9090}])
    bad = b.workload("bad", "a1", annotations={LOAD: "{"})
    bad[1]["metadata"]["annotations"] = {LOAD: "{"}
    cluster = b.cluster(
        b.node("a1"),
        bad,
        b.workload("good", "a1", annotations=named, containers=[container]),
        b.workload("host", "a1", annotations=ASKED, hostNetwork=True),
        b.workload("port", "a1", annotations=named),
        b.workload("template", [b.at("a1", annotations=ASKED)] * 2),
    )
    findings = check(view(cluster), None, b.chooser_factory())
    found = [finding.workload.name for finding in findings if finding.code == "bad-load"]
    assert found == ["bad", "host", "port", "template"]
