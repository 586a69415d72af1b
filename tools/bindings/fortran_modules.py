"""Writes mpif.h and the source of the modules, for the standard ABI."""

from string import Template
from typing import Dict, List, Tuple

from .constants import HANDLES, ROOT, Constant, constants, signed
from .fortran_binding import f08_forms, fortran_procedures, has_buffer
from .fortran_exports import CALLBACKS, WITH_C_POINTER
from .header import constant_type
from .procedures import LARGE_CALLBACKS, NUMBERS, Parameter, Procedure, callbacks

NUMBERS_OF_FORTRAN = {
    **{"MPI_INTEGER_KIND": 4, "MPI_ADDRESS_KIND": 8, "MPI_OFFSET_KIND": 8, "MPI_COUNT_KIND": 8},
    **{"MPI_STATUS_SIZE": 8, "MPI_SOURCE": 1, "MPI_TAG": 2, "MPI_ERROR": 3},
}
INTEGERS = {
    "int": "integer",
    "MPI_Aint": "integer(MPI_ADDRESS_KIND)",
    "MPI_Offset": "integer(MPI_OFFSET_KIND)",
    "MPI_Count": "integer(MPI_COUNT_KIND)",
}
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

# Each is alone in a common block, named in src/abi/standard/layout.h.
SENTINELS = {
    **dict.fromkeys(("BOTTOM", "IN_PLACE", "BUFFER_AUTOMATIC"), ("integer", "")),
    **dict.fromkeys(("ERRCODES_IGNORE", "UNWEIGHTED", "WEIGHTS_EMPTY"), ("integer", "(1)")),
    "ARGV_NULL": ("character", "(1)"),
    "ARGVS_NULL": ("character", "(1, 1)"),
}
CLASSIC_STATUSES = {
    "STATUS_IGNORE": ("integer", "(MPI_STATUS_SIZE)"),
    "STATUSES_IGNORE": ("integer", "(MPI_STATUS_SIZE, 1)"),
}
F08_STATUSES = {"STATUS_IGNORE": ("type(MPI_Status)", ""), "STATUSES_IGNORE": ("type(MPI_Status)", "(1)")}


def sentinels(table: Dict[str, Tuple[str, str]]) -> List[str]:
    lines = []
    for name, (fortran_type, shape) in table.items():
        lines += [f"{fortran_type} MPI_{name}{shape}", f"common /dunlin_{name.lower()}/ MPI_{name}"]
    return lines


def constant(fortran_type: str, name: str, value: object) -> List[str]:
    """In two statements, which fit the 72 columns of fixed form."""
    return [f"{fortran_type} {name}", f"parameter ({name} = {value})"]


def shared_declarations() -> List[str]:
    lines = [line for name, value in NUMBERS_OF_FORTRAN.items() for line in constant("integer", name, value)]
    for each in constants():
        c_type = constant_type(each) or "int"
        if "standard" in each.c and c_type in INTEGERS and not each.name.startswith(("MPI_T_", "MPI_F_")):
            lines += constant(INTEGERS[c_type], each.name, signed(each.fortran["standard"]))
    return lines + sentinels(SENTINELS)


def handle(each: Constant, f08: bool) -> List[str]:
    value, name = signed(each.fortran["standard"]), f"MPI_{HANDLES[each.kind]}"
    return constant(f"type({name})", each.name, f"{name}({value})") if f08 else constant("integer", each.name, value)


def own_declarations(f08: bool) -> List[str]:
    """What mpi_f08 has in another form than mpif.h and `use mpi`."""
    handles = [each for each in constants() if each.kind in HANDLES and "standard" in each.c]
    lines = [line for each in handles for line in handle(each, f08)]
    for name in ("MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"):
        lines += constant("logical", name, ".true." if f08 else ".false.")
    if f08:
        return lines + sentinels(F08_STATUSES)
    externals = [f"external MPI_{name.upper()}" for name in (*CALLBACKS, "conversion_fn_null")]
    return lines + sentinels(CLASSIC_STATUSES) + externals


def mpif_header() -> str:
    lines = shared_declarations() + own_declarations(f08=False)
    results = {"WTIME": "double precision", "WTICK": "double precision"}
    for name, result in {**results, **dict.fromkeys(("AINT_ADD", "AINT_DIFF"), INTEGERS["MPI_Aint"])}.items():
        lines += [f"{result} MPI_{name}, PMPI_{name}", f"external MPI_{name}, PMPI_{name}"]
    title = "! Dunlin's interface to MPI 5.0. It suits fixed and free form alike."
    return "\n".join([title, *(f"      {line}" for line in lines)])


def is_asynchronous(procedure: Procedure) -> bool:
    goes_on = procedure.chapter == "windows" or procedure.name.endswith(("_begin", "_end", "_address"))
    return goes_on or any(p.kind in ("request", "pool") for p in procedure.parameters)


def declare_choice(p: Parameter, procedure: Procedure, f08: bool) -> List[str]:
    # Without TARGET, gfortran assumes that a call keeps no address, and so that MPI_Wait changes no buffer.
    kept = (", target, asynchronous" if f08 else ", target") * is_asynchronous(procedure)
    if not f08:
        return [f"!GCC$ ATTRIBUTES NO_ARG_CHECK :: {p.name}", f"type(*), dimension(*){kept} :: {p.name}"]
    is_read = p.kind == "buffer" and not p.is_written and procedure.name != "Get_address"
    return [f"type(*), dimension(..){', intent(in)' * is_read}{kept} :: {p.name}"]


def declare(p: Parameter, procedure: Procedure, f08: bool) -> List[str]:
    if p.is_callback:
        suffix = "_c" * (procedure.large and p.kind in LARGE_CALLBACKS)
        return [f"procedure(MPI_{p.kind}{suffix}) :: {p.name}" if f08 else f"external {p.name}"]
    if p.kind == "pointer":
        return [f"type(c_ptr), value :: {p.name}"]
    if p.kind == "c_pointer" or (f08 and p.kind in ("address", "pool") and p.is_written):
        return [f"type(c_ptr), intent(out) :: {p.name}"]
    if p.kind in ("buffer", "pool"):
        return declare_choice(p, procedure, f08)
    fortran_type, shape = TYPES.get(p.kind, "integer"), SHAPES.get(p.kind, "(*)" * p.is_array)
    if p.kind in NUMBERS:
        fortran_type = INTEGERS[NUMBERS[p.kind][procedure.large]]
    elif f08 and p.kind in (*HANDLES, "status"):
        fortran_type = f"type(MPI_{HANDLES.get(p.kind, 'Status')})"
    elif p.kind == "status":
        shape = "(MPI_STATUS_SIZE, *)" if p.is_array else "(MPI_STATUS_SIZE)"
    # INTENT(OUT) lets the compiler discard what a variable held, which a call may leave as it is.
    if procedure.chapter == "callbacks" or (p.is_written and (not f08 or p.kind in (*SHAPES, "status", "text"))):
        return [f"{fortran_type} :: {p.name}{shape}"]
    return [f"{fortran_type}, intent({p.direction if p.is_written else 'in'}) :: {p.name}{shape}"]


def interface_body(name: str, procedure: Procedure, f08: bool) -> List[str]:
    parameters = [p for p in procedure.parameters if procedure.has(p) and p.presence != "c_only"]
    names = [p.name for p in parameters]
    lines = [line for p in parameters for line in declare(p, procedure, f08)]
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


def interface(generic: str, specifics: Dict[str, Procedure], f08: bool) -> List[str]:
    """With its twin for profiling. It is not generic if `generic` is empty."""
    bodies = [line for name, procedure in specifics.items() for line in interface_body(name, procedure, f08)]
    lines = [f"interface {generic}", *bodies, "end interface", *(f"procedure({name}) :: P{name}" for name in specifics)]
    if generic:
        lines += [f"interface P{generic}", *(f"  procedure P{name}" for name in specifics), "end interface"]
    return lines


def classic_module() -> List[str]:
    lines = own_declarations(f08=False)
    for each in fortran_procedures():
        if each.name in WITH_C_POINTER:
            parameters = tuple(p._replace(kind="c_pointer") if p.kind == "address" else p for p in each.parameters)
            specifics = {each.c_name: each, f"{each.c_name}_cptr": each._replace(parameters=parameters)}
            lines += interface(each.c_name, specifics, f08=False)
        elif "removed" not in each.flags:
            lines += interface("", {each.c_name: each}, f08=False)
    return lines


def f08_module() -> List[str]:
    lines = [*own_declarations(f08=True), "abstract interface"]
    for form in (form for each in callbacks() if not each.name.startswith("T_") for form in f08_forms(each)):
        lines += interface_body(form.c_name, form, f08=True)
    lines.append("end interface")
    for each in constants():
        if "_attr_function" in each.kind or "conversion_function" in each.kind:
            lines.append(f"procedure({each.kind.rstrip(' *')}) :: {each.name}")
    for procedure in fortran_procedures():
        specifics = {f"{form.c_name}_f08{'ts' * has_buffer(form)}": form for form in f08_forms(procedure)}
        # A generic name cannot choose between two forms by a callback's interface.
        if any(p.kind in LARGE_CALLBACKS for p in procedure.parameters):
            for name, form in specifics.items():
                lines += interface(form.c_name, {name: form}, f08=True)
        elif specifics:
            lines += interface(procedure.c_name, specifics, f08=True)
    return lines


def modules_source() -> str:
    parts: Dict[str, List[str]] = {"types": [], "operators": [], "comparisons": []}
    for word in HANDLES.values():
        parts["types"] += [f"type, bind(C) :: MPI_{word}", "  integer :: MPI_VAL", "end type"]
        for operator, name in (("==", f"mpi_{word}_equal"), ("/=", f"mpi_{word}_unequal")):
            parts["operators"] += [
                f"interface operator({operator})",
                f"  procedure {name}",
                "end interface",
                f"private {name}",
            ]
            parts["comparisons"] += [
                f"elemental logical function {name}(first, second)",
                f"  type(MPI_{word}), intent(in) :: first, second",
                f"  {name} = first%MPI_VAL {operator} second%MPI_VAL",
                "end function",
            ]
    parts.update(shared=shared_declarations(), mpi=classic_module(), mpi_f08=f08_module())
    template = Template((ROOT / "src/fortran/modules.f90.in").read_text())
    return template.substitute({name: "\n".join(f"  {line}" for line in lines) for name, lines in parts.items()})
