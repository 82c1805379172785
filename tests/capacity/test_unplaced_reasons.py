"""The codes with which a plan says why it provisions no node for a Pending pod."""

from itertools import pairwise

import pytest

from ebb.capacity.provisioning.advice import advise
from ebb.moves.consolidation.options import PlanOptions
from harness import builders as b
from harness.cases.plans import plan
from harness.views import view


def pending(name, cpu, **rules):
    return b.workload(name, [b.at(None, status=b.STUCK)], cpu=cpu, **rules)


def chain(length):
    """Each pod needs a node of its own, in the zone of the next pod, which is looked at later."""
    names = [f"link{index:02}" for index in range(length)]
    followers = (pending(name, "3", near=[b.term(to, b.ZONE)]) for name, to in pairwise(names))
    return [*followers, pending(names[-1], "3")]


CASES = {
    "there is no node to take a type from": (pending("web", "1"), {"no-node-type"}),
    "the only type is too small": ([b.node("a1"), pending("web", "6")], {"insufficient-resource"}),
    "a short chain of affinities is placed": ([b.node("a1"), chain(3)], set()),
    "the search ends before a long chain does": (
        [b.node("a1"), chain(12)],
        {"no-packing", "pod-affinity"},
    ),
}


@pytest.mark.parametrize(("parts", "codes"), CASES.values(), ids=CASES)
def test_why_a_pod_gets_no_new_node(parts, codes):
    cluster = b.cluster(parts)
    unplaced = advise(view(cluster), plan(cluster), PlanOptions()).provisioning.unplaced
    assert {reason.code for _, reasons in unplaced for reason in reasons} == codes
