"""The manual names only what exists, and all of mpirun's options and the settings."""

import re

import pytest
from harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "spec/README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose_of(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def links_in(page):
    """Each link within the project, as a file and an anchor."""
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        yield (page.parent / name).resolve() if name else page, anchor


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def documented_options():
    quoted = re.findall(r"`(--?[A-Za-z][\w-]*)", prose_of(ROOT / "docs/mpirun.md"))
    return {option.lstrip("-") for option in quoted}


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in links_in(page):
        assert file.exists()
        assert not anchor or anchor in anchors_in(file), file


@each_page
def test_the_files_that_are_named_exist(page):
    """Capitals stand for a name of the reader's choice."""
    paths = re.findall(r"(?<![\w/-])(?:bench|cmd|docs|examples|spec|src|tests|tools)/[\w/.*-]*[\w*]", page.read_text())
    assert [path for path in paths if path.islower() and not list(ROOT.glob(path))] == []


def test_the_readme_lists_every_page():
    assert set(ROOT.glob("docs/*.md")) <= {file for file, _ in links_in(ROOT / "README.md")}


def test_the_settings_reference_is_current(dunlin):
    assert dunlin("info", "--settings").stdout == (ROOT / "docs/settings-reference.md").read_text(), "run make docs"


def test_mpirun_knows_every_option_that_its_page_names(mpirun):
    def is_unknown(option):
        return "there is no option" in mpirun(f"--{option}", check=False).stderr

    assert list(filter(is_unknown, ["made-up", *documented_options()])) == ["made-up"]


def test_the_page_of_mpirun_names_every_option():
    rows = re.findall(r'(?m)^    \{"([\w -]+)", \d, ', (ROOT / "cmd/mpirun/plan/options.c").read_text())
    options = {name for row in rows for name in row.split()}
    assert "hostfile" in options
    assert options - documented_options() == set()
