"""How much detail a first answer about a user's cluster can have, and still come in seconds."""

import math
from dataclasses import replace

from ebb.simulation.observed import Observed
from ebb.simulation.sample.cluster import sample_of
from ebb.simulation.setup import HOUR, Setup

# A cluster's size is its nodes, and one more for so many pods. Time grows faster than that.
_PODS_LIKE_A_NODE = 10
_MOST_WORK_IN_FULL = 7000
"""The size times the steps."""
_SMALLEST_SAMPLE, _LARGEST_SAMPLE = 90, 200
_STEPS, _LONGEST_STEP = 96, HOUR


def is_quick_in_full(observed: Observed, setup: Setup) -> bool:
    return _size(observed) * setup.end / setup.step <= _MOST_WORK_IN_FULL


def coarse(setup: Setup, keeps_step: bool) -> Setup:
    """The longer step is a multiple of the usual one, at which a history may have been fetched."""
    wanted = min(setup.end / _STEPS, _LONGEST_STEP, setup.duration)
    multiple = 1 if keeps_step else max(math.floor(wanted / setup.step), 1)
    return replace(setup, step=multiple * setup.step, is_coarse=True)


def small_enough(observed: Observed, setup: Setup) -> Observed:
    """The cluster, or a sample of it. Whoever has more nodes will wait a little longer."""
    wanted = _SMALLEST_SAMPLE * math.sqrt(len(observed.cluster.nodes) / 100)
    share = min(max(wanted, _SMALLEST_SAMPLE), _LARGEST_SAMPLE) / _size(observed)
    return observed if share >= 1 else sample_of(observed, share, setup)


def _size(observed: Observed) -> float:
    """Over the time that is played, since an HPA may take a cluster far from where it is."""
    nodes, pods = len(observed.cluster.nodes), max(len(observed.cluster.pods), 1)
    growth = sum(mean - now for now, mean in observed.sizes().values())
    return (nodes + pods / _PODS_LIKE_A_NODE) * max(1 + growth / pods, 1)
