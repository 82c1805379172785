from ebb.plugin import Plugin, Pod, Reason, ScaleDown, Scorer


class DayCreated(Scorer[int]):
    def group(self, pod: Pod) -> int:
        return int(pod.created or 0) // 86_400

    def score(self, group: int) -> int:
        return -group

    def reason(self, group: int) -> Reason:
        return Reason("oldest-first", "it is among the oldest, and this workload leaks memory")


class OldestFirst(Plugin):
    tier = 3.5  # after every rule and preference, before the nodes

    def scorers(self, scale_down: ScaleDown) -> list[DayCreated]:
        return [DayCreated()]
