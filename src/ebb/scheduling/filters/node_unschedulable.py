"""A cordon, which acts like a taint."""

from collections.abc import Iterator

from ebb.model.reasons import Code
from ebb.model.spec.rules import Taint, untolerated
from ebb.scheduling.framework import Check, FilterContext, refusing

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


def checks(context: FilterContext) -> Iterator[Check]:
    if untolerated([_CORDON], context.pod.shape.tolerations):
        yield refusing(Code.CORDONED, context.layout.table.cordoned, "the node is cordoned")
