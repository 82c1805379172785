"""What `ebb check` says of a soft spread."""

from ebb.advice.check.findings import check
from harness import builders as b
from harness.views import view


def test_a_soft_spread_has_no_domain_that_its_pods_cannot_use():
    web = b.workload("web", "n1 n1 n2 n2", spreads=[b.spread("web", b.HOST, hard=False)])

    def findings(third):
        cluster = b.cluster(b.nodes("n1 n2"), third, web)
        return b.codes(check(view(cluster), None, b.chooser_factory()))

    assert findings(b.node("n3", taints=[b.taint("gpu")])) == []
    assert findings(b.node("n3")) == ["soft-spread-broken"]
