"""The fix for each blocker, and where it has to be made."""

import pytest
import yaml

from ebb.errors import LeftUndone
from harness import applied_fixes
from harness import builders as b
from harness.cases.blocked import CURED_BY_A_COMMAND, DO_NOT_DISRUPT, annotated

ROOMY = [
    b.nodes("n1"),
    b.node("n0", cpu="64"),
    b.workload("anchor", "n0", nodeSelector={b.HOST: "n0"}),
]
WITHOUT_A_MANIFEST = ("opted-out pod", "opted-out node")
WEB = b.workload("web", "n1")
PINNED = annotated(WEB, DO_NOT_DISRUPT)
NEVER = b.budget("web", "web", minAvailable=1)
DROP_OPT_OUT = {"template": {"metadata": {"annotations": dict.fromkeys(DO_NOT_DISRUPT)}}}
KAFKA = {"apiVersion": "kafka.example.com/v1", "kind": "Kafka", "name": "bus", "uid": "1"}


def with_metadata(parts, **metadata):
    first, *others = b.copied(b.flat(parts))
    first["metadata"] |= metadata
    return [first, *others]


def owned(parts, is_controller=True):
    return with_metadata(parts, ownerReferences=[KAFKA | {"controller": is_controller}])


def first_fix(ebb, parts):
    return ebb([ROOMY, parts], "plan", "-ojson")["blockers"][0]["cure"]


@pytest.mark.parametrize("case", CURED_BY_A_COMMAND)
def test_a_fix_frees_what_was_promised(ebb, case):
    parts = CURED_BY_A_COMMAND[case]
    before = ebb(parts, "plan", "-ojson")
    [step] = before["steps"]
    [blocker] = (each for each in before["blockers"] if each["step"])
    assert (before["remove"], blocker["cause"]) == ([], case.split()[0])
    fix = blocker["cure"]
    assert (fix["yaml"] is None) == (case in WITHOUT_A_MANIFEST)
    fixed = [applied_fixes.after_commands(parts, fix["commands"])]
    if fix["yaml"]:
        fixed.append(applied_fixes.after_yaml(parts, fix["yaml"]))
    for manifests in fixed:
        after = ebb(manifests, "plan", "-ojson")
        assert (len(after["remove"]), after["saving"]) == (1, step["saving"])


def test_the_yaml_names_the_object_and_says_what_to_remove(ebb):
    parts = [b.stateful_set("n1", "web"), NEVER]
    assert first_fix(ebb, parts)["yaml"] == (
        "apiVersion: policy/v1\n"
        "kind: PodDisruptionBudget\n"
        "metadata: {name: web, namespace: default}\n"
        "spec:\n"
        "  minAvailable: null  # remove this field\n"
        "  maxUnavailable: 1\n"
    )


@pytest.mark.parametrize("form", ["table", "wide"])
def test_a_person_is_shown_yaml_and_no_patch_command(ebb, form):
    said = ebb([ROOMY, PINNED], "plan", "-o", form)
    assert "karpenter.sh/do-not-disrupt: null  # remove this field" in said
    assert "kubectl" not in said


def test_a_node_has_no_manifest_so_its_command_is_shown(ebb):
    said = ebb([ROOMY, b.node("n2", annotations=DO_NOT_DISRUPT)], "plan")
    assert "kubectl annotate node n2 karpenter.sh/do-not-disrupt-" in said


def rollout_by_reference():
    rollout, *others = annotated(b.rollout("web", "n1"), DO_NOT_DISRUPT)
    del rollout["spec"]["template"]
    rollout["spec"]["workloadRef"] = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "base"}
    return [rollout, *others, b.deployment("base", 0)]


def cron_job():
    job = b.job("n1", annotations=DO_NOT_DISRUPT)
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "controller": True}
    return with_metadata(job, ownerReferences=[owner])


@pytest.mark.parametrize(
    ("parts", "kind", "name", "spec"),
    [
        pytest.param(
            annotated(b.rollout("web", "n1"), DO_NOT_DISRUPT),
            "Rollout",
            "web",
            DROP_OPT_OUT,
            id="a Rollout",
        ),
        pytest.param(
            rollout_by_reference(), "Deployment", "base", DROP_OPT_OUT, id="a workloadRef"
        ),
        pytest.param(
            cron_job(),
            "CronJob",
            "nightly",
            {"jobTemplate": {"spec": DROP_OPT_OUT}},
            id="a CronJob",
        ),
    ],
)
def test_the_yaml_is_for_the_object_that_holds_the_template(ebb, parts, kind, name, spec):
    change = yaml.safe_load(first_fix(ebb, parts)["yaml"])
    assert (change["kind"], change["metadata"]["name"], change["spec"]) == (kind, name, spec)


def test_a_softened_anti_affinity_keeps_its_whole_term(ebb):
    term = {
        "topologyKey": b.HOST,
        "matchLabelKeys": ["pod-template-hash"],
        "labelSelector": {
            "matchExpressions": [{"key": "app", "operator": "In", "values": ["api", "web"]}]
        },
        "namespaces": ["default", "other"],
    }
    parts = [b.nodes("a1 b1"), b.workload("web", "a1 b1", apart=[term], strategy=b.rolling(1, 1))]
    change = yaml.safe_load(ebb(parts, "plan", "-ojson")["blockers"][0]["cure"]["yaml"])
    assert change["spec"]["template"]["spec"]["affinity"]["podAntiAffinity"] == {
        "requiredDuringSchedulingIgnoredDuringExecution": None,
        "preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 100, "podAffinityTerm": term}
        ],
    }


def test_a_node_pool_keeps_its_other_budgets(ebb):
    nightly = {"nodes": "2", "schedule": "@daily", "duration": "90m", "reasons": ["Drifted"]}
    parts = [b.node_pool(budgets=[nightly, {"nodes": "0"}]), b.karpenter_node("n2")]
    change = yaml.safe_load(first_fix(ebb, parts)["yaml"])
    budgets = [nightly, {"nodes": "10%"}]
    assert change["spec"] == {
        "disruption": {"consolidationPolicy": "WhenEmpty", "budgets": budgets}
    }


def test_a_pools_fix_keeps_its_schedule_and_starts_no_repacking(ebb):
    by_day = {"nodes": "0", "schedule": "0 8 * * *", "duration": "10h"}
    always = {"nodes": "0", "reasons": ["Empty"]}
    pool = b.node_pool(budgets=[by_day, always], consolidationPolicy="WhenEmptyOrUnderutilized")
    change = yaml.safe_load(first_fix(ebb, [pool, b.karpenter_node("n2")])["yaml"])
    assert change["spec"]["disruption"] == {
        "consolidationPolicy": "WhenEmpty",
        "budgets": [by_day, {**always, "nodes": "10%"}],
    }


@pytest.mark.parametrize(
    ("metadata", "said"),
    [
        ({"annotations": {"meta.helm.sh/release-name": "shop"}}, "the Helm release shop"),
        (
            {"annotations": {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:default/web"}},
            "the Argo CD application shop",
        ),
        (
            {
                "labels": {"helm.toolkit.fluxcd.io/name": "shop"},
                "annotations": {"meta.helm.sh/release-name": "default-shop"},
            },
            "the Flux HelmRelease shop",
        ),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}, "the Flux Kustomization apps"),
    ],
)
def test_the_yaml_says_what_deploys_the_object(ebb, metadata, said):
    assert first_fix(ebb, with_metadata(PINNED, **metadata))["yaml"].startswith(f"# In {said}\n")


OWNED = {
    "a PDB": [b.stateful_set("n1", "web"), owned(NEVER)],
    "a PDB, by an owner that is not its controller": [
        b.stateful_set("n1", "web"),
        owned(NEVER, is_controller=False),
    ],
    "a Deployment": owned(PINNED),
    "a StatefulSet": owned(annotated(b.stateful_set("n1"), DO_NOT_DISRUPT)),
    "a pod": owned(b.pod("broker", "n1", annotations={b.SAFE: "false"})),
    "one annotated pod of a Deployment": owned(
        b.workload("web", [b.at("n1", annotations=DO_NOT_DISRUPT), "n0"])
    ),
    "two PDBs": [WEB, *(owned(b.budget(name, "web", maxUnavailable=1)) for name in "ab")],
    "a quota": [WEB, owned(b.quota({"pods": "0"}))],
    "a toleration": owned(b.workload("web", "n1", tolerations=[{"operator": "Exists"}])),
}


@pytest.mark.parametrize("case", OWNED)
def test_what_an_operator_owns_is_changed_through_the_operator(ebb, case):
    fix = first_fix(ebb, OWNED[case])
    assert (fix["yaml"], fix["commands"], fix["owner"]) == (None, [], "Kafka/default/bus")
    assert "Make the change in Kafka/default/bus" in fix["advice"]


def test_of_two_budgets_the_operators_stays(ebb):
    theirs, ours = b.budget("a", "web", maxUnavailable=1), b.budget("b", "web", maxUnavailable=0)
    change = yaml.safe_load(first_fix(ebb, [WEB, owned(theirs), ours])["yaml"])
    assert (change["metadata"]["name"], change["$patch"]) == ("b", "delete")


@pytest.mark.parametrize(
    ("cause", "parts"),
    [
        ("job-would-fail", b.job("n1", backoffLimit=0)),
        ("quota-exceeded", [WEB, b.quota({"pods": "0"})]),
        ("tolerates-drain", b.workload("web", "n1", tolerations=[{"operator": "Exists"}])),
    ],
)
def test_some_fixes_are_only_advice(ebb, cause, parts):
    first = ebb([ROOMY, parts], "plan", "-ojson")["blockers"][0]
    assert (first["cause"], first["step"]) == (cause, 1)
    assert (first["cure"]["yaml"], first["cure"]["commands"]) == (None, [])


@pytest.mark.parametrize("case", OWNED)
def test_a_plan_and_a_drain_name_the_operator_in_their_reasons(ebb, capsys, case):
    parts = [ROOMY, OWNED[case]]
    [kept] = ebb(parts, "plan", "--node=n1", "-ojson")["keep"]
    assert all("Make the change in Kafka/default/bus" in why["message"] for why in kept["reasons"])
    if case != "a toleration":  # The cordon keeps that pod from coming back.
        with pytest.raises(LeftUndone):
            ebb(parts, "drain", "n1", "--dry-run")
        assert "Make the change in Kafka/default/bus" in capsys.readouterr().out
