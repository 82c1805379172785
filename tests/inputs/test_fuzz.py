import pytest

from harness.fuzz import PARSERS, fuzz


@pytest.mark.parametrize("name", PARSERS)
def test_mangled_input_is_read_or_refused(name):
    assert fuzz(name, 3000).keys() == {"read", "refused"}
