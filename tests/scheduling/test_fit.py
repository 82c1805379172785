import pytest

from ebb.errors import InputError
from ebb.inputs.files.scheduler_config import load_schedulers
from ebb.model.objects import Pod
from ebb.model.refs import Ref
from ebb.scheduling.fit import Fit
from ebb.scheduling.incoming_pod import incoming_pod_for, one_more
from ebb.scheduling.layout import Layout
from ebb.scheduling.profile import DEFAULT_SCHEDULERS
from harness import builders as b
from harness.builders import container, node, nodes, pod, pod_spec, workload


def fit(parts, name="p", kind="Pod", schedulers=DEFAULT_SCHEDULERS, whole=False):
    state = b.cluster(parts)
    state.is_whole = whole
    found = state.get(Ref(kind, "default", name))
    if isinstance(found, Pod):
        return Fit(Layout(state), incoming_pod_for(state, found), [found], schedulers).nodes()
    return Fit(Layout(state), one_more(state, found), (), schedulers).nodes()


def verdicts(*arguments, **options):
    return [
        " ".join([result.verdict, *b.codes(result.reasons)])
        for result in fit(*arguments, **options)
    ]


def sidecar(name, cpu):
    return container(name, cpu, restartPolicy="Always")


@pytest.mark.parametrize(
    ("fields", "millicores"),
    [
        ({"initContainers": [sidecar("a", "1"), container("b", "5"), sidecar("c", "2")]}, 6000),
        ({"initContainers": [sidecar("a", "1"), sidecar("c", "2"), container("b", "5")]}, 8000),
        ({"resources": {"requests": {"cpu": 4}}, "overhead": {"cpu": 0.25}}, 4250),
        ({"resources": {"limits": {"cpu": "9"}}}, 3000),
        ({"containers": [container(cpu=None)], "resources": {"limits": {"cpu": "9"}}}, 9000),
        ({"containers": [{"name": "a", "resources": {"limits": {"cpu": "2"}}}]}, 2000),
    ],
)
def test_requests(fields, millicores):
    state = b.cluster(pod("p", spec=pod_spec(cpu="3", **fields)))
    assert state.pods["default/p"].requests["cpu"] == millicores


@pytest.mark.parametrize(
    ("change", "needs"),
    [
        pytest.param({"extra": container("proxy", "500m")}, 1500, id="an injected sidecar"),
        pytest.param({"cpu": "2"}, 2000, id="a request that admission raised"),
        pytest.param({"cpu": "2", "generation": 2}, 2000, id="an edit is no proof of a resize"),
        pytest.param({"cpu": "2", "resizing": True}, 1000, id="a resize up is lost"),
        pytest.param({"cpu": "200m", "generation": 2}, 1000, id="a resize down is lost"),
        pytest.param({"cpu": "2", "resizing": True, "vpa": True}, 2000, id="the VPA sets it again"),
    ],
)
def test_a_replacement_is_the_template_with_what_admission_added(change, needs):
    *owners, old = workload("web", "n1", cpu="1")
    old["spec"]["containers"] = [container(cpu=change.get("cpu", "1"))]
    old["spec"]["containers"] += [change["extra"]] if "extra" in change else []
    old["metadata"]["generation"] = change.get("generation", 1)
    old["status"]["conditions"] += [{"type": "PodResizeInProgress"}] * ("resizing" in change)
    old["metadata"]["annotations"] = {"vpaUpdates": "x"} if "vpa" in change else {}
    parts = [node("n1"), node("n2", cpu="100m"), owners, old]
    for subject in (("web-r1-0", "Pod"), ("web", "Deployment")):
        assert f"it needs {needs}m of cpu" in fit(parts, *subject)[1].reasons[0].message


def test_a_workload_is_one_more_pod_and_a_bound_pod_frees_its_own_place():
    parts = [nodes("n1 n2"), workload("web", "n1", apart=[b.term("web")])]
    assert verdicts(parts, "web", "Deployment") == ["no pod-anti-affinity", "fits"]
    assert verdicts(parts, "web-r1-0") == ["fits", "fits"]


def test_a_manifest_that_is_not_applied_yet_is_a_new_revision():
    rules = {"spreads": [b.spread("web", b.HOST, matchLabelKeys=["pod-template-hash"])]}
    running = workload("web", "n1 n1", **rules)[2:]
    assert (
        verdicts([nodes("n1 n2"), running, b.deployment("web", 1, **rules)], "web", "Deployment")
        == ["fits"] * 2
    )


def test_daemon_pods_share_a_shape_and_keep_to_their_nodes():
    anywhere = pod_spec(on=[b.node_term(b.HOST, "Exists")])
    owner = b.controller("DaemonSet", "agent", None, {"app": "agent"}, anywhere)

    def daemon(name):
        own = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
        return pod(
            f"on-{name}", name, spec=pod_spec(on=[own]), owner=owner, labels={"app": "agent"}
        )

    parts = [nodes("n1 n2"), owner, daemon("n1"), daemon("n2")]
    assert len(list(b.cluster(parts).pods_by_shape)) == 1
    assert verdicts(parts, "on-n2") == ["no node-name", "fits"]


@pytest.mark.parametrize(("priority", "want"), [(0, "no nominated-pod"), (-1, "fits")])
def test_room_promised_to_a_pod_of_no_lower_priority_is_taken(priority, want):
    nominee = pod(
        "q", spec=pod_spec(cpu="3", priority=priority), status={"nominatedNodeName": "n1"}
    )
    [verdict] = verdicts([node("n1"), nominee, pod("p", spec=pod_spec(cpu="2"))])
    assert verdict.startswith(want)


NO_PROVISIONER = {"provisioner": "kubernetes.io/no-provisioner"}
LATER = b.thing(
    "storage.k8s.io/v1", "StorageClass", "later", volumeBindingMode="WaitForFirstConsumer"
)
AT_ONCE = b.thing("storage.k8s.io/v1", "StorageClass", "later")
UNBOUND = b.thing(
    "v1", "PersistentVolumeClaim", "data", "default", spec={"storageClassName": "later"}
)
DATA = {"volumes": [b.mount("data")]}


@pytest.mark.parametrize(
    ("fields", "others", "code", "on_a_full_node"),
    [
        ({"resourceClaims": [{"name": "gpu"}]}, [], "resource-claims", "no"),
        ({"schedulingGroup": {"podGroupName": "g"}}, [], "gang-scheduled", "no"),
        ({"schedulingGates": [{"name": "wait"}]}, [], "scheduling-gate", "no"),
        ({"teleport": {"to": "mars"}}, [], "unknown-field", "no"),
        ({"spreads": [b.spread("x", b.HOST, slack=1)]}, [], "unknown-field", "unknown"),
        ({"tolerations": [{"key": "a", "operator": "Gt"}]}, [], "unknown-field", "unknown"),
        ({"schedulerName": "volcano"}, [], "other-scheduler", "unknown"),
        ({"volumes": [{"name": "tmp", "ephemeral": {}}]}, [], "unbound-volume", "no"),
        (DATA, [UNBOUND, LATER | NO_PROVISIONER], "unbound-volume", "no"),
        (DATA, [UNBOUND], "missing-input", "no"),
        (DATA, [], "missing-input", "no"),
        (DATA, b.bound_claim("data")[1:], "missing-input", "no"),
    ],
)
def test_what_cannot_be_modelled_is_unknown_and_never_fits(fields, others, code, on_a_full_node):
    roomy, full = verdicts(
        [node("n1"), node("n2", cpu="1m"), others, pod("p", spec=pod_spec(**fields))]
    )
    assert (roomy, full.split()[0]) == (f"unknown {code}", on_a_full_node)


@pytest.mark.parametrize("others", [[], [UNBOUND, AT_ONCE], b.bound_claim("data")[1:]])
def test_in_a_whole_cluster_a_missing_or_unbound_claim_fits_nowhere(others):
    parts = [node("n1"), others, pod("p", spec=pod_spec(**DATA))]
    assert verdicts(parts, whole=True) == ["no volume-unusable"]


def test_a_leftover_attachment_takes_a_slot():
    spec = {"nodeName": "n1", "source": {"persistentVolumeName": "old"}}
    parts = [
        nodes("n1 n2"),
        b.bound_claim("old"),
        b.bound_claim("data"),
        pod("p", spec=pod_spec(**DATA)),
    ]
    parts += [b.attach_limit("n1", 1), b.attach_limit("n2", 1)]
    parts.append(b.thing("storage.k8s.io/v1", "VolumeAttachment", "left", spec=spec))
    assert verdicts(parts) == ["no volume-limit", "fits"]


def configured(tmp_path, text):
    path = tmp_path / "scheduler.yaml"
    path.write_text(f"kind: KubeSchedulerConfiguration\n{text}")
    return load_schedulers(path)


def with_args(plugin, args):
    return f"profiles: [{{pluginConfig: [{{name: {plugin}, args: {args}}}]}}]"


RISING = "{shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}"


@pytest.mark.parametrize(
    ("strategy", "lands"),
    [
        ("{}", "n1"),
        ("{type: MostAllocated}", "n2"),
        (f"{{type: RequestedToCapacityRatio, requestedToCapacityRatio: {RISING}}}", "n2"),
    ],
)
def test_the_scoring_strategy_decides_where_a_pod_lands(tmp_path, strategy, lands):
    half = pod("q", "n2", spec=pod_spec(containers=[container(cpu="2", memory="8Gi")]))
    schedulers = configured(
        tmp_path, with_args("NodeResourcesFit", f"{{scoringStrategy: {strategy}}}")
    )
    results = fit([nodes("n1 n2"), half, pod("p")], schedulers=schedulers)
    assert max(results, key=lambda result: result.score).node == lands


def test_default_constraints_can_be_hard(tmp_path):
    rule = f"{{maxSkew: 1, topologyKey: {b.ZONE}, whenUnsatisfiable: DoNotSchedule}}"
    args = f"{{defaultingType: List, defaultConstraints: [{rule}]}}"
    parts = [nodes("a1 b1"), workload("web", "a1")]
    assert verdicts(parts, "web", "Deployment") == ["fits", "fits"]
    schedulers = configured(tmp_path, with_args("PodTopologySpread", args))
    assert verdicts(parts, "web", "Deployment", schedulers) == ["no topology-spread", "fits"]


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("profiles: [{schedulerName: packer}]", "fits"),
        ("profiles: [{schedulerName: packer}]\nextenders: [{}]", "unknown other-scheduler"),
        (
            "profiles: [{schedulerName: packer, plugins: {filter: {enabled: [{name: Own}]}}}]",
            "unknown other-scheduler",
        ),
    ],
)
def test_another_scheduler_is_known_only_as_far_as_its_file_says(tmp_path, text, want):
    parts = [node("n1"), pod("p", spec=pod_spec(schedulerName="packer"))]
    assert verdicts(parts, schedulers=configured(tmp_path, text)) == [want]


def test_a_bad_scheduler_file_names_the_plugin(tmp_path):
    with pytest.raises(InputError, match="NodeResourcesFit: Invalid enum value 'Fullest'"):
        configured(tmp_path, with_args("NodeResourcesFit", "{scoringStrategy: {type: Fullest}}"))


@pytest.mark.parametrize("stated", ["defaultRequest", "default", "max"])
def test_a_limit_range_gives_new_pods_their_missing_requests(stated):
    limits = {"limits": [{"type": "Container", stated: {"cpu": 6, "memory": "99Gi"}}]}
    parts = [
        node("n1"),
        node("n2", cpu="8"),
        b.thing("v1", "LimitRange", "x", "default", spec=limits),
    ]
    parts += [workload("web", "n1", cpu=None), b.deployment("new", 0, cpu=None)]
    for subject in (("web-r1-0", "Pod"), ("new", "Deployment")):
        assert verdicts(parts, *subject) == ["no insufficient-resource", "fits"]


@pytest.mark.parametrize(
    ("was", "now", "want"),
    [
        ({}, {"nodeSelector": {b.ZONE: "b"}}, ["no node-affinity", "unknown template-changed"]),
        ({}, {"apart": [b.term("other")]}, ["unknown template-changed"] * 2),
        pytest.param(
            {"nodeSelector": {b.ZONE: "a"}}, {}, ["fits", "no node-affinity"], id="admission"
        ),
    ],
)
def test_a_pod_whose_template_has_new_rules_is_not_vouched_for(was, now, want):
    owner = b.controller("StatefulSet", "db", 1, {"app": "db"}, pod_spec(**now))
    old = pod("p", "a1", spec=pod_spec(**was), labels={"app": "db"}, owner=owner)
    assert verdicts([nodes("a1 b1"), owner, old]) == want


def test_an_edited_manifest_counts_and_keeps_the_injected_sidecar():
    running = workload("web", "n1")
    running[2]["spec"]["containers"].append(container("proxy", "500m"))
    [result] = fit([node("n1"), running, b.deployment("web", 1, cpu="8")], "web", "Deployment")
    assert "it needs 8500m of cpu" in result.reasons[0].message


def test_a_misspelt_request_is_not_taken_for_none():
    misspelt = pod_spec(containers=[{"name": "a", "resources": {"request": {"cpu": 64}}}])
    assert verdicts([node("n1"), pod("p", spec=misspelt)]) == ["unknown unknown-field"]
