"""Writes an ABI's constants and sentinels in Fortran, and its mpif.h."""

import platform
from typing import Dict, List

from .constants import HANDLES, Constant, constants, signed
from .fortran_exports import CALLBACKS, sizeof_specifics
from .header import constant_type

INTEGERS = {
    "int": "integer",
    "MPI_Aint": "integer(MPI_ADDRESS_KIND)",
    "MPI_Offset": "integer(MPI_OFFSET_KIND)",
    "MPI_Count": "integer(MPI_COUNT_KIND)",
}
KINDS = {"MPI_INTEGER_KIND": 4, "MPI_ADDRESS_KIND": 8, "MPI_OFFSET_KIND": 8, "MPI_COUNT_KIND": 8}

# How many integers of a status come before MPI_SOURCE, and how many after MPI_ERROR.
STATUS_PADDING = {"standard": (0, 5), "openmpi": (0, 3), "mpich": (2, 0)}

# The type and shape of each sentinel.
SENTINELS = {
    **dict.fromkeys(("BOTTOM", "IN_PLACE", "BUFFER_AUTOMATIC"), ("integer", "")),
    **dict.fromkeys(("ERRCODES_IGNORE", "UNWEIGHTED", "WEIGHTS_EMPTY"), ("integer", "(1)")),
    "ARGV_NULL": ("character", "(1)"),
    "ARGVS_NULL": ("character", "(1, 1)"),
    "STATUS_IGNORE": ("integer", "(MPI_STATUS_SIZE)"),
    "STATUSES_IGNORE": ("integer", "(MPI_STATUS_SIZE, 1)"),
}
F08_STATUSES = {"STATUS_IGNORE": ("type(MPI_Status)", ""), "STATUSES_IGNORE": ("type(MPI_Status)", "(1)")}

# The members of each common block, as in src/abi/*/layout.h.
COMMONS = {
    "standard": {f"dunlin_{name.lower()}": [name] for name in SENTINELS},
    "openmpi": {f"mpi_fortran_{name.lower()}": [name] for name in SENTINELS},
    "mpich": {
        "mpipriv1": ["BOTTOM", "IN_PLACE", "STATUS_IGNORE"],
        "mpipriv2": ["STATUSES_IGNORE", "ERRCODES_IGNORE"],
        "mpiprivc": ["ARGVS_NULL", "ARGV_NULL"],
        "mpifcmb5": ["UNWEIGHTED"],
        "mpifcmb9": ["WEIGHTS_EMPTY"],
        "mpifcmba": ["BUFFER_AUTOMATIC"],
    },
}

# For src/fortran/compiler_flags.c. A flag that changes the explicit kinds makes one of the divisors zero.
KIND_CHECKS = """\
integer DUNLIN_I4, DUNLIN_R4, DUNLIN_R8
parameter (DUNLIN_I4 = 1 / (4 / kind(0_4))) ! MPI cannot work with -finteger-4-integer-8
parameter (DUNLIN_R4 = 1 / (4 / kind(0._4))) ! MPI cannot work with -freal-4-real-N
parameter (DUNLIN_R8 = 1 / (8 / kind(0._8) * (kind(0._8) / 8))) ! MPI cannot work with -freal-8-real-N
! The sizes of these blocks tell the library the program's default kinds.
integer DUNLIN_INTEGER
real DUNLIN_REAL
double precision DUNLIN_DOUBLE
common /dunlin_fortran_integer/ DUNLIN_INTEGER
common /dunlin_fortran_real/ DUNLIN_REAL
common /dunlin_fortran_double/ DUNLIN_DOUBLE"""

# Fortran 2003's limit. A higher rank would keep mpif.h from programs that are compiled with -std=f2003.
MPIF_RANK_MAX = 7


def constant(fortran_type: str, name: str, value: object) -> List[str]:
    """In two statements, which fit the 72 columns of fixed form."""
    return [f"{fortran_type} {name}", f"parameter ({name} = {value})"]


def numbers(abi: str) -> Dict[str, List[str]]:
    """The declaration of each constant that is the same in all three interfaces."""
    before, after = STATUS_PADDING[abi]
    status = {"MPI_STATUS_SIZE": before + 3 + after, "MPI_SOURCE": before + 1}
    status.update(MPI_TAG=before + 2, MPI_ERROR=before + 3)
    result = {name: constant("integer", name, value) for name, value in {**KINDS, **status}.items()}
    for each in constants():
        c_type = constant_type(each) or "int"
        if abi in each.c and c_type in INTEGERS and not each.name.startswith(("MPI_T_", "MPI_F_")):
            result[each.name] = constant(INTEGERS[c_type], each.name, signed(each.fortran[abi]))
    # Open MPI has those of fault tolerance without the X too.
    for name in [name for name in result if name.startswith(("MPIX_ERR_", "MPIX_FT"))]:
        alias = name.replace("MPIX_", "MPI_")
        result[alias] = [line.replace(name, alias) for line in result[name]]
    return result


def extension_flags() -> List[str]:
    """Open MPI's, which say what has a Fortran form."""
    flags = {"": 1, "_FTMPI": 1, **dict.fromkeys(("_AFFINITY", "_CUDA", "_ROCM", "_SHORTFLOAT"), 0)}
    return [line for name, value in flags.items() for line in constant("integer", f"OMPI_HAVE_MPI_EXT{name}", value)]


def handle(each: Constant, abi: str, f08: bool) -> List[str]:
    value, name = signed(each.fortran[abi]), f"MPI_{HANDLES[each.kind]}"
    return constant(f"type({name})", each.name, f"{name}({value})") if f08 else constant("integer", each.name, value)


def handles(abi: str, f08: bool) -> List[str]:
    return [line for each in constants() if each.kind in HANDLES and abi in each.c for line in handle(each, abi, f08)]


def capabilities(has_descriptors: bool) -> List[str]:
    names = ("MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING")
    return [line for name in names for line in constant("logical", name, ".true." if has_descriptors else ".false.")]


def common_block(name: str, members: List[str], f08: bool) -> List[str]:
    table = {**SENTINELS, **F08_STATUSES} if f08 else SENTINELS
    declared = [f"{table[member][0]} MPI_{member}{table[member][1]}" for member in members]
    return [*declared, f"common /{name}/ {', '.join(f'MPI_{member}' for member in members)}"]


def classic_constants(abi: str) -> List[str]:
    """Those of mpif.h and `use mpi`."""
    lines = [line for declaration in numbers(abi).values() for line in declaration]
    lines += handles(abi, f08=False) + capabilities(has_descriptors=False)
    return lines + [line for name, members in COMMONS[abi].items() for line in common_block(name, members, f08=False)]


def classic_callbacks() -> List[str]:
    return [f"external MPI_{name.upper()}" for name in (*CALLBACKS, "conversion_fn_null")]


def sizeof_interface(prefix: str, rank_max: int, optional: bool) -> List[str]:
    """One procedure for each type and rank, since an assumed rank needs Fortran 2018."""
    lines = [f"interface {prefix}MPI_Sizeof"]
    for name, fortran_type, rank, _ in sizeof_specifics():
        if rank <= rank_max and ("(10)" not in fortran_type or platform.machine() == "x86_64"):
            shape = f"({'1, ' * (rank - 1)}*)" if rank else ""
            lines += [f"subroutine {prefix}{name}(x, size, ierror)", f"{fortran_type} x{shape}"]
            lines += ["integer size, ierror", *["optional ierror"] * optional, "end subroutine"]
    return [*lines, "end interface"]


def include_file(lines: List[str]) -> str:
    return "\n".join(line if line.startswith("!") else f"      {line}" for line in lines)


def mpif_header(abi: str) -> str:
    lines = ["! Dunlin's interface to MPI 5.0, for both fixed and free form."]
    lines += classic_constants(abi) + classic_callbacks()
    # Not DOUBLE PRECISION, which -fdefault-real-8 widens.
    results = {"WTIME": "real(8)", "WTICK": "real(8)", **dict.fromkeys(("AINT_ADD", "AINT_DIFF"), INTEGERS["MPI_Aint"])}
    for name, result in results.items():
        lines += [f"{result} MPI_{name}, PMPI_{name}", f"external MPI_{name}, PMPI_{name}"]
    lines += KIND_CHECKS.splitlines() + sizeof_interface("", MPIF_RANK_MAX, optional=False)
    return include_file(lines)


def mpif_ext_header() -> str:
    return include_file(
        ["! What programs written for Open MPI look for here. The rest is in mpif.h.", *extension_flags()]
    )
