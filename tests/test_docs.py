"""The manual's examples run, as do those of every release, and its links lead somewhere."""

import re
import subprocess
import sys
import tomllib
from dataclasses import fields
from functools import cache
from pathlib import Path

import pytest

import opengrade

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ALL_PAGES = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
SOURCE = ROOT / "opengrade"
# Each file holds the examples of one page as it was released. Never edit one.
RELEASED = sorted((ROOT / "tests" / "formats").glob("docs-*/*.py.txt"))
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
SHOWN_OUTPUT = re.compile(r"^```text\n(.*?)^```", re.MULTILINE | re.DOTALL)


def shape(text):
    return re.sub(r"\d+", "0", text)


def examples_of(page):
    return "\n".join(EXAMPLE.findall(page.read_text("utf-8")))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a program in a folder of its own. Most are the same in every release, and run once."""

    @cache
    def run_once(code):
        folder = tmp_path_factory.mktemp("example")
        (folder / "page.py").write_text(code, "utf-8")
        command = [sys.executable, "page.py"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    return run_once


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.name)
def test_the_examples_run(page, run):
    done = run(examples_of(page))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", RELEASED, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_the_examples_of_every_release_run_unchanged(page, run):
    done = run(page.read_text("utf-8"))
    assert done.returncode == 0, done.stderr


def test_the_readme_shows_what_its_example_prints(run):
    done = run(examples_of(PAGES[0]))
    shown = SHOWN_OUTPUT.search(PAGES[0].read_text("utf-8"))[1]
    # The figures depend on the help text of this Python.
    assert shape(shown) in shape(done.stdout), done.stdout + done.stderr


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors_of(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links_of(page):
    """Each link within the repository, as its file and its anchor."""
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in links]


def names_in(page):
    """What the page has in backticks."""
    return set(re.findall(r"`([^`\n]+)`", prose_of(ROOT / "docs" / page)))


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in links_of(page):
        assert file.exists()
        assert not anchor or anchor in anchors_of(file), file.name


def test_the_readme_leads_to_every_page():
    linked = {file for file, _ in links_of(PAGES[0])}
    assert {page.resolve() for page in ALL_PAGES[1:]} - linked == set()


def test_nothing_says_to_install_by_name():
    """Opengrade is not on PyPI."""
    files = [
        *ALL_PAGES,
        *SOURCE.rglob("*.py"),
        *SOURCE.rglob("*.html"),
        *ROOT.glob("examples/*.py"),
    ]
    by_name = re.compile(r"""(pip install|uv add) (-\S+ )*["']?opengrade""")
    assert [file.name for file in files if by_name.search(file.read_text("utf-8"))] == []


def test_the_reference_has_every_public_name_setting_variable_and_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    settings = {field.name for field in fields(opengrade.Settings)}
    source = "".join(file.read_text("utf-8") for file in SOURCE.rglob("*.py"))
    variables = set(re.findall(r"OPENGRADE_[A-Z_]+", source))
    variables -= {f"OPENGRADE_{name.upper()}" for name in settings}
    wanted = {*opengrade.__all__, *settings, *variables, *project["optional-dependencies"]}
    assert wanted - names_in("reference.md") == set()


def test_the_architecture_has_every_package_and_names_no_file_that_is_gone():
    named = names_in("architecture.md")
    packages = {file.parent.relative_to(SOURCE) for file in SOURCE.glob("*/**/__init__.py")}
    places = {folder for name in named for folder in (Path(name), *Path(name).parents)}
    assert packages - places == set()
    files = [*SOURCE.rglob("*.py"), *(ROOT / "tests").rglob("*.py")]
    named_files = [name for name in named if name.endswith(".py")]
    assert [name for name in named_files if not any(file.match(name) for file in files)] == []
