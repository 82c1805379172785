"""A pod that tells autoscalers to keep off is in the middle of something, so it goes last."""

from collections.abc import Iterable

from ebb.model.objects import Pod
from ebb.model.opt_outs import protected_for
from ebb.model.reasons import Code, Reason, listed
from ebb.steering.framework import PREFERENCE_WEIGHT, Plugin, ScaleDown, Scorer


class Protected(Scorer[bool]):
    """Groups the pods by whether they ask not to be disrupted."""

    def __init__(self, pods: list[Pod]) -> None:
        self._keys = {pod.key for pod in pods}
        self._names = sorted(pod.name for pod in pods)

    def group(self, pod: Pod) -> bool:
        return pod.key in self._keys

    def score(self, group: bool) -> int:
        return -PREFERENCE_WEIGHT if group else 0

    def reason(self, group: bool) -> Reason:
        verb = "asks" if len(self._names) == 1 else "ask"
        message = f"it goes before {listed(self._names, 2)}, which {verb} not to be disrupted"
        return Reason(Code.NOT_PROTECTED, message)


class DoNotDisrupt(Plugin):
    """Spares the pods with `karpenter.sh/do-not-disrupt`, `safe-to-evict: "false"` or the like."""

    tier = 2.1

    def scorers(self, scale_down: ScaleDown) -> Iterable[Protected]:
        pods = [
            pod
            for pod in scale_down.candidates
            if pod.annotations and protected_for(pod.annotations, pod.started, scale_down.now)
        ]
        return [Protected(pods)] if 0 < len(pods) < len(scale_down.candidates) else []
