"""The other MPIs' extensions: all are exported, those that are built work, and the manual lists the rest."""

import re
from fnmatch import fnmatchcase

import pytest
from abi.symbols import exports
from abi.test_facts import FACTS, library
from harness import ROOT


def test_every_extension_of_the_other_mpis_is_exported_with_its_twin(build, abi):
    paragraphs = (FACTS / "extensions.txt").read_text().split("\n\n")
    names = {name for text in paragraphs if text.startswith(f"{abi}:") for name in text.partition("\n")[2].split()}
    twins = {f"P{name}" for name in names if name.startswith("MPI")}
    assert len(names) >= 5
    assert sorted((names | twins) - set(exports(library(build, abi)))) == []


@pytest.mark.sanitized
def test_the_extensions_that_are_built_work(mpirun, program, abi):
    assert mpirun("-n", 3, program("abi/extensions.c", abi)).stdout.startswith("ok")


def test_the_manual_lists_every_extension_that_only_fails():
    sections = re.findall(r"lacks: .*\n((?:.+\n)+)", (ROOT / "spec/extensions.txt").read_text())
    names = re.findall(r"(?m)^\w+", "".join(sections))
    listed = re.findall(r"`(MPIX_[\w*]+)`", (ROOT / "docs/binaries.md").read_text().partition("These fail")[2])
    assert "MPIX_Isend_enqueue" in names
    assert [name for name in names if not any(fnmatchcase(name, pattern) for pattern in listed)] == []
