"""What pods hold between them."""

from collections.abc import Collection

from ebb.model.objects import Pod


def size_of(pods: Collection[Pod]) -> tuple[int, int, int]:
    """Cpu, memory and pods."""
    cpu = memory = 0
    for pod in pods:
        cpu += pod.requests.get("cpu", 0)
        memory += pod.requests.get("memory", 0)
    return cpu, memory, len(pods)
