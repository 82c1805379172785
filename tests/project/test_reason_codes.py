"""Users' scripts read the codes, so each one needs a test that makes ebb give it."""

import ast
import re
from pathlib import Path

import pytest

from ebb.advice.lint.codes import LintCode
from ebb.advice.node_loss import LossCode
from ebb.model.reasons import Code

ROOT = Path(__file__).parents[2]
KINDS = {kind.__name__: kind for kind in (Code, LintCode, LossCode)}
CODES = {code.value for kind in KINDS.values() for code in kind}
# Tables put a verdict or a severity before a code.
QUALIFIERS = {"fits", "no", "unknown", "error", "warning", "info"}


def codes_named_in(source):
    """As a member, or in a string that holds nothing else. A code's word in prose is no naming."""
    named = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(ast.Name(kind), member) if kind in KINDS and member.isupper():
                named.add(KINDS[kind][member].value)
            case ast.Constant(str(text)):
                words = set(re.findall(r"[^\s,]+", text)) - QUALIFIERS
                if words <= CODES:
                    named |= words
    return named


@pytest.mark.parametrize(
    ("source", "named"),
    [
        pytest.param("Code.FLOOR", {"floor"}, id="a member"),
        pytest.param('"no taint, host-port"', {"taint", "host-port"}, id="a verdict and codes"),
        pytest.param('"db-0 is stateful"', set(), id="prose"),
        pytest.param('"no-room-left"', set(), id="a longer word"),
        pytest.param("floor = 1  # no-room", set(), id="a variable and a comment"),
    ],
)
def test_what_counts_as_naming_a_code(source, named):
    assert codes_named_in(source) == named


def test_every_code_is_named_by_a_test():
    paths = {*(ROOT / "tests").rglob("test_*.py"), *(ROOT / "harness" / "cases").glob("*.py")}
    sources = (path.read_text() for path in paths - {Path(__file__)})
    assert sorted(CODES.difference(*map(codes_named_in, sources))) == []
