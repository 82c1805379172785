"""Control characters in names and labels reach the terminal as text."""

import io
import json
import logging
import sys

import pytest
from rich.text import Text

from ebb.cli.main import main
from ebb.cli.output import progress
from ebb.cli.output.columns import columns
from ebb.cli.output.console import emit, say, table
from ebb.controller.telemetry.logs import log_to_stderr
from harness import builders as b

CONTROLS = "\x1b]0;x\x07\x9b2J\r\n\t\u202e"
SPELLED = r"\x1b]0;x\x07\x9b2J\r\n\t\u202e"


def is_plain(text):
    """No line may start inside a name, as it would after a newline that was not spelled out."""
    is_split = any(line.lstrip().startswith(r"\t") for line in text.split("\n"))
    return text.replace("\n", "").isprintable() and not is_split


@pytest.fixture
def ebb(tmp_path, monkeypatch, capsys):
    web = b.workload("web", ["a1", "a2", "b1", "c1"], spreads=[b.spread("web")])
    text = json.dumps(b.as_list(b.nodes("a1 a2 b1"), web, b.pod("debug", "a2")))
    for name in ("a1", "a2", "b1", "c1", "a", "b", "web", "debug"):
        text = text.replace(f'"{name}"', json.dumps(name + CONTROLS))
    (tmp_path / "cluster.json").write_text(text)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ebb", *arguments, "-f", str(tmp_path / "cluster.json")])
        with pytest.raises(SystemExit):
            main()
        return capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "arguments",
    [
        ["plan"],
        ["plan", "-owide"],
        ["fit", f"deploy/web{CONTROLS}"],
        ["explain", f"deploy/web{CONTROLS}", "--replicas", "1"],
        ["check"],
        ["check", "-owide"],
        ["check", "--without", b.ZONE],
        ["drain", f"a2{CONTROLS}", "--dry-run"],
    ],
    ids=lambda arguments: " ".join(arguments).partition(CONTROLS)[0],
)
def test_results(ebb, arguments):
    out, err = ebb(*arguments)
    assert SPELLED in out
    assert is_plain(out + err)


def test_warnings_and_errors(ebb):
    assert f"lacks: c1{SPELLED}" in ebb("plan").err
    error = ebb("plan", "-f", f"absent{CONTROLS}").err
    assert error.startswith(f"error: cannot read absent{SPELLED}")


def test_json_keeps_the_value(ebb):
    out = ebb("plan", "-o", "json").out
    assert is_plain(out)
    assert json.dumps(f"a1{CONTROLS}") in json.dumps(json.loads(out))


def test_columns_stay_aligned(capsys):
    drawn = table("NAME", "WHY")
    drawn.add_row("a\nb\x1b", "x")
    drawn.add_row(Text("\x1b", "red"), "x")
    plain = columns(["NAME", "WHY"], [["a\nb\x1b", "x"], ["\x1b", "x"]])
    emit("table", {}, [], lambda: [drawn, plain, Text("\x1b")])
    lines = ["NAME      WHY", r"a\nb\x1b  x", r"\x1b      x"]
    assert capsys.readouterr().out.splitlines() == [*lines, *lines, r"\x1b"]


def test_what_an_action_says(capsys):
    say(f"Tainted {CONTROLS}")
    assert capsys.readouterr().err == f"Tainted {SPELLED}\n"


def test_the_progress_bar(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress.threading.Timer, "run", lambda timer: timer.function())
    with progress.progress_bar() as report:
        report(f"Reading {CONTROLS}", 1, 2)
        for thread in progress.threading.enumerate():
            if isinstance(thread, progress.threading.Timer):
                thread.join()
    assert SPELLED in terminal.getvalue()


def test_the_controllers_log(monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [])
    log_to_stderr(as_json=False, level="notset")
    logging.getLogger("ebb").warning("no node %s", CONTROLS)
    assert capsys.readouterr().err.endswith(f"no node {SPELLED}\n")
