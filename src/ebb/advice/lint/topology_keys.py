"""Well-known node labels, and their likely misspellings."""

from difflib import SequenceMatcher

from ebb.model.markers import HOSTNAME, LEGACY_ZONE, NODE_POOL, ZONE

_KNOWN = (
    ZONE,
    HOSTNAME,
    "topology.kubernetes.io/region",
    "node.kubernetes.io/instance-type",
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "karpenter.sh/capacity-type",
    NODE_POOL,
    LEGACY_ZONE,
    "failure-domain.beta.kubernetes.io/region",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/os",
)
_RESERVED = ("kubernetes.io", "k8s.io")


def meant_key(key: str) -> str | None:
    """Anyone may label nodes, so only a key that is close to a well-known one is a mistake."""
    if key in _KNOWN:
        return None
    close = [known for known in _KNOWN if _is_misspelling(key.lower(), known)]
    current = [known for known in close if "beta." not in known]
    return max(current or close, key=lambda known: likeness(key, known), default=None)


def likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()


def _is_misspelling(key: str, known: str) -> bool:
    # The prefixes are long and alike, so the names are compared by themselves.
    prefix, _, name = key.rpartition("/" if "/" in key else ".")
    known_prefix, _, known_name = known.partition("/")
    is_reserved = prefix.endswith(_RESERVED) and known_prefix.endswith(_RESERVED)
    return (is_reserved or likeness(prefix, known_prefix) >= 0.85) and (
        likeness(name, known_name) >= 0.75 or (len(name) > 3 and known_name.startswith(name))
    )
