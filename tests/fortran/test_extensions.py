"""The Fortran forms of the other MPIs' extensions."""

import pytest
from abi.symbols import exports
from harness import ROOT

LIBRARIES = {"openmpi": ("libmpi_mpifh.so.40", "libmpi_usempif08.so.40"), "mpich": ("libmpifort.so.12",)}


def test_the_calls_of_fault_tolerance_compile_as_with_the_other_mpis(compile_fortran, mpirun, abi, interface):
    flags = [interface, *["-DPLAIN"] * (abi == "mpich")]
    mpirun("--with-ft", "ulfm", "-n", 3, compile_fortran("extensions.F90", *flags, abi=abi))


@pytest.mark.parametrize("abi", LIBRARIES)
def test_all_that_the_other_mpis_export_are_exported(build, wrapper, abi):
    wrapper("mpicc")  # skips a build without Fortran
    paragraphs = (ROOT / "tests/abi/facts/fortran-extensions.txt").read_text().split("\n\n")
    (names,) = (text.split()[1:] for text in paragraphs if text.startswith(f"{abi}:"))
    ours = {symbol for name in LIBRARIES[abi] for symbol in exports(build.path(f"lib/dunlin/{name}"))}
    assert len(names) > 50
    assert sorted(set(names) - ours) == []
