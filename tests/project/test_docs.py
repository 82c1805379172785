import re
from pathlib import Path

import pytest
import yaml

from ebb.model.settings import Settings, parse_settings
from harness.commands import run_ebb

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
EXAMPLES = [
    pytest.param(arguments.split(), shown, id=arguments.split()[0])
    for page in PAGES
    for arguments, shown in re.findall(
        r"```console\n\$ ebb (.* -f examples/.*)\n([^$]*?)\n```", page.read_text()
    )
]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_documented_defaults_are_the_defaults():
    block = (DOCS / "reference" / "config.md").read_text().split("```yaml")[1].partition("```")[0]
    assert parse_settings(yaml.safe_load(block), "config.md") == Settings()


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\(([^)#]*)", PAGES[0].read_text())
    assert set(PAGES[1:]) <= {ROOT / name for name in linked}


def test_every_path_on_the_contributors_page_exists():
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", (DOCS / "contributing.md").read_text())
    assert paths
    roots = (ROOT / "src" / "ebb", ROOT)
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []


def test_every_test_that_the_security_page_names_exists():
    named = set(re.findall(r"`(test_\w+)`", (DOCS / "reference" / "security.md").read_text()))
    source = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert named
    assert named <= set(re.findall(r"def (test_\w+)", source))


@pytest.mark.parametrize(("arguments", "shown"), EXAMPLES)
def test_an_example_shows_what_the_command_prints(arguments, shown):
    """In an example, `...` stands for text that is left out."""
    done = run_ebb(*arguments, cwd=ROOT)
    shown, _, error = shown.partition("\nerror: ")
    fails = error or re.search(r"^[1-9]\d* errors?, ", shown, re.MULTILINE)
    assert (done.returncode, error in done.stderr) == (1 if fails else 0, True), done.stderr
    printed = re.sub(r" +\n", "\n", done.stdout)
    for part in shown.split("..."):
        assert part.strip() in printed
