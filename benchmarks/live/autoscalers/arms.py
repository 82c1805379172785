"""What is compared, and the simulator's answer for each arm on the same demand."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace as changed

from benchmarks.live.autoscalers import timing
from ebb.autoscalers.rules import Consolidation
from ebb.inputs.files.scenario import load_scenario
from ebb.model.node_state import NodePool
from ebb.model.settings import AutoscalerSettings, LoopSettings, NodeAutoscaler, NodeSettings
from ebb.simulation.run import Simulation
from ebb.simulation.setup import Setup

POOL = "general"
SCENARIO = load_scenario(str(Path(__file__).with_name("scenario.yaml")))
LOOPS = LoopSettings(interval_seconds=timing.TICK * timing.COMPRESSION)
_EBB_FLAGS = {
    "stock": (),
    "ebb-taint": ("--all-workloads", "--taint-ebbing-nodes"),
    "ebb-consolidate": ("--all-workloads", "--taint-ebbing-nodes", "--consolidate"),
}


class Arm(NamedTuple):
    """An autoscaler's settings in simulated seconds, and the simulator's name for what ebb does."""

    program: NodeAutoscaler
    consolidation: Consolidation
    delay: float
    threshold: float = 0.5
    policy: str = "stock"

    @property
    def ebb_flags(self):
        return _EBB_FLAGS[self.policy]

    @property
    def pool_policy(self):
        is_calm = self.consolidation is Consolidation.WHEN_EMPTY
        return "WhenEmpty" if is_calm else "WhenEmptyOrUnderutilized"

    @property
    def setup(self):
        return Setup(
            self.consolidation,
            self.delay,
            self.threshold,
            warm_up=timing.WARM_UP,
            duration=timing.DURATION,
            step=timing.STEP,
            loops=LOOPS,
            nodes=NodeSettings(manager=AutoscalerSettings(name=self.program)),
        )

    def case(self, seed):
        pool = POOL if self.program is NodeAutoscaler.KARPENTER else ""
        case = replace(SCENARIO, node_pool=pool).case(self.setup, seed)
        for stated in list(case.cluster.every(NodePool)):
            case.cluster.put(changed(stated, policy=self.pool_policy))
        return case

    def simulated(self, seed, repeats=1, **changes):
        """The scheduler breaks ties by chance, so each repeat differs."""
        case = self.case(seed)
        cases = (case._replace(seed=1000 * seed + repeat) for repeat in range(repeats))
        setup = replace(self.setup, **changes)
        return [Simulation(each, self.policy, setup).run().figures for each in cases]


_KARPENTER = Arm(NodeAutoscaler.KARPENTER, Consolidation.WHEN_POSSIBLE, delay=0)
_CLUSTER_AUTOSCALER = Arm(
    NodeAutoscaler.CLUSTER_AUTOSCALER, Consolidation.WHEN_UNDERUSED, delay=600
)
_RECOMMENDED = {"consolidation": Consolidation.WHEN_EMPTY, "policy": "ebb-consolidate"}
ARMS = {
    "karpenter-default": _KARPENTER,
    "karpenter-tuned": _KARPENTER._replace(delay=4 * timing.COMPRESSION),
    "karpenter-steered": _KARPENTER._replace(policy="ebb-taint"),
    "karpenter-ebb": _KARPENTER._replace(**_RECOMMENDED),
    "cluster-autoscaler-default": _CLUSTER_AUTOSCALER,
    "cluster-autoscaler-tuned": _CLUSTER_AUTOSCALER._replace(threshold=0.8),
    "cluster-autoscaler-ebb": _CLUSTER_AUTOSCALER._replace(threshold=0.01, **_RECOMMENDED),
}
