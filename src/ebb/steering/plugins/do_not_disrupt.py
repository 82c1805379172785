"""A pod that tells autoscalers to keep off is in the middle of something, so it goes last."""

from collections.abc import Iterable

from ebb.model.opt_outs import protected_for
from ebb.model.reasons import Code, Reason, listed
from ebb.steering.framework import PREFERENCE_WEIGHT, FixedScorer, Plugin, ScaleDown, Scorer


class DoNotDisrupt(Plugin):
    """Spares the pods with `karpenter.sh/do-not-disrupt`, `safe-to-evict: "false"` or the like."""

    tier = 2.1

    def scorers(self, scale_down: ScaleDown) -> Iterable[Scorer[bool]]:
        pods = [
            pod
            for pod in scale_down.candidates
            if pod.annotations and protected_for(pod.annotations, pod.started, scale_down.now)
        ]
        if 0 < len(pods) < len(scale_down.candidates):
            keys, names = {pod.key for pod in pods}, sorted(pod.name for pod in pods)
            verb = "asks" if len(names) == 1 else "ask"
            message = f"it goes before {listed(names, 2)}, which {verb} not to be disrupted"
            yield FixedScorer(
                group=lambda pod: pod.key in keys,
                score=lambda is_protected: -PREFERENCE_WEIGHT if is_protected else 0,
                reason=lambda _: Reason(Code.NOT_PROTECTED, message),
            )
