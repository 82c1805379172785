import pytest

from ebb.errors import InputError
from ebb.model.settings import parse_settings
from ebb.plugin import Plugin, Reason, Rule, Scorer
from ebb.scheduling.profile import SchedulerProfile
from harness import builders as b
from harness.builders import choose, codes, nodes_of


def profiles(installed=None, **plugins_by_profile):
    stated = {name: {"plugins": plugins} for name, plugins in plugins_by_profile.items()}
    return b.chooser_factory(parse_settings({"profiles": stated}, "ebb.yaml"), installed)


def lopsided(**settings):
    return [b.nodes("a1 b1"), b.workload("web", "a1 a1 a1 b1", **settings)]


@pytest.mark.parametrize(
    ("plugins", "goes"),
    [
        pytest.param({}, "a1", id="default"),
        pytest.param({"Floor": {"enabled": False}}, "b1", id="turned off"),
        pytest.param({"NodeRank": {"tier": 2}}, "b1", id="reordered"),
        pytest.param({"NodeRank": {"tier": 3}, "Floor": {"weight": 100}}, "a1", id="outweighed"),
        pytest.param({"NodeRank": {"tier": 3}}, "b1", id="weighed"),
    ],
)
def test_the_config_changes_the_order(plugins, goes):
    assert nodes_of(choose(lopsided(), 3, choosers=profiles(default=plugins)).victims) == goes


@pytest.mark.parametrize("on", ["workload", "namespace"])
def test_an_annotation_selects_a_profile(on):
    note = {"kube-ebb.io/profile": "pack"}
    parts = lopsided(annotations=note) if on == "workload" else lopsided()
    parts.append(b.namespace("default", annotations=note if on == "namespace" else {}))
    known = profiles(pack={"Floor": {"enabled": False}})
    assert nodes_of(choose(parts, 3, choosers=known).victims) == "b1"
    fallback = choose(parts, 3)
    assert (nodes_of(fallback.victims), codes(fallback.warnings)) == ("a1", ["unknown-profile"])


def test_a_profile_builds_on_the_default_one():
    known = profiles(default={"Floor": {"enabled": False}}, safe={"Floor": {}}, other={})
    has_floor = {
        name: "Floor" in [plugin.name for plugin in plugins]
        for name, plugins in known._profiles.items()
    }
    assert has_floor == {"default": False, "safe": True, "other": False}


@pytest.mark.parametrize("fault", ["scorers", "group", "score", "shift", "reason", "huge", "text"])
def test_a_plugin_that_fails_is_skipped_whole(fault):
    def unless(step, value):
        if step == fault:
            raise RuntimeError("boom")
        return value

    class PrefersB(Scorer):
        def group(self, pod):
            return unless("group", pod.node_name)

        def score(self, group):
            return unless("score", {"huge": 10**30, "text": "1"}.get(fault, int(group == "b1")))

        def shift(self, group, by):
            return unless("shift", ())

        def reason(self, group):
            return unless("reason", Reason("b", "b"))

    class Faulty(Plugin):
        tier = 1

        def scorers(self, scale_down):
            return unless("scorers", [PrefersB()])

    choice = choose(lopsided(), 3, choosers=profiles({"Faulty": Faulty}, default={"Faulty": {}}))
    assert (nodes_of(choice.victims), codes(choice.warnings)) == ("a1", ["plugin-failed"])


@pytest.mark.parametrize(
    ("document", "says"),
    [
        ({"setleSeconds": 1}, "unknown key 'setleSeconds'. Did you mean settleSeconds"),
        ({"settleSeconds": 9}, "<= 2.0 in settleSeconds"),
        ({"profiles": {"x": {"plugin": {}}}}, "unknown key 'plugin' in profiles.x. Did you mean"),
        ({"profiles": {"x": {"plugins": {"Floor": {"wieght": 1}}}}}, "in profiles.x.plugins.Floor"),
        ({"profiles": {"x": {"plugins": {"Floor": {"tier": 0}}}}}, "profiles.x.plugins.Floor.tier"),
        (
            {"profiles": {"x": {"plugins": {"Flor": {}}}}},
            "unknown plugin 'Flor'. Did you mean Floor",
        ),
        ([], "expected `object`"),
    ],
)
def test_a_bad_config_names_its_fault(document, says):
    with pytest.raises(InputError) as caught:
        b.chooser_factory(parse_settings(document, "ebb.yaml"))
    assert says in str(caught.value)


def test_a_second_choice_is_judged_by_the_workloads_own_profile():
    parts = lopsided(spreads=[b.spread("web")], annotations={"kube-ebb.io/profile": "loose"})
    off = {"HardSpread": {"enabled": False}, "Floor": {"enabled": False}}
    loose = b.chooser(b.cluster(parts), choosers=profiles(loose=off))
    strict = b.chooser(b.cluster(parts), choosers=profiles(loose={}))
    victims = loose.victims(3).victims
    assert nodes_of(victims) == "b1"
    assert (sum(loose.penalties(victims)), loose.worsened_by(victims)) == (0, [])
    assert codes(strict.worsened_by(victims)) == ["over-max-skew", "single-zone", "single-node"]


@pytest.mark.parametrize(("weight", "penalty"), [(1, 1), (7, 7)])
def test_a_third_partys_rule_counts_in_a_second_choice_and_a_failing_one_does_not(weight, penalty):
    class NoneGone(Rule):
        gone = 0
        group, score, reason = (lambda *_: 0), (lambda *_: 0), (lambda *_: Reason("x", "x"))

        def shift(self, group, by):
            self.gone -= by
            return ()

        def penalty(self):
            return self.gone

    class Theirs(Plugin):
        tier = 9

        def scorers(self, scale_down):
            return [NoneGone()]

    class Failing(Theirs):
        tier = 10

        def scorers(self, scale_down):
            raise RuntimeError

    installed = {"Theirs": Theirs, "Failing": Failing}
    known = profiles(installed, default={"Theirs": {"weight": weight}, "Failing": {}})
    chooser = b.chooser(b.cluster(lopsided()), choosers=known)
    assert chooser.penalties(chooser.victims(3).victims)[-1] == penalty


def test_room_is_made_for_a_pod_of_a_scheduler_that_the_user_described():
    waiting = b.workload("big", [b.at(None, status=b.STUCK)], cpu="2", schedulerName="theirs")
    nodes = [b.node("n1"), b.node("n2", cpu="1900m")]
    parts = [nodes, b.workload("web", "n1 n2", cpu="2"), b.workload("x", "n1", cpu="1"), waiting]
    described = b.chooser_factory(schedulers={"theirs": SchedulerProfile()})
    assert "makes-room" not in codes(choose(parts, 1).victims[0].reasons)
    [victim] = choose(parts, 1, choosers=described).victims
    assert (victim.pod.node_name, codes(victim.reasons)[0]) == ("n1", "makes-room")


@pytest.mark.parametrize(
    ("section", "key", "meant"),
    [("loops", "mostNodes", "maxNodes"), ("evictions", "mostFencedNodes", "maxFencedNodes")],
)
def test_an_unknown_setting_names_the_key_to_use(section, key, meant):
    with pytest.raises(InputError, match=f"'{key}' in {section}. Did you mean {meant}"):
        parse_settings({section: {key: 4}}, "ebb.yaml")
