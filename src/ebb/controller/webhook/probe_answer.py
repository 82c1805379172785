"""What the webhook tells `ebb status` about itself, in a warning on a dry run."""

from typing import NamedTuple

FIELD_MANAGER = "ebb-status"


class ProbeAnswer(NamedTuple):
    """What the replica that was called says of itself."""

    replica: str
    has_cache: bool
    flags: tuple[str, ...]

    @property
    def text(self) -> str:
        return (
            f"kube-ebb replica={self.replica} cache={self.has_cache} flags={','.join(self.flags)}"
        )
