"""Writes the source of an ABI's modules `mpi` and `mpi_f08`, and of `mpi_ext` and `mpi_f08_ext`."""

from typing import Dict, List

from . import fortran_constants
from .constants import HANDLES, ROOT, constants
from .fortran_binding import f08_forms, fortran_procedures, has_buffer, has_descriptors, offered_f08_forms
from .fortran_constants import COMMONS, F08_STATUSES, INTEGERS, STATUS_PADDING
from .fortran_exports import WITH_C_POINTER
from .fortran_extensions import recovery_calls
from .procedures import LARGE_CALLBACKS, NUMBERS, Parameter, Procedure, callbacks

# The modules that declare the constants and the procedures of `use mpi`. A library's module, such as PETSc's, passes
# on those of the MPI that it was built with, and the compiler takes them for ours only if these names agree.
CLASSIC_MODULES = {"standard": ("mpi", "mpi"), "openmpi": ("mpi", "mpi"), "mpich": ("mpi_constants", "mpi_base")}
TYPES_MODULES = {"standard": "dunlin_mpi_types", "openmpi": "mpi_types", "mpich": "dunlin_mpi_types"}

# The procedures that spec/calls does not describe, which are the same in both modules.
DIRECT_INTERFACES = ROOT / "src/fortran/direct.f90.in"
SHARED_PROCEDURES = [
    "Sizeof",
    "Status_f2f08",
    "Status_f082f",
    "F_sync_reg",
    "Pcontrol",
    "Wtime",
    "Wtick",
    "Aint_add",
    "Aint_diff",
]

TYPES = {
    **dict.fromkeys(("bool", "logical"), "logical"),
    **dict.fromkeys(("attribute", "state", "address"), INTEGERS["MPI_Aint"]),
    **dict.fromkeys(("string", "text", "strings", "commands", "argvs"), "character(len=*)"),
}
SHAPES = {
    **dict.fromkeys(("strings", "commands", "errcodes", "weights"), "(*)"),
    "argvs": "(count, *)",
    "ranges": "(3, *)",
}


def is_asynchronous(procedure: Procedure) -> bool:
    goes_on = procedure.chapter == "windows" or procedure.name.endswith(("_begin", "_end", "_address"))
    return goes_on or any(p.kind in ("request", "pool") for p in procedure.parameters)


def kept_attributes(f08: bool) -> str:
    """Without TARGET, gfortran assumes that a call keeps no address, and so that MPI_Wait changes no buffer."""
    return ", target, asynchronous" if f08 else ", target"


def declare_choice(p: Parameter, procedure: Procedure, abi: str, f08: bool) -> List[str]:
    kept = kept_attributes(f08) * is_asynchronous(procedure)
    if not (f08 and has_descriptors(abi)):
        unchecked = [f"!GCC$ ATTRIBUTES NO_ARG_CHECK :: {p.name}", f"!DIR$ IGNORE_TKR {p.name}"]
        return [*unchecked, f"type(*), dimension(*){kept} :: {p.name}"]
    is_read = p.kind == "buffer" and not p.is_written and procedure.name != "Get_address"
    return [f"type(*), dimension(..){', intent(in)' * is_read}{kept} :: {p.name}"]


def declare(p: Parameter, procedure: Procedure, abi: str, f08: bool) -> List[str]:
    if p.is_callback:
        suffix = "_c" * (procedure.large and p.kind in LARGE_CALLBACKS)
        return [f"procedure(MPI_{p.kind}{suffix}) :: {p.name}" if f08 else f"external {p.name}"]
    if p.kind == "pointer":
        return [f"type(c_ptr), value :: {p.name}"]
    if p.kind == "c_pointer" or (f08 and p.kind in ("address", "pool") and p.is_written):
        return [f"type(c_ptr), intent(out) :: {p.name}"]
    if p.kind in ("buffer", "pool"):
        return declare_choice(p, procedure, abi, f08)
    fortran_type, shape = TYPES.get(p.kind, "integer"), SHAPES.get(p.kind, "(*)" * p.is_array)
    if p.kind in NUMBERS:
        fortran_type = INTEGERS[NUMBERS[p.kind][procedure.large]]
    elif f08 and p.kind in (*HANDLES, "status"):
        fortran_type = f"type(MPI_{HANDLES.get(p.kind, 'Status')})"
    elif p.kind == "status":
        shape = "(MPI_STATUS_SIZE, *)" if p.is_array else "(MPI_STATUS_SIZE)"
    elif p.direction == "inout" and p.kind == "int" and is_asynchronous(procedure):
        fortran_type += kept_attributes(f08)
    # INTENT(OUT) lets the compiler discard what a variable held, which a call may leave as it is.
    if procedure.chapter == "callbacks" or (p.is_written and (not f08 or p.kind in (*SHAPES, "status", "text"))):
        return [f"{fortran_type} :: {p.name}{shape}"]
    return [f"{fortran_type}, intent({p.direction if p.is_written else 'in'}) :: {p.name}{shape}"]


def interface_body(name: str, procedure: Procedure, abi: str, f08: bool) -> List[str]:
    parameters = [p for p in procedure.parameters if procedure.has(p) and p.presence != "c_only"]
    names = [p.name for p in parameters]
    lines = [line for p in parameters for line in declare(p, procedure, abi, f08)]
    if "void" not in procedure.flags:
        names.append("ierror")
        attributes = "" if procedure.chapter == "callbacks" else f"{', optional' * f08}, intent(out)"
        lines.append(f"integer{attributes} :: ierror")
    uses = ["use, intrinsic :: iso_c_binding, only: c_ptr"] * any("c_ptr" in line for line in lines)
    arguments = ", &\n        ".join(", ".join(names[i : i + 4]) for i in range(0, len(names), 4))
    return [
        f"  subroutine {name}({arguments})",
        *(f"    {line}" for line in [*uses, "import", *lines]),
        "  end subroutine",
    ]


def interface_block(prefix: str, generic: str, specifics: Dict[str, Procedure], abi: str, f08: bool) -> List[str]:
    bodies = [line for name, each in specifics.items() for line in interface_body(prefix + name, each, abi, f08)]
    return [f"interface {generic and prefix + generic}", *bodies, "end interface"]


def interface(generic: str, specifics: Dict[str, Procedure], abi: str, f08: bool) -> List[str]:
    """Also declares the PMPI_ names. It is not generic if `generic` is empty."""
    lines = interface_block("", generic, specifics, abi, f08)
    # flang does not let a PROCEDURE statement declare the name of a generic.
    if generic in specifics:
        return lines + interface_block("P", generic, specifics, abi, f08)
    lines += [f"procedure({name}) :: P{name}" for name in specifics]
    if generic:
        lines += [f"interface P{generic}", *(f"  procedure P{name}" for name in specifics), "end interface"]
    return lines


def sizeof(abi: str) -> List[str]:
    # A library that was built with Open MPI passes on its specific procedures, and any others would be ambiguous.
    if abi == "openmpi":
        return [line for prefix in ("", "P") for line in fortran_constants.sizeof_interface(prefix, 15, optional=True)]
    return [
        "interface MPI_Sizeof",
        "  subroutine MPI_Sizeof_any(x, size, ierror)",
        "    type(*), dimension(..) :: x",
        "    integer, intent(out) :: size",
        "    integer, optional, intent(out) :: ierror",
        "  end subroutine",
        "end interface",
        *("interface PMPI_Sizeof", "  procedure MPI_Sizeof_any", "end interface"),
    ]


def classic_procedures(abi: str) -> List[str]:
    lines = []
    for each in fortran_procedures() + recovery_calls():
        if each.name in WITH_C_POINTER:
            parameters = tuple(p._replace(kind="c_pointer") if p.kind == "address" else p for p in each.parameters)
            specifics = {each.c_name: each, f"{each.c_name}_cptr": each._replace(parameters=parameters)}
            lines += interface(each.c_name, specifics, abi, f08=False)
        elif "removed" not in each.flags:
            lines += interface("", {each.c_name: each}, abi, f08=False)
    return lines + fortran_constants.classic_callbacks() + DIRECT_INTERFACES.read_text().splitlines() + sizeof(abi)


def f08_procedures(abi: str) -> List[str]:
    lines = ["abstract interface"]
    for form in (form for each in callbacks() if not each.name.startswith("T_") for form in f08_forms(each)):
        lines += interface_body(form.c_name, form, abi, f08=True)
    lines.append("end interface")
    for each in constants():
        if "_attr_function" in each.kind or "conversion_function" in each.kind:
            lines.append(f"procedure({each.kind.rstrip(' *')}) :: {each.name}")
    generics: Dict[str, Dict[str, Procedure]] = {}
    for form in offered_f08_forms(abi) + recovery_calls():
        # A generic name cannot choose between two forms by a callback's interface.
        generic = (
            form.c_name if any(p.kind in LARGE_CALLBACKS for p in form.parameters) else f"{form.prefix}_{form.name}"
        )
        generics.setdefault(generic, {})[f"{form.c_name}_f08{'ts' * (has_buffer(form) and has_descriptors(abi))}"] = (
            form
        )
    return lines + [line for generic, forms in generics.items() for line in interface(generic, forms, abi, f08=True)]


def f08_module(abi: str) -> List[str]:
    """It takes from `mpi` what is the same in both, so that a program may reach one name through both."""
    shared = [*fortran_constants.numbers(abi), *(f"{p}MPI_{name}" for name in SHARED_PROCEDURES for p in ("", "P"))]
    lines = fortran_constants.handles(abi, f08=True) + fortran_constants.capabilities(has_descriptors(abi))
    for name, members in COMMONS[abi].items():
        if F08_STATUSES.keys() & members:
            lines += fortran_constants.common_block(name, members, f08=True)
        else:
            shared += [f"MPI_{member}" for member in members]
    return module("mpi_f08", [TYPES_MODULES[abi], only("mpi", shared)], lines + f08_procedures(abi))


def only(name: str, entities: List[str]) -> str:
    rows = ", &\n    ".join(", ".join(entities[i : i + 3]) for i in range(0, len(entities), 3))
    return f"{name}, only: &\n    {rows}"


def extension_modules(abi: str) -> List[str]:
    """Open MPI has the calls of fault tolerance in these, and MPICH in the main modules. Here both are the same."""
    names = [name for name in fortran_constants.numbers(abi) if name.startswith("MPIX_")]
    names += [twin + each.c_name for each in recovery_calls() for twin in ("", "P")]
    flags = fortran_constants.extension_flags()
    return module("mpi_ext", [only("mpi", names)], flags) + module("mpi_f08_ext", [only("mpi_f08", names)], flags)


def module(name: str, uses: List[str], lines: List[str]) -> List[str]:
    body = [*(f"use {each}" for each in uses), "implicit none", *lines]
    return [f"module {name}", *(f"  {line}" for line in body), "end module", ""]


def classic_modules(abi: str) -> List[str]:
    of_constants, of_procedures = CLASSIC_MODULES[abi]
    contents: Dict[str, List[str]] = {of_constants: [], of_procedures: [], "mpi": []}
    contents[of_constants] += fortran_constants.classic_constants(abi)
    contents[of_procedures] += classic_procedures(abi)
    uses, result = [TYPES_MODULES[abi]], []
    for name, lines in contents.items():
        result += module(name, uses, lines)
        uses.append(name)
    return result


def types_module(abi: str) -> List[str]:
    lines, comparisons = [], []
    # Open MPI 5's `use mpi` has these operators too. Beside a module that passes them on, others would be ambiguous.
    patterns = ("ompi_{}_op_eq", "ompi_{}_op_ne") if abi == "openmpi" else ("mpi_{}_equal", "mpi_{}_unequal")
    for word in HANDLES.values():
        lines += [f"type, bind(C) :: MPI_{word}", "  integer :: MPI_VAL", "end type"]
        for operator, name in zip(("==", "/="), (pattern.format(word) for pattern in patterns)):
            lines += [f"interface operator({operator})", f"  procedure {name}", "end interface", f"private {name}"]
            comparisons += [
                f"elemental logical function {name}(first, second)",
                f"  type(MPI_{word}), intent(in) :: first, second",
                f"  {name} = first%MPI_VAL {operator} second%MPI_VAL",
                "end function",
            ]
    before, after = ([f"  integer, private :: internal({size})"] * bool(size) for size in STATUS_PADDING[abi])
    status = ["type, bind(C) :: MPI_Status", *before, "  integer :: MPI_SOURCE, MPI_TAG, MPI_ERROR", *after, "end type"]
    return module(TYPES_MODULES[abi], [], [*lines, *status, "contains", *comparisons])


def modules_source(abi: str) -> str:
    return "\n".join(types_module(abi) + classic_modules(abi) + f08_module(abi) + extension_modules(abi))
