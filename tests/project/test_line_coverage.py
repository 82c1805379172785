"""The coverage report of `make test` counts what a forked `ebb` has run."""

import contextlib
import os

import pytest

from harness import line_coverage
from harness.commands import environment
from harness.warm_parent import WarmParent

DRAIN = line_coverage.SOURCE / "cli" / "commands" / "drain" / "command.py"


def line_with(words):
    lines = enumerate(DRAIN.read_text().splitlines(), 1)
    return next(number for number, line in lines if words in line)


def test_the_report_has_the_lines_that_a_forked_command_has_missed(tmp_path, capsys):
    env = environment(COVERAGE_FOLDER=tmp_path)
    with contextlib.closing(WarmParent(env)) as parent, open(os.devnull, "r+") as nothing:
        assert parent.fork(["drain"], env, None, [nothing.fileno()] * 3).wait(240) == 2
    line_coverage.report(tmp_path)
    assert "files of src/ebb" in capsys.readouterr().out
    missed = dict(line.split(":") for line in (tmp_path / "missed.txt").read_text().splitlines())
    numbers = list(map(int, missed["cli/commands/drain/command.py"].split()))
    assert line_with("name the nodes to drain") not in numbers
    assert line_with("acts on a live cluster") in numbers


def test_a_run_that_measured_nothing_is_no_report_of_0_percent(tmp_path):
    with pytest.raises(SystemExit, match="no process has saved"):
        line_coverage.report(tmp_path)
