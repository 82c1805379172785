"""The annotation that asks for an uneven spread."""

from typing import Annotated

import msgspec

from ebb.model.markers import SPREAD_WEIGHTS
from ebb.model.reasons import Code, Reason
from ebb.steering.framework import ScaleDown

Weights = dict[str, dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e6)]]]

_EXAMPLE = '{"karpenter.sh/capacity-type": {"spot": 3, "on-demand": 1}}'


def stated_weights(scale_down: ScaleDown) -> tuple[Weights, Reason | None]:
    """The weights by node label and value, or none and a warning."""
    text = scale_down.workload.annotations.get(SPREAD_WEIGHTS)
    try:
        weights = msgspec.json.decode(text or "{}", type=Weights)
        if all(sum(shares.values()) > 0 for shares in weights.values()):
            return weights, None
        problem = "each label needs a weight above 0"
    except msgspec.ValidationError as error:
        problem = str(error)
    except msgspec.DecodeError:
        problem = "it is not JSON"
    message = f"{SPREAD_WEIGHTS} is ignored: {problem}. It should look like {_EXAMPLE}"
    return {}, Reason(Code.BAD_SPREAD_WEIGHTS, message)
