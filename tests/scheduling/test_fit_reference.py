import copy
import random
from collections import Counter

import pytest

from ebb.scheduling.fit import Fit, PodFilters
from ebb.scheduling.incoming_pod import incoming_pod_for
from ebb.scheduling.layout import Layout, NodeState
from ebb.scheduling.profile import DEFAULT_SCHEDULERS
from harness import builders as b
from harness.cases.random_fit import random_fit_case
from harness.cases.random_plan import DRAIN
from harness.reference.slow_fit import World


def modelled(state, manifest):
    return state.pods["{namespace}/{name}".format(**manifest["metadata"])]


def verdicts(layout, manifest):
    pod = modelled(layout.cluster, manifest)
    results = Fit(layout, incoming_pod_for(layout.cluster, pod), [pod], DEFAULT_SCHEDULERS).nodes()
    assert all(bool(result.reasons) == (result.verdict != "fits") for result in results)
    return {result.node: result.verdict == "fits" for result in results}


def test_the_fast_fit_equals_the_slow_one():
    seen = Counter()
    for seed in range(150):
        manifests, probes = random_fit_case(seed, 12)
        layout, world = Layout(b.cluster(manifests, probes)), World(manifests)
        for probe in probes:
            slow = {node: world.fits(probe, node) for node in world.nodes}
            assert verdicts(layout, probe) == slow, (seed, probe["metadata"]["name"])
            seen.update(slow.values())
    assert min(seen[True], seen[False]) > seen.total() / 4


def test_a_replacement_fits_as_if_its_pod_were_gone():
    for seed in range(60):
        manifests, _ = random_fit_case(seed, 0)
        layout = Layout(b.cluster(manifests))
        for pod in World(manifests).pods:
            world = World([manifest for manifest in manifests if manifest is not pod])
            slow = {node: world.fits({**pod, "status": {}}, node) for node in world.nodes}
            assert verdicts(layout, pod) == slow, (seed, pod["metadata"]["name"])


@pytest.mark.parametrize("seed", range(40))
def test_checks_follow_moves_and_drains_and_their_undoing(seed):
    rng = random.Random(seed)
    manifests, probes = random_fit_case(seed, 8)
    state = b.cluster(manifests, probes)
    layout, world = Layout(state), World(manifests)
    names = list(layout.table.position)

    def probe_for(manifest):
        return PodFilters(
            layout, incoming_pod_for(state, modelled(state, manifest)), DEFAULT_SCHEDULERS
        )

    def assert_agree(expected, pairs):
        for manifest, probe in pairs:
            slow = [
                name not in expected.nodes or name in closed or not expected.fits(manifest, name)
                for name in names
            ]
            assert probe.rejects().tolist() == slow
            assert [bool(probe.rejects(node)) for node in range(len(names))] == slow

    early, closed = [(probe, probe_for(probe)) for probe in probes[:4]], set()
    changed = World(copy.deepcopy(manifests))
    with layout.what_if():
        for manifest in rng.sample(changed.pods, len(changed.pods) // 2):
            pod, manifest["spec"]["nodeName"] = modelled(state, manifest), rng.choice(names)
            layout.remove_pod(pod)
            layout.add_pod(pod, names.index(manifest["spec"]["nodeName"]), pod.requests)
        drained, deleted = closed = rng.sample(names, 2)
        changed.nodes[drained]["spec"]["taints"].append(DRAIN)
        changed.pods = [pod for pod in changed.pods if pod["spec"]["nodeName"] != deleted]
        del changed.nodes[deleted]
        for pod in list(layout.pods_on[names.index(deleted)].values()):
            layout.remove_pod(pod)
        layout.set_state(names.index(drained), NodeState.DRAINED)
        layout.set_state(names.index(deleted), NodeState.DELETED)
        late = [(probe, probe_for(probe)) for probe in probes[4:]]
        assert_agree(changed, early + late)
    closed = ()
    assert_agree(world, early + late)
