"""Asking a plan about a small cluster."""

from ebb.moves.consolidation.options import PlanOptions
from ebb.moves.consolidation.plan import make_plan
from harness import builders as b
from harness.views import view_and_rest


def plan(*parts, **options):
    view, options = view_and_rest(*parts, **options)
    return make_plan(view, PlanOptions(**options))


def going(*parts, **options):
    return " ".join(removal.node for removal in plan(*parts, **options).remove)


def why_stays(name, *parts, **options):
    """The codes, or nothing if the node can go. Later parts replace the default nodes."""
    result = plan(b.nodes("n1 n2"), *parts, **{"nodes": (name,), **options})
    return " ".join(
        reason.code for kept in result.keep if kept.node == name for reason in kept.reasons
    )
