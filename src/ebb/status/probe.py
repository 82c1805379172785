"""Asks the API server to call the webhook, with the dry run of a scale-down.

The webhook fails open, so the request succeeds either way. Only ebb's warning shows that it was
reached, and ebb adds that only for this field manager.
"""

import re
from collections.abc import Iterable

from ebb.controller.webhook.probe_answer import FIELD_MANAGER, ProbeAnswer
from ebb.errors import EbbError
from ebb.inputs.decoding.resources import REPLICA_SET
from ebb.kube.client import ApiError, Client
from ebb.model.objects import Workload

_ANSWER = re.compile(r"kube-ebb replica=(\S+) cache=(True|False) flags=([a-z,-]*)")
# Behind a Service, the second call may reach another replica.
_SILENCES = 2


class CannotProbe(EbbError):
    """No call was made, so nothing is known."""


async def probe(client: Client, replica_sets: Iterable[Workload]) -> ProbeAnswer | None:
    """None if the API server did not reach ebb."""
    silences, why = 0, "no ReplicaSet has a pod, so there is no scale-down to try"
    for replica_set in replica_sets:
        try:
            while (warnings := await _try_scale_down(client, replica_set)) is not None:
                if found := _ANSWER.search(" ".join(warnings)):
                    flags = tuple(filter(None, found[3].split(",")))
                    return ProbeAnswer(found[1], found[2] == "True", flags)
                silences += 1
                if silences == _SILENCES:
                    return None
        except ApiError as error:
            why = f"a dry run needs get and update on replicasets/scale: {error}"
    if silences:
        return None
    raise CannotProbe(why)


async def _try_scale_down(client: Client, replica_set: Workload) -> list[str] | None:
    path = REPLICA_SET.path(*replica_set.ref[1:], "scale")
    # With its resourceVersion, so that it is sure to be a decrease.
    scale = await client.get(path)
    if not scale["spec"].get("replicas"):
        return None
    scale["spec"]["replicas"] -= 1
    return await client.warnings_of_dry_run(path, scale, FIELD_MANAGER)
