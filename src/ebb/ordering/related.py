"""Whose order can change when pods of some shape come or go."""

from ebb.model.cluster import Cluster
from ebb.model.objects import PodShape
from ebb.scheduling.spread import spread_groups


def related_shapes(cluster: Cluster, changed: PodShape) -> set[PodShape]:
    """The shapes that share a spread or an affinity rule with this one, and itself."""
    related = {changed}
    for shape in (changed, *cluster.shapes_with_spread[changed.namespace]):
        for spread in spread_groups(shape):
            if shape is changed or spread.selects(changed):
                related.update(cluster.shapes_matching(spread.namespace, spread.selector))
    for shape in (changed, *cluster.shapes_with_pod_terms):
        for term in shape.pod_terms:
            if shape is changed or cluster.term_matches(term, changed):
                related.update([shape], cluster.shapes_matching_term(term))
    return related
