"""The scheduler accepts a pod on any operating system and architecture. Its images may not run.

So a pod that does not choose its platform is moved only to those that its kind runs on now.
"""

from collections.abc import Iterator

from ebb.model.markers import ARCH, OS
from ebb.model.objects import PodShape
from ebb.model.reasons import Code
from ebb.scheduling.framework import Check, FilterContext, refusing


def platform_checks(context: FilterContext) -> Iterator[Check]:
    layout, pod, _ = context
    for key in (OS, ARCH):
        column = layout.table.label(key)
        if len(column.values) < 2 or _chooses(pod.shape, key):
            continue
        nodes, alike = layout.cluster.nodes, layout.cluster.pods_by_shape[pod.like or pod.shape]
        hosts = filter(None, (nodes.get(other.node_name) for other in alike.values()))
        known = {node.labels[key] for node in hosts if key in node.labels}
        if known := known or ({"linux"} if key == OS else set()):
            message = f"it is only known to run with {key}={' or '.join(sorted(known))}"
            rejected = ~column.where({None, *known}.__contains__)
            yield refusing(Code.OTHER_PLATFORM, rejected, message)


def _chooses(shape: PodShape, key: str) -> bool:
    rule = shape.node_filter
    selectors = [rule.selector, *(term.labels for term in rule.terms or ())]
    stated = {clause.key for selector in selectors for clause in selector.requirements}
    # GKE taints its Arm nodes with the label's key.
    tolerated = {toleration.key for toleration in shape.tolerations}
    return not {key, f"beta.{key}"}.isdisjoint(stated | tolerated)


def driver_checks(context: FilterContext) -> Iterator[Check]:
    """The scheduler accepts a pod on a node without its volume's CSI driver. It never starts."""
    layout, pod, _ = context
    drivers = set(pod.shape.volumes.inline_drivers)
    if pod.shape.volumes.has_storage:
        drivers.update(driver for driver, _ in layout.volume_use.attachments(pod.shape, pod.name))
    for driver in sorted(drivers):
        message = f"the node has not registered {driver}, the driver of its volume"
        yield refusing(Code.NO_VOLUME_DRIVER, layout.volume_use.lacks_driver(driver), message)
