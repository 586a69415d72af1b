"""Compares the headers and libraries with the tables in facts/."""

import csv
import re
from pathlib import Path

import pytest
from abi.symbols import exports
from harness import run

FACTS = Path(__file__).parent / "facts"
LIBRARIES = {"standard": "libmpi_abi.so.1", "openmpi": "dunlin/libmpi.so.40", "mpich": "dunlin/libmpi.so.12"}
TARGETS = {"standard": "mpi_abi", "openmpi": "mpi_openmpi", "mpich": "mpi_mpich"}
RELEASES = {"openmpi": ("ompi41", "ompi50"), "mpich": ("mpich40", "mpich50")}
FUNCTIONS = (FACTS / "standard-functions.txt").read_text().split()
REMOVED = ["Address", "Errhandler_create", "Errhandler_get", "Errhandler_set"] + [
    f"Type_{name}" for name in ("extent", "hindexed", "hvector", "lb", "struct", "ub")
]

# The other MPIs' own extensions and internals.
NOT_OURS = re.compile(r"MPIX_(?!C_FLOAT16|BFLOAT16)|.*_FMT_|MPI_T_.*(?<!ERR)_INVALID$|MPI_ATTR_PREDEF|MPI_INFO_KEY_")


def table(name, *columns):
    """Each name's value in the last of the columns that has one."""
    with (FACTS / name).open() as file:
        rows = list(csv.reader(file, delimiter="\t"))
    places = [rows[0].index(column) for column in columns]
    return {row[0]: row[i] for i in places for row in rows[1:] if row[i] not in ("-", "None")}


def library(build, abi):
    build.make(TARGETS[abi])
    return build.folder / "lib" / LIBRARIES[abi]


def headers(build, abi):
    build.make("generated_headers")
    return build.folder / ("include" if abi == "standard" else f"lib/dunlin/{abi}/include")


def failing(build, abi, folder, conditions):
    """Those of the C conditions that are false."""
    checks = "".join(f'if (!({condition})) puts("{condition}");\n' for condition in conditions)
    source = f"#include <mpi.h>\n#include <stdio.h>\nint main(void) {{\n{checks}return 0;\n}}"
    path = library(build, abi)
    link = ("-x", "none", path, f"-Wl,-rpath,{path.parent}")
    run("cc", "-w", "-I", headers(build, abi), "-o", folder / "facts", "-xc", "-", *link, input=source)
    return run(folder / "facts").stdout.splitlines()


def test_c_constants_have_their_values(build, abi, tmp_path):
    if abi == "standard":
        facts = table("standard-constants.tsv", "value")
        in_fortran = ("MPI_STATUS_SIZE", "MPI_SOURCE", "MPI_TAG", "MPI_ERROR")
        facts = {name: value for name, value in facts.items() if name not in in_fortran and "_KIND" not in name}
        facts |= {"sizeof_MPI_Status": "32", "sizeof_MPI_Comm": "8", "sizeof_MPI_Count": "8"}
    else:
        facts = {
            name: value for name, value in table("c-constants.tsv", *RELEASES[abi]).items() if not NOT_OURS.match(name)
        }
    expressions = {re.sub("sizeof_(.*)", r"sizeof(\1)", name): value for name, value in facts.items()}
    conditions = [
        f"(intptr_t){name} == (intptr_t){'&' * value[0].isalpha()}{value}" for name, value in expressions.items()
    ]
    assert len(conditions) > 300
    assert failing(build, abi, tmp_path, conditions) == []


@pytest.mark.parametrize("abi", RELEASES)
def test_predefined_handles_have_their_fortran_values(build, abi, tmp_path):
    header = (headers(build, abi) / "mpi.h").read_text()
    # A handle is a cast in MPICH's header, and the address of a typed symbol in Open MPI's.
    types = dict(re.findall(r"#define (\w+) \(\(MPI_([A-Z][a-z]+)\)", header))
    words = dict(re.findall(r"typedef struct (\w+) \*MPI_(\w+);", header))
    symbols = {symbol: words[tag] for tag, symbol in re.findall(r"extern struct (\w+) (\w+);", header)}
    types |= {name: symbols[symbol] for name, symbol in re.findall(r"#define (\w+) \(&(\w+)\)", header)}
    conditions = []
    for name, value in table("fortran-constants.tsv", *RELEASES[abi]).items():
        if types.get(name, "Offset") != "Offset":
            word = types[name].replace("Datatype", "Type")
            conditions += [f"MPI_{word}_c2f({name}) == {value}", f"MPI_{word}_f2c({value}) == {name}"]
    assert len(conditions) > 200
    assert failing(build, abi, tmp_path, conditions) == []


def test_every_call_is_weak_and_has_a_profiling_twin(build, abi):
    symbols = exports(library(build, abi))
    removed = [f"MPI_{name}" for name in REMOVED]
    for name in FUNCTIONS + ["MPI_Comm_c2f", "MPI_Status_f082c"] + removed:
        assert symbols[name][0] == "W" and f"P{name}" in symbols, name


def test_open_mpi_objects_have_their_sizes(build):
    symbols = exports(library(build, "openmpi"))
    wanted = {name: int(size) for name, size in table("openmpi-objects.tsv", "bytes").items()}
    assert {name: symbols[name][1] for name in wanted} == wanted


def test_a_library_exports_nothing_of_another_abi_or_of_the_core(build, abi):
    own = {"standard": "dunlin_", "openmpi": "ompi_|P?OMPI_|mpi_fortran_", "mpich": "MPIR_|mpipriv|mpifcmb|__mpi_f08_"}
    allowed = re.compile(rf"P?MPIX?_|dunlin_(fortran|shmem)_|\w*mpi_conversion_fn_null|{own[abi]}")
    assert [name for name in exports(library(build, abi)) if not allowed.match(name)] == []


def test_what_debian_imports_is_in_the_right_library(build):
    folder = build.path("lib/dunlin")
    if not (folder / "libmpi_mpifh.so.40").exists():
        pytest.skip("built without the Fortran bindings")
    homes = {
        r"MPI_": ["libmpi.so.40", "libmpi.so.12"],
        r"ompi_mpi_cxx_op|_ZN3MPI(3Win|4Comm|8Datatype|20Init)": ["libmpi_cxx.so.40"],
        r"_ZN3MPI": ["libmpi_cxx.so.40", "libmpicxx.so.12"],
        r"ompi_|OMPI_|mpi_fortran_": ["libmpi.so.40"],
        r"mpipriv|mpifcmb": ["libmpi.so.12"],
        r".*_f08_": ["libmpi_usempif08.so.40"],
        r"mpi_": ["libmpi_mpifh.so.40", "libmpifort.so.12"],
    }
    symbols = {name: exports(folder / name) for names in homes.values() for name in names}
    for symbol in (FACTS / "imported-symbols.txt").read_text().split():
        for name in next(names for pattern, names in homes.items() if re.match(pattern, symbol)):
            assert symbol in symbols[name], f"{name} lacks {symbol}"


@pytest.mark.parametrize(
    "compiler", [("cc", "-xc", "-std=c89"), ("c++", "-xc++", "-std=c++98"), ("c++", "-xc++", "-std=c++20")]
)
def test_the_header_suits_strict_compilers(build, compiler):
    source = "#include <mpi.h>\nint main(void) { return MPI_Barrier(MPI_COMM_WORLD); }\n"
    flags = ("-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only")
    run(*compiler, *flags, "-I", headers(build, "standard"), "-", input=source)
