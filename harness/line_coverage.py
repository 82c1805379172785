"""Which lines of ebb the tests run. It measures only while `COVERAGE_FOLDER` is set.

Each process saves its lines in that folder as it exits, and `report` adds them up. It uses
SlipCover's probes, since coverage.py's tracer on Python 3.11 is too slow for the live tests.

    python -m harness.line_coverage report
"""

import atexit
import contextlib
import json
import os
import runpy
import sys
import uuid
from collections import defaultdict
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "src" / "ebb"
# Adding the probes takes a second or more, so this is for a process that lives long.
MEASURED_EBB = [sys.executable, "-P", __file__, "ebb"]

# Removing the probes that have fired is slow, and pays only once a line is hot.
_HITS_BEFORE_REMOVAL = 5000
_FILES_SHOWN = 12
_SCOPE = """\
Measured: the tests' own processes, the shared sandbox, and each forked `ebb` that exits by itself
or on SIGTERM. Not measured: an `ebb` that is killed, or that has an interpreter of its own, such
as a worker of `ebb simulate --jobs` or a command with a PYTHON* variable."""


def start():
    """Call it before ebb is imported. A forked child saves its own lines."""
    if not (folder := os.environ.get("COVERAGE_FOLDER")):
        return
    import slipcover

    class Probes(slipcover.Slipcover):
        def deinstrument_seen(self):
            # It walks every module's globals, which another thread may add to. It is called again.
            with contextlib.suppress(RuntimeError):
                super().deinstrument_seen()

    probes = Probes(d_miss_threshold=_HITS_BEFORE_REMOVAL)
    slipcover.ImportManager(probes, slipcover.FileMatcher([SOURCE])).__enter__()
    atexit.register(_save, probes, Path(folder).resolve())


def _save(probes, folder):
    """`get_coverage` would parse every source file, in each of the suite's hundreds of exits."""
    lines = defaultdict(list)
    for seen in (probes.all_seen, probes.newly_seen):
        for name, numbers in list(seen.items()):
            lines[name] += numbers
    folder.mkdir(exist_ok=True)
    # A kill may come in the middle of the write.
    partial = folder / uuid.uuid4().hex
    partial.write_text(json.dumps(lines))
    partial.rename(partial.with_suffix(".json"))


def lines_run(folder):
    """By source file, over all the processes."""
    lines = defaultdict(set)
    for saved in folder.glob("*.json"):
        for name, numbers in json.loads(saved.read_text()).items():
            lines[Path(name).resolve()].update(numbers)
    return lines


def _lines_of(path):
    from slipcover import Slipcover

    code = compile(path.read_bytes(), path, "exec")
    return set(filter(None, Slipcover.lines_from_code(code)))


def report(folder):
    """Prints the total and the least covered files. A file in the folder has every missed line."""
    if not (run := lines_run(folder)):
        sys.exit(f"no process has saved its lines in {folder}")
    # runpy does not import `__main__`, so that gets no probes.
    paths = sorted(set(SOURCE.rglob("*.py")) - {SOURCE / "__main__.py"})
    lines = {path: found for path in paths if (found := _lines_of(path))}
    missed = {path: lines[path] - run[path] for path in lines}
    listing = folder / "missed.txt"
    with listing.open("w") as text:
        for path in filter(missed.get, lines):
            print(f"{path.relative_to(SOURCE)}:", *sorted(missed[path]), file=text)

    def row(name, total, not_run):
        print(f"{1 - not_run / total:7.1%} {total:7} {not_run:7}  {name}")

    print("COVERED   LINES  MISSED")
    worst_first = sorted(lines, key=lambda path: -len(missed[path]) / len(lines[path]))
    for path in worst_first[:_FILES_SHOWN]:
        row(path.relative_to(SOURCE), len(lines[path]), len(missed[path]))
    totals = sum(map(len, lines.values())), sum(map(len, missed.values()))
    row(f"all {len(lines)} files of src/ebb", *totals)
    print(f"{_SCOPE}\nEvery missed line is in {os.path.relpath(listing)}.")


if __name__ == "__main__":
    if sys.argv.pop(1) == "report":
        report(Path(os.environ["COVERAGE_FOLDER"]))
    else:
        start()
        runpy.run_module("ebb", run_name="__main__", alter_sys=True)
