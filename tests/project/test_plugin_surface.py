"""All that a plugin can reach from `ebb.plugin`. Names may be added, but none may go."""

import pytest

from ebb import plugin
from ebb.model.whatif import WhatIf
from harness import builders as b

EXPORTS = {"Gathering", "Node", "Plugin", "Pod", "Reason", "Rule", "ScaleDown", "Scorer"}
ATTRIBUTES = {
    "Hpa": "max_replicas min_replicas ref target",
    "Cluster": (
        "active_pods hpas_by_target claim_of daemons_by_node ebbing every find "
        "frozen get is_whole memo_in memo_on_nodes namespace_labels namespaces nodes "
        "owner_of pods pods_by_node pods_by_owner pods_by_shape put refs remove "
        "replica_sets_of requested shapes_matching shapes_matching_term "
        "shapes_with_pod_terms shapes_with_spread static_pods term_matches terminating "
        "version victims workloads"
    ),
    "Container": "image is_init is_sidecar name requests",
    "EbbingSet": "anchored anchors given_back nodes ref",
    "Gathering": "ask_pods candidates facts replica_set workload",
    "Groups": "add discard",
    "HostPort": "address clashes port protocol",
    "InlineDisk": "identity kind shareable",
    "Namespace": "annotations labels name ref",
    "Node": (
        "allocatable annotations cordoned deleting images labels name ready ref taint "
        "taints uid zone"
    ),
    "NodeClaim": "created disrupting drifted expires node_name ref",
    "NodeFilter": "matches selector terms",
    "NodeTerm": "fields labels matches",
    "Owner": "ref uid",
    "Plugin": "gather scorers tier volatile",
    "Pod": (
        "active annotations belongs_to_node created finished has_annotations ip is_static "
        "key labels name namespace node_name nominated_node owner phase ready ready_since "
        "ref requests restarts shape started static_name terminating uid unschedulable "
        "was_resized"
    ),
    "PodShape": (
        "affinity anti_affinity host_ports labels memo namespace node_filter pod_terms "
        "preferred_affinity preferred_anti_affinity preferred_nodes priority requests "
        "scheduler sizing spread tolerations unmodelled volumes"
    ),
    "PodTerm": "matches namespace_selector namespaces selector topology_key",
    "Reason": "code message objects",
    "Ref": "kind name namespace",
    "Requirement": "key matches matches_value operator values",
    "Rule": "breach group penalty reason score shift",
    "ScaleDown": "candidates facts now replica_set shapes warnings what_if workload workload_pods",
    "Scorer": "group reason score shift",
    "Selector": "equal_to matches of requirements with_own_labels",
    "Sizing": "containers overhead pod_level requests",
    "SpreadConstraint": (
        "hard honors_node_affinity honors_taints max_skew min_domains selector topology_key"
    ),
    "Taint": "effect key value",
    "Toleration": "effect key operator tolerates value",
    "Unmodelled": "code may_relax message",
    "Volumes": "claims disks ephemeral local",
    "WeightedTerm": "term weight",
    "WhatIf": "any_remain cluster gone node_labels pods_of pods_on remaining",
    "Workload": (
        "annotations api_version is_out_of_retries labels min_ready_seconds owner ref "
        "replicas selector template template_node uid"
    ),
}


@pytest.fixture(scope="module")
def reachable():
    """By each type's first published name, what a plugin finds on the way there."""
    agent = b.container(ports=[{"containerPort": 80, "hostPort": 80}])
    disk = {"name": "d", "iscsi": {"iqn": "i", "lun": 0, "targetPortal": "p"}}
    web = b.workload(
        "web",
        "a1",
        containers=[agent],
        volumes=[disk],
        resourceClaims=[{"name": "gpu"}],
        tolerations=[{"operator": "Exists"}],
        spreads=[b.spread("web")],
        rather_apart=[(1, b.term("web"))],
        on=[b.node_term(b.ZONE, "In", "a")],
    )
    cluster = b.cluster(
        b.namespace("default"),
        b.node("a1", taints=[b.taint("busy")]),
        b.node_claim("a1"),
        b.ebbing_state("a1"),
        b.autoscaler("web", 1),
        web,
    )
    [pod] = cluster.pods.values()
    scale_down = plugin.ScaleDown(cluster.owner_of(pod), [pod], WhatIf(cluster), b.NOW)
    shape, [spread] = pod.shape, pod.shape.spread
    [autoscaler] = cluster.hpas_by_target[scale_down.replica_set.owner.ref].values()
    return {
        "Hpa": autoscaler,
        "Cluster": scale_down.what_if.cluster,
        "Container": shape.sizing.containers[0],
        "EbbingSet": cluster.ebbing,
        "Gathering": plugin.Gathering(scale_down.replica_set, scale_down.workload, [pod], {}, None),
        "Groups": cluster.pods_by_node,
        "HostPort": next(iter(shape.host_ports)),
        "InlineDisk": shape.volumes.disks[0],
        "Namespace": cluster.namespaces["default"],
        "Node": cluster.nodes["a1"],
        "NodeClaim": cluster.claim_of("a1"),
        "NodeFilter": shape.node_filter,
        "NodeTerm": shape.node_filter.terms[0],
        "Owner": pod.owner,
        "Plugin": plugin.Plugin,
        "Pod": pod,
        "PodShape": shape,
        "PodTerm": shape.preferred_anti_affinity[0].term,
        "Reason": plugin.Reason("a-code-of-its-own", "why"),
        "Ref": pod.ref,
        "Requirement": spread.selector.requirements[0],
        "Rule": plugin.Rule,
        "ScaleDown": scale_down,
        "Scorer": plugin.Scorer,
        "Selector": spread.selector,
        "Sizing": shape.sizing,
        "SpreadConstraint": spread,
        "Taint": cluster.nodes["a1"].taints[0],
        "Toleration": shape.tolerations[0],
        "Unmodelled": shape.unmodelled[0],
        "Volumes": shape.volumes,
        "WeightedTerm": shape.preferred_anti_affinity[0],
        "WhatIf": scale_down.what_if,
        "Workload": scale_down.replica_set,
    }


def test_every_export_is_still_there():
    assert set(plugin.__all__) & vars(plugin).keys() >= EXPORTS


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_every_attribute_is_still_there(reachable, name):
    found = reachable[name]
    # A plugin's `tier` is declared, and left for each subclass to set.
    declared = found.__annotations__ if found is plugin.Plugin else ()
    assert set(ATTRIBUTES[name].split()) - {*dir(found), *declared} == set()
