"""A fault in a document is named with its path and its cause."""

import pytest

from ebb.errors import InputError
from ebb.model.settings import parse_settings


def plugin(**settings):
    return {"profiles": {"a.b": {"plugins": {"Load": settings}}}}


FAULTS = {
    "a misspelt section": ({"loop": {}}, "unknown key 'loop'. Did you mean loops?"),
    "below names that the user chose": (
        plugin(teir=2),
        "unknown key 'teir' in profiles.a.b.plugins.Load. Did you mean tier?",
    ),
    "a misspelt choice": (
        {"nodes": {"ranking": "smalest"}},
        "unknown strategy 'smalest' in nodes.ranking. Did you mean smallest?",
    ),
    "a misspelt optional choice": (
        {"nodes": {"manager": {"name": "karpentr"}}},
        "'karpentr' in nodes.manager.name. Did you mean karpenter?",
    ),
    "a unit": (
        {"loops": {"backOffSeconds": "5m"}},
        "expected a plain number in loops.backOffSeconds: 300 for five minutes, or 0.5 for 50%",
    ),
    "a unit on an optional number": ({"nodes": {"headroom": "5%"}}, "or 0.5 for 50%"),
    "out of range": (plugin(weight=0), "expected `int` >= 1 in profiles.a.b.plugins.Load.weight"),
    "out of range, in quotes": ({"loops": {"threshold": "1.5"}}, "<= 1.0 in loops.threshold"),
    "a list for a section": ({"loops": [1]}, "expected `object`, got `array` in loops"),
}


@pytest.mark.parametrize(("document", "ending"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named_with_its_path(document, ending):
    with pytest.raises(InputError, match=r"^ebb\.yaml: ") as caught:
        parse_settings(document, "ebb.yaml")
    assert str(caught.value).endswith(ending)
