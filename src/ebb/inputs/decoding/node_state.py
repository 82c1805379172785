"""Karpenter's NodeClaims, and the ConfigMap in which ebb publishes the ebbing set."""

import msgspec
from msgspec import field

from ebb.inputs.decoding import meta
from ebb.inputs.decoding.resources import Resource
from ebb.inputs.decoding.wire import Condition, Object, Wire
from ebb.model import node_state
from ebb.model.schema import json_or_none
from ebb.model.times import format_time, parse_duration, parse_time

EBBING_KEY = "ebbing"
_DEFAULT_LIFE = "720h"


class _ClaimSpec(Wire):
    expire_after: str = _DEFAULT_LIFE


class _ClaimStatus(Wire):
    node_name: str = ""
    conditions: tuple[Condition, ...] = ()


class NodeClaim(Object, kw_only=True):
    """A Karpenter NodeClaim."""

    spec: _ClaimSpec = field(default_factory=_ClaimSpec)
    status: _ClaimStatus = field(default_factory=_ClaimStatus)


def to_node_claim(resource: Resource, claim: NodeClaim) -> node_state.NodeClaim:
    true_conditions = {
        condition.type for condition in claim.status.conditions if condition.status == "True"
    }
    created = meta.seconds(claim.metadata.creation_timestamp)
    life = parse_duration(claim.spec.expire_after)
    return node_state.NodeClaim(
        ref=meta.ref(resource, claim.metadata),
        node_name=claim.status.node_name,
        drifted="Drifted" in true_conditions,
        disrupting="DisruptionReason" in true_conditions
        or claim.metadata.deletion_timestamp is not None,
        created=created,
        expires=None if created is None or life is None else created + life,
        is_disrupted_by_choice="DisruptionReason" in true_conditions,
    )


class _StateData(Wire):
    ebbing: str = ""


class State(Object, kw_only=True):
    """ebb's own ConfigMap."""

    data: _StateData = field(default_factory=_StateData)


class _Ebbing(msgspec.Struct, rename="camel"):
    version: int = 1
    nodes: dict[str, str] = {}
    given_back: str = ""
    anchors: list[str] = []
    anchored: str = ""


def to_ebbing_set(_: Resource, state: State) -> node_state.EbbingSet:
    """A set that cannot be read is an empty one: the leader works it out again."""
    stated = json_or_none(state.data.ebbing, _Ebbing) or _Ebbing()
    nodes = {name: parse_time(since) or 0 for name, since in stated.nodes.items()}
    return node_state.EbbingSet(
        nodes,
        parse_time(stated.given_back) or 0,
        node_state.numbered(stated.anchors),
        parse_time(stated.anchored) or 0,
    )


def ebbing_text(ebbing: node_state.EbbingSet) -> str:
    nodes = {name: format_time(since) for name, since in ebbing.nodes.items()}
    given_back = format_time(ebbing.given_back) if ebbing.given_back else ""
    stated = _Ebbing(
        nodes=nodes,
        given_back=given_back,
        anchors=sorted(ebbing.anchors, key=ebbing.anchors.__getitem__, reverse=True),
        anchored=format_time(ebbing.anchored) if ebbing.anchored else "",
    )
    return msgspec.json.encode(stated).decode()
