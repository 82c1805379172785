"""What keeps a pod from `ebb drain`, and what its flags lift. They mean what kubectl's mean."""

import dataclasses
from collections import Counter

from ebb.autoscalers.karpenter import UNDERUTILIZED
from ebb.autoscalers.rules import Cap
from ebb.model.objects import Pod
from ebb.model.opt_outs import is_waived
from ebb.model.reasons import Code, Reason
from ebb.moves.eviction.pod_rules import blocker_for, local_data_blocker, naming_owner
from ebb.moves.view import ClusterView

_FORCIBLE = (
    Code.UNOWNED_POD,
    Code.LOCAL_STORAGE,
    Code.LOCAL_VOLUME,
    Code.OPTED_OUT,
    Code.JOB_WOULD_FAIL,
    Code.POOL_FROZEN,
    Code.QUOTA_EXCEEDED,
    Code.SHARED_VOLUME,
)


class DrainBlockers:
    """Ask once for each pod, in the order of the drain, since a Job's pods share its retries."""

    def __init__(self, view: ClusterView, force: bool, deletes_empty_dirs: bool) -> None:
        self._view = view
        self._force = force
        self._deletes_empty_dirs = deletes_empty_dirs
        self._taken: Counter[Cap] = Counter()
        self.forced: dict[str, list[Reason]] = {}
        """By pod key, a warning for each blocker that --force has lifted."""
        self.ends_job: set[str] = set()
        """The keys of the pods whose forced eviction fails their Job."""

    def of(self, pod: Pod) -> list[Reason]:
        blockers = []
        for blocker in self._without_flags(pod):
            if blocker.code not in _FORCIBLE:
                blockers.append(blocker)
            elif not self._force:
                blockers.append(blocker._replace(message=f"{blocker.message}, or pass --force"))
            else:
                message = f"forced, although {blocker.message.partition('. ')[0]}"
                warning = Reason(Code.FORCED, message, blocker.objects)
                self.forced.setdefault(pod.key, []).append(warning)
                if blocker.code == Code.JOB_WOULD_FAIL:
                    self.ends_job.add(pod.key)
        # Of any medium, and neither an annotation nor --force stands in for the flag.
        if pod.shape.volumes.empty_dirs and not self._deletes_empty_dirs:
            names = ",".join(pod.shape.volumes.empty_dirs)
            said = f"has the emptyDir {names}. If its data may be lost, pass --delete-emptydir-data"
            blockers.append(blocker_for(pod, Code.LOCAL_STORAGE, said))
        return blockers

    def _without_flags(self, pod: Pod) -> list[Reason]:
        view, checks = self._view, self._view.checks
        rules = dataclasses.replace(
            view.autoscalers.rules(pod.node_name), read_only_host_path=False, empty_dir=False
        )
        found = [
            blocker
            for blocker in checks.pod_blockers(pod)
            if blocker.code not in (Code.LOCAL_STORAGE, Code.TOLERATES_DRAIN)
        ]
        local = None if is_waived(pod.annotations) else local_data_blocker(pod, rules)
        if local and rules.takes_waiver:
            local = naming_owner(view.cluster, pod, local)
        freeze = view.autoscalers.freeze(view.cluster.nodes[pod.node_name], UNDERUTILIZED)
        objection = view.run.objection(view.cluster, pod, checks.pdbs)
        found += filter(None, (local, freeze, objection))
        caps = checks.job_caps([pod])
        self._taken += caps
        return found + [cap.reason for cap in caps if self._taken[cap] > cap.allowed > 0]
