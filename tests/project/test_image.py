"""The image holds all that `ebb run` and `ebb cleanup` import, and no more."""

import re
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp
import pytest

from ebb.cli import main

DOCKERFILE = (Path(__file__).parents[2] / "Dockerfile").read_text()


def listed(argument):
    return set(re.search(rf'^ARG {argument}="(.*)"', DOCKERFILE, re.MULTILINE)[1].split())


def within(modules, packages):
    prefixes = tuple(f"{package}." for package in packages)
    return {module for module in modules if f"{module}.".startswith(prefixes)}


@pytest.fixture(scope="module")
def imports():
    """For each command: what starting ebb imports, and all that the command could go on to."""
    script = "import sys, ebb.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    graph = grimp.build_graph("ebb", include_external_packages=True, cache_dir=None)
    commands = {name: f"ebb.cli.commands.{name}" for name in ("run", "cleanup")}
    return {
        name: within(loaded, ["ebb"]) | graph.find_upstream_modules(module)
        for name, module in commands.items()
    }


def test_run_imports_nothing_of_the_report_the_simulator_or_the_sandbox(imports):
    assert "ebb.controller.runtime.manager" in imports["run"]
    assert (
        within(imports["run"], ["ebb.cli.output", "ebb.cli.html", "ebb.simulation", "ebb.sandbox"])
        == set()
    )


def test_the_image_installs_just_the_libraries_that_its_commands_import(imports):
    modules = imports["run"] | imports["cleanup"]
    packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"ebb"}
    providers = packages_distributions()
    needed = {providers[package][0].lower().replace("_", "-") for package in packages}
    assert needed == listed("LIBRARIES")


def test_the_image_leaves_out_nothing_that_its_commands_import(imports):
    source = Path(main.__file__).parents[2]
    assert all((source / folder).is_dir() for folder in listed("LEFT_OUT"))
    packages = [folder.replace("/", ".") for folder in listed("LEFT_OUT")]
    assert within(imports["run"] | imports["cleanup"], packages) == set()


def test_a_command_that_the_image_lacks_says_so(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ebb.inputs.files.history.load", None)
    monkeypatch.setattr(sys, "argv", ["ebb", "simulate", "--scenario", "daily"])
    with pytest.raises(SystemExit, match="2"):
        main.main()
    assert "ebb.inputs.files.history.load is not installed" in capsys.readouterr().err
