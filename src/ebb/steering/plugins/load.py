"""Only a pod knows whether it is in the middle of a job, so ebb asks, and takes the idle ones."""

from collections import Counter
from collections.abc import Iterable, Mapping

from ebb.model.load_source import LoadSource, parse_load_source
from ebb.model.markers import LOAD
from ebb.model.objects import Pod, Workload
from ebb.model.reasons import Code, Reason, counted, listed
from ebb.steering.framework import Gathering, Plugin, ScaleDown, Scorer

# A pod with no answer stands between the idle and the busy. The steps between busy levels are
# small, so that the number of busy victims counts before their loads.
_IDLE, _UNKNOWN, _BUSY = 0, 500, 1000


class LoadLevels(Scorer[int]):
    """Groups the pods whose loads are close. The lowest level goes first."""

    def __init__(
        self, loads: Mapping[str, float], idle: float, tolerance: float, unit: str
    ) -> None:
        self._unit = unit
        self._levels: dict[str, int] = {}
        self._ranges: dict[int, tuple[float, float]] = {}
        level, least = _IDLE, 0.0
        for key, load in sorted(loads.items(), key=lambda item: item[1]):
            if load > idle and (level == _IDLE or load > least + tolerance * max(least, 1)):
                level, least = max(level + 1, _BUSY), load
            self._levels[key] = level
            self._ranges[level] = least, load
        self._left = Counter(self._levels.values())

    def group(self, pod: Pod) -> int:
        return self._levels.get(pod.key, _UNKNOWN)

    def score(self, group: int) -> int:
        return -group

    def shift(self, group: int, by: int) -> Iterable[int]:
        self._left[group] += by
        return ()

    def reason(self, group: int) -> Reason:
        busier = sum(pods for level, pods in self._left.items() if level > max(group, _UNKNOWN))
        others = "1 other has" if busier == 1 else f"{busier} others have"
        if group == _UNKNOWN:
            return Reason(Code.LOAD_UNKNOWN, f"its load is unknown, while {others} {self._unit}")
        if group == _IDLE:
            rest = f"{others} {self._unit}" if busier else "the load of others is unknown"
            return Reason(Code.IDLE, f"idle, while {rest}")
        load = " to ".join(dict.fromkeys(f"{end:g}" for end in self._ranges[group]))
        return Reason(Code.LESS_BUSY, f"its load is {load}, while {others} more {self._unit}")

    def warnings(self, victims: Iterable[Pod]) -> list[Reason]:
        """Names the victims that are in the middle of a job."""
        busy = [pod for pod in victims if self.group(pod) >= _BUSY]
        if not busy:
            return []
        goes = "goes" if len(busy) == 1 else "go"
        names = listed([pod.name for pod in busy], 3)
        message = f"{counted(len(busy), 'pod')} with {self._unit} {goes}: {names}"
        return [Reason(Code.BUSY_POD, message, tuple(str(pod.ref) for pod in busy))]


class Load(Plugin):
    """Takes idle pods before busy ones, by the load that `kube-ebb.io/load` points to."""

    tier = 2.2

    def __init__(self, idle: float = 0, tolerance: float = 0.2) -> None:
        self._idle, self._tolerance = float(idle), float(tolerance)
        if not (self._idle >= 0 and self._tolerance >= 0):
            raise ValueError("idle and tolerance must be 0 or more")

    async def gather(self, gathering: Gathering) -> None:
        if isinstance(source := _source(gathering.workload), LoadSource):
            await gathering.ask_pods(source.port, source.path, metric=source.metric)

    def scorers(self, scale_down: ScaleDown) -> Iterable[LoadLevels]:
        source = _source(scale_down.workload)
        if isinstance(source, Reason):
            scale_down.warnings.append(source)
        elif source and (facts := scale_down.facts):
            loads = {pod.key: facts[pod.key] for pod in scale_down.candidates if pod.key in facts}
            unit = (source.metric or "work").replace("_", " ")
            return [LoadLevels(loads, self._idle, self._tolerance, unit)]
        return []


def _source(workload: Workload) -> LoadSource | Reason | None:
    text = workload.annotations.get(LOAD)
    return None if text is None else parse_load_source(text)
