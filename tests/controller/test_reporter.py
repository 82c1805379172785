from unittest.mock import Mock

from ebb.controller.telemetry.reporter import Reporter
from ebb.steering.facts import Facts
from harness import builders as b


def test_a_protected_pod_does_not_hide_why_the_victim_was_chosen():
    places = [b.at("n1", annotations={b.SAFE: "false"}), "n1", "n1"]
    asked = {"kube-ebb.io/load": '{"port": 9090, "metric": "jobs"}'}
    cluster = b.cluster(b.node("n1"), b.workload("web", places, annotations=asked))
    facts = Facts({"Load": {f"default/web-r1-{at}": load for at, load in enumerate([0, 0, 1])}})
    choice, events = b.chooser(cluster, facts=facts).victims(2), Mock()
    Reporter(cluster, events, Mock()).hit(cluster.owner_of(choice.victims[0].pod), 2, choice)
    assert events.emit.call_args.args[2] == (
        "Scaling web-r1 to 2, ebb chose 1 pod: web-r1-1 (it goes before web-r1-0, which asks "
        "not to be disrupted; idle, while 1 other has jobs)."
    )
