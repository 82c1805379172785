"""The flags of a Cluster Autoscaler that runs in the cluster, from its Deployment.

No other container's command line is decoded, and of this one only the flags below are kept.
"""

import re
from itertools import pairwise

import msgspec

from ebb.inputs.decoding import wire

_NAME = "cluster-autoscaler"
_IMAGE = re.compile(rf"(^|/){_NAME}(-amd64|-arm64)?([:@]|$)")
_SWITCHES = (
    "scale-down-enabled",
    "ignore-daemonsets-utilization",
    "ignore-mirror-pods-utilization",
    "skip-nodes-with-local-storage",
    "skip-nodes-with-system-pods",
    "skip-nodes-with-custom-controller-pods",
)
_WITH_VALUES = (
    "scale-down-utilization-threshold",
    "scale-down-gpu-utilization-threshold",
    "scale-down-unneeded-time",
    "scale-down-delay-after-add",
    "expendable-pods-priority-cutoff",
)


def is_autoscaler(deployment: wire.Deployment) -> bool:
    pod = deployment.spec.template.spec
    return pod is not None and (
        deployment.metadata.name.endswith(_NAME)
        or any(_IMAGE.search(container.image) for container in pod.containers)
    )


def flags_in(deployment: bytes | msgspec.Raw) -> dict[str, str] | None:
    """None if it shows no command line, as in a snapshot."""
    words: list[str] = []
    pod = msgspec.json.decode(deployment)["spec"]["template"]["spec"]
    for container in filter(None, pod.get("containers") or ()):
        for stated in (container.get("command"), container.get("args")):
            if isinstance(stated, list):
                # A shell's -c has the whole line in one argument.
                words += " ".join(map(str, stated)).split()
    flags = {}
    for word, following in pairwise([*words, ""]):
        name, has_value, value = word.removeprefix("--").partition("=")
        if name in _SWITCHES:
            flags[name] = value.strip("'\"") if has_value else "true"
        elif name in _WITH_VALUES:
            flags[name] = (value if has_value else following).strip("'\"")
    return flags if words else None
