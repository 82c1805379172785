"""The annotation that says where a workload's pods report their load."""

from typing import Annotated

import msgspec
from msgspec import Meta

from ebb.model.markers import LOAD
from ebb.model.pod_endpoints import is_plain_path
from ebb.model.reasons import Code, Reason
from ebb.model.schema import find_fault

_EXAMPLE = '{"port": 9090, "path": "/metrics", "metric": "jobs_in_progress"}'
_PORT_NAME = r"^(?=.*[a-z])[a-z0-9-]{1,15}\Z"
_METRIC_NAME = r"^[a-zA-Z_:][a-zA-Z0-9_:]{0,199}\Z"


class LoadSource(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The value of `kube-ebb.io/load`."""

    port: Annotated[int, Meta(ge=1, le=65535)] | Annotated[str, Meta(pattern=_PORT_NAME)]
    path: str = "/metrics"
    metric: Annotated[str, Meta(pattern=_METRIC_NAME)] | None = None
    """Without it, the reply is a bare number."""


_EXPECTED = {
    "port": "port must be a number from 1 to 65535, with no quotes, or a container port's name",
    "path": 'path must start with "/", and have no ".." or special characters',
    "metric": "metric must be a Prometheus metric's name, with no labels",
}


def parse_load_source(text: str) -> LoadSource | Reason:
    """The source, or a warning that says what is wrong with it."""
    stated = None
    try:
        stated = msgspec.json.decode(text)
        source = msgspec.convert(stated, LoadSource)
        if is_plain_path(source.path):
            return source
        problem = _EXPECTED["path"]
    except msgspec.ValidationError as error:
        fault = find_fault(error, stated, LoadSource)
        problem = _EXPECTED.get(fault.path, fault.problem[:100])
    except (msgspec.DecodeError, RecursionError):
        problem = "it is not JSON"
    return Reason(Code.BAD_LOAD, f"{LOAD} is ignored: {problem}. It should look like {_EXAMPLE}")
