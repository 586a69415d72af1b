"""What released/ lists is still there, since programs and scripts rely on it."""

import re
from pathlib import Path

import pytest
from harness import ROOT, run

from abi import symbols

RELEASED = Path(__file__).parent / "released"


def rows(name):
    return [line.split() for line in (RELEASED / name).read_text().splitlines()]


def words(name):
    return [word for row in rows(name) for word in row]


@pytest.fixture(scope="module")
def whole_tree(build):
    if re.search("FORTRAN:BOOL=OFF|FORTRAN_COMPILER-NOTFOUND", build.path("CMakeCache.txt").read_text()):
        pytest.skip("built without the Fortran bindings")
    return build.folder


def test_no_file_has_gone_and_no_soname_has_changed(whole_tree):
    for name, *soname in rows("files.txt"):
        assert (whole_tree / name).exists(), name
        if soname:
            assert re.findall(r"soname: \[(.*)\]", run("readelf", "-d", whole_tree / name).stdout) == soname


def test_no_symbol_has_gone(whole_tree):
    released = symbols.released()
    assert ("libmpi_mpifh.so.40", "pmpi_*_", "send") in released
    assert sorted(released - symbols.built(whole_tree)) == []


def test_no_macro_has_changed(build):
    defined = run("cc", "-dM", "-E", build.path("include/mpi-ext.h")).stdout.splitlines()
    assert [row for row in rows("macros.txt") if " ".join(["#define", *row]) not in defined] == []


def test_no_setting_has_lost_a_name_or_a_choice(dunlin):
    sections = dunlin("info", "--settings").stdout.split("\n## ")
    described = {section.split()[0]: re.split(r"[\s`]+", section) for section in sections}
    for setting, *others in rows("settings.txt"):
        assert {setting, *others} <= set(described.get(setting, ())), setting


def test_no_option_of_mpirun_has_gone(mpirun):
    def is_known(option):
        return "there is no option" not in mpirun(option, check=False).stderr

    assert not is_known("--never-released")
    assert [option for option in words("mpirun.txt") if not is_known(option)] == []


def test_every_option_and_setting_is_listed(dunlin):
    table = re.findall(r'(?m)^    \{"([\w -]+)", \d, ', (ROOT / "cmd/mpirun/plan/options.c").read_text())
    assert set(" ".join(table).split()) == {option.lstrip("-") for option in words("mpirun.txt")}
    settings = re.findall(r"(?m)^## (\w+)", dunlin("info", "--settings").stdout)
    assert set(settings) == {row[0] for row in rows("settings.txt")}


def test_no_option_of_the_wrappers_goes_to_the_compiler(build):
    for option in words("wrappers.txt"):
        assert option not in run(build.path("bin/mpicc"), option, env={"DUNLIN_CC": "echo"}).stdout.split()
