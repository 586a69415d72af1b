"""The Fortran forms of the other MPIs' extensions."""

import pytest
from abi.symbols import exports
from harness import ROOT

pytestmark = pytest.mark.parametrize("abi", ["openmpi", "mpich"])
LIBRARIES = {"openmpi": ("libmpi_mpifh.so.40", "libmpi_usempif08.so.40"), "mpich": ("libmpifort.so.12",)}


def test_they_work_or_fail_through_the_error_handler(compile_fortran, mpirun, abi):
    mpirun("-n", 3, compile_fortran("extensions.f90", abi=abi))


def test_all_that_the_other_mpis_export_are_exported(build, wrapper, abi):
    wrapper("mpicc")  # skips a build without Fortran
    paragraphs = (ROOT / "tests/abi/facts/fortran-extensions.txt").read_text().split("\n\n")
    (names,) = (text.split()[1:] for text in paragraphs if text.startswith(f"{abi}:"))
    ours = {symbol for name in LIBRARIES[abi] for symbol in exports(build.path(f"lib/dunlin/{name}"))}
    assert len(names) > 50
    assert sorted(set(names) - ours) == []
