"""Who would undo a change to an object: an operator, or the tool that deploys it."""

from collections.abc import Mapping
from typing import NamedTuple

from ebb.model.markers import ARGO_TRACKING, HELM_RELEASE
from ebb.model.refs import Ref


class Provenance(NamedTuple):
    """Where an object's definition comes from."""

    owner: Ref | None = None
    """Any owner counts, since Strimzi and OLM reconcile objects without `controller: true`."""
    deployed_by: str = ""
    """Such as "the Helm release shop"."""


def deployed_by(labels: Mapping[str, str], annotations: Mapping[str, str]) -> str:
    """Argo CD and Flux come first, since they may run Helm themselves."""
    tracked = annotations.get(ARGO_TRACKING, "").partition(":")[0]
    if name := tracked or labels.get("argocd.argoproj.io/instance"):
        return f"the Argo CD application {name}"
    if name := labels.get("helm.toolkit.fluxcd.io/name"):
        return f"the Flux HelmRelease {name}"
    if name := labels.get("kustomize.toolkit.fluxcd.io/name"):
        return f"the Flux Kustomization {name}"
    if name := annotations.get(HELM_RELEASE):
        return f"the Helm release {name}"
    return ""
