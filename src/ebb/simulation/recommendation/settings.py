"""The Helm values and the autoscaler's settings that make a cluster run as a trial did."""

from ebb.autoscalers import karpenter
from ebb.autoscalers.registry import FACTS
from ebb.autoscalers.rules import Tuning
from ebb.model.settings import LoopSettings, NodeAutoscaler
from ebb.simulation.policies.registry import CONSOLIDATE, SHELTER, STOCK
from ebb.simulation.setup import Setup, Trial


def helm_values(trial: Trial) -> dict[str, object]:
    if trial.policy == STOCK:
        return {}
    values: dict[str, object] = {"allWorkloads": True, "taintEbbingNodes": True}
    # The simulation has no drift or upgrade, but every real cluster does.
    values |= {"evacuate": True, "land": True}
    if trial.policy == SHELTER:
        values["shelterNodes"] = True
    if trial.policy == CONSOLIDATE:
        values["consolidate"] = True
        if (payback := trial.setup.loops.payback_seconds) != LoopSettings().payback_seconds:
            values["config"] = {"loops": {"paybackSeconds": round(payback)}}
    return values


def autoscaler_of(pool: str, setup: Setup, main: NodeAutoscaler) -> NodeAutoscaler:
    """`pool` is a key of `setup.tunings`. Karpenter may run beside Cluster Autoscaler."""
    if pool:
        return NodeAutoscaler.KARPENTER
    is_beside = main is NodeAutoscaler.KARPENTER and any(setup.pools)
    return NodeAutoscaler.CLUSTER_AUTOSCALER if is_beside else main


def changed_pools(today: Setup, setup: Setup) -> dict[str, Tuning]:
    return {name: new for name, new in setup.tunings.items() if new != today.tunings.get(name)}


def autoscaler_settings(setup: Setup, main: NodeAutoscaler) -> dict[str, object]:
    """`nodePools` has each NodePool's own settings, and `nodePool` those that they all share."""
    settings: dict[str, object] = {}
    if "" in setup.tunings:
        facts, tuning = FACTS[autoscaler_of("", setup, main)], setup.tunings[""]
        settings |= facts.settings_for(tuning) if tuning.mode in facts.modes else {}
    if pools := {name: karpenter.disruption(own) for name, own in setup.pools.items() if name}:
        first, *others = pools.values()
        shared = {key: each for key, each in first.items() if all(o[key] == each for o in others)}
        settings["nodePool"] = {"spec": {"disruption": shared}}
        settings["nodePools"] = {name: {"spec": {"disruption": pools[name]}} for name in pools}
    return settings
