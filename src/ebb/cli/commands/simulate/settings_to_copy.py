"""What to set, so that the cluster runs as the chosen policy did."""

import yaml

from ebb.autoscalers import karpenter
from ebb.cli.commands.simulate.answer import Answer
from ebb.model.money import PriceSource
from ebb.model.reasons import listed
from ebb.simulation.comparison import MIN_SHARE
from ebb.simulation.policies.registry import CONSOLIDATE, SHELTER, TAINT
from ebb.simulation.recommendation.settings import autoscaler_settings, changed_pools, helm_values

_TITLES = {
    "nodePool": "In each Karpenter NodePool:",
    "clusterAutoscalerFlags": "Cluster Autoscaler's flags:",
    "aksProfile": "For az aks update --cluster-autoscaler-profile:",
}
_BESIDE_THE_FILE = {
    CONSOLIDATE: "",
    TAINT: " and consolidate=false",
    SHELTER: ", consolidate=false and shelterNodes=true",
}


def next_steps(answer: Answer) -> str:
    chosen = answer.chosen
    if answer.start.is_scenario or chosen is None or chosen.trial.policy not in _BESIDE_THE_FILE:
        return ""
    if not (answer.verdict and answer.verdict.gains):
        return "ebb would gain nothing here."
    if chosen.mean.cost > answer.today.mean.cost * (1 + MIN_SHARE):
        return "ebb would raise this bill. Turn it on only if the gains are worth that to you."
    values = f"the chart's values-on.yaml{_BESIDE_THE_FILE[chosen.trial.policy]}"
    said = f"Next, watch with a dry run of ebb. Then turn it on with {values}"
    if changed_pools(answer.today.trial.setup, chosen.trial.setup):
        return f"{said}, and set the autoscaler as the table shows."
    return f"{said}. The autoscaler stays as it is."


def settings_to_copy(answer: Answer) -> dict[str, str]:
    """Each text that the user can paste, by its title. What is right already is left out."""
    if answer.chosen is None:
        return {}
    chosen, start, texts = answer.chosen.trial, answer.start, {}
    if values := helm_values(chosen):
        hints = [] if start.is_scenario else ["# Watch for a week first, with --set dryRun=true."]
        if start.pricing.source is PriceSource.FILE:
            hints.append("# Give the chart your prices too, with --set-file nodeTypes=FILE.")
        texts["ebb's Helm values:"] = "\n".join([*hints, _as_yaml(values)])
    changed = changed_pools(answer.today.trial.setup, chosen.setup)
    for name, tuning in changed.items():
        if name:
            title = f"In NodePool {listed([name])}:"
            if name in start.built_in_pools:
                title = f"In a NodePool of your own, in place of the built-in {listed([name])}:"
            texts[title] = _as_yaml({"spec": {"disruption": karpenter.disruption(tuning)}})
    # An autoscaler that ebb does not recognise may be set in any way today.
    if "" in changed or (values and not chosen.setup.pools):
        settings = autoscaler_settings(chosen.setup, start.autoscaler)
        if settings.pop("nodePools", None):
            del settings["nodePool"]
        for key, stated in settings.items():
            texts[_TITLES[key]] = (
                "\n".join(stated) if isinstance(stated, list) else _as_yaml(stated)
            )
    return texts


def _as_yaml(data: object) -> str:
    return yaml.safe_dump(data, sort_keys=False).rstrip()
