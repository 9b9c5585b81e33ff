"""The manual's examples run, as do those of every release, and its links lead somewhere."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
