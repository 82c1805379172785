"""Made-up types of node, and orders for them."""

from ebb.autoscalers.node_types import NodeType
from ebb.model.markers import INSTANCE_TYPE, ORDER, PLACEHOLDER_NAMESPACES
from ebb.model.orders import Order
from harness import builders as b


def kind(name, price, cpus, pods=110, **fields):
    room = {"cpu": cpus * 1000, "memory": 16 << 30, "pods": pods}
    return NodeType(name, price, room, **fields)


TYPES = kind("small", 1, 2, pods=8), kind("large", 3, 8), kind("huge", 12, 32)
BY_NAME = {each.name: each for each in TYPES}


def sized(name, size, pool=None, **fields):
    room = BY_NAME[size].allocatable
    fields |= {"cpu": f"{room['cpu']}m", "room": {"pods": str(room["pods"])}}
    fields["labels"] = {INSTANCE_TYPE: size, **fields.get("labels", {})}
    return b.karpenter_node(name, pool, **fields) if pool else b.node(name, **fields)


def order_job(name, since, purpose="replace", node_type="small", seconds=900):
    """In zone a of the NodePool general. It has no pod."""
    order = Order(purpose, "general", "a", node_type, since, since + seconds)
    namespace, notes = PLACEHOLDER_NAMESPACES[0], {ORDER: order.encoded()}
    spec = {"template": {"spec": b.pod_spec()}}
    return b.thing("batch/v1", "Job", name, namespace, annotations=notes, spec=spec)
