"""Two cycles in real time. Every pod comes and goes by itself, at a random moment of a ramp."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ebb.inputs.files.scenario import load_scenario
from ebb.model.policies import Hpa
from ebb.simulation.cluster import SimulatedCluster
from ebb.simulation.deployments import Deployment
from ebb.simulation.policies.stock import Stock
from ebb.simulation.setup import Change, Setup

SCENARIO = load_scenario(str(Path(__file__).with_name("scenario.yaml")))
POOL = "general"
CYCLES = 2
START, RISE, PEAK, FALL, TROUGH = 180, 480, 360, 300, 360
CYCLE = RISE + PEAK + FALL + TROUGH
END = START + CYCLES * CYCLE


def cycle_start(cycle):
    return START + cycle * CYCLE


def peak_end(cycle):
    return cycle_start(cycle) + RISE + PEAK


def case(types, seed, pool=POOL):
    """It starts in the trough, with every pod Pending."""
    setup = Setup(warm_up=0, duration=1)
    drawn = replace(SCENARIO, types=types, node_pool=pool).case(setup, seed)
    random = np.random.default_rng(seed)
    simulated = SimulatedCluster(drawn.cluster, drawn.now, setup.schedulers, random)
    for name in list(drawn.cluster.nodes):
        simulated.remove_node(name)
    changes = []
    for hpa in sorted(drawn.cluster.every(Hpa), key=lambda hpa: hpa.ref):
        deployment = Deployment(simulated, hpa.target)
        deployment.set_replicas(hpa.min_replicas)
        deployment.shrink(Stock(simulated, setup).victims)
        deployment.grow()
        changes += _ramps(hpa, random)
    return drawn._replace(changes=sorted(changes, key=lambda change: change.at))


def _ramps(hpa, random):
    up = range(hpa.min_replicas + 1, hpa.max_replicas + 1)
    down = range(hpa.max_replicas - 1, hpa.min_replicas - 1, -1)
    for cycle in range(CYCLES):
        for counts, start, seconds in (
            (up, cycle_start(cycle), RISE),
            (down, peak_end(cycle), FALL),
        ):
            moments = sorted(start + random.uniform(0, seconds, len(counts)))
            for at, count in zip(moments, counts, strict=True):
                yield Change(round(float(at), 1), {hpa.target: count})
