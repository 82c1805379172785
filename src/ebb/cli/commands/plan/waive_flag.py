"""`--waive`, which only `ebb plan` takes."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from ebb.advice.blockers.waiving import Waiver
    from ebb.model.cluster import Cluster

Waive = Annotated[
    list[str] | None,
    Option(
        metavar="CAUSE|WORKLOAD",
        help="Plan as if this were cured: a cause such as opted-out, or a workload such as "
        "deploy/shop/cart. Repeatable.",
    ),
]


def waivers(words: list[str], cluster: "Cluster", namespace: str | None) -> list["Waiver"]:
    """A workload is written [KIND/][NAMESPACE/]NAME, and that must match only one."""
    from ebb.advice.blockers.fixes import FIXABLE
    from ebb.advice.blockers.waiving import Waiver, cause_waiver
    from ebb.errors import InputError
    from ebb.inputs.decoding.resources import resource_named
    from ebb.model.ownership import workload_of
    from ebb.model.reasons import listed
    from ebb.model.refs import Ref
    from ebb.model.schema import did_you_mean

    known = {workload_of(cluster, pod) for pod in cluster.pods.values()}
    known |= {ref for ref in cluster.workloads if ref.kind != "ReplicaSet"}
    known |= {*cluster.refs("Node"), *cluster.refs("NodePool")}

    def named(word: str) -> list[Ref]:
        first, _, rest = word.partition("/")
        resource = resource_named(first)
        kind = (resource.kind if resource else first).lower()
        return sorted(
            ref
            for ref in known
            if word == f"{ref.namespace}/{ref.name}"
            or (ref.kind.lower() == kind and rest == f"{ref.namespace}/{ref.name}")
            or (
                (word == ref.name or (ref.kind.lower() == kind and rest == ref.name))
                and (namespace is None or ref.namespace in ("", namespace))
            )
        )

    def waiver(word: str) -> Waiver:
        refs = [] if word in FIXABLE else named(word)
        if len(refs) > 1:
            raise InputError(f"--waive: {word} could be {listed([*map(str, refs)])}. Name one")
        if not refs and "/" in word:
            names = sorted(map(str, known))
            hint = did_you_mean(word, names)
            hint = hint if hint.startswith("Did") else "`ebb plan -o wide` lists the blockers."
            raise InputError(f"--waive: there is no workload {word!r}. {hint}")
        return Waiver(word, frozenset(refs)) if refs else cause_waiver(word)

    return [waiver(word) for each in words for word in each.split(",")]
