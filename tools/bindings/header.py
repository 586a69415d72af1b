"""Writes an ABI's mpi.h."""

from string import Template
from typing import Dict, List, Optional

from .constants import HANDLES, ROOT, Constant, constants, is_symbol, of_kind, signed
from .core import TOOL_HANDLES
from .procedures import (
    LARGE_CALLBACKS,
    NUMBERS,
    Parameter,
    Procedure,
    all_forms,
    callbacks,
    extension_forms,
    procedures,
)

TITLES = {"standard": "the standard ABI", "openmpi": "Open MPI's ABI", "mpich": "MPICH's ABI"}
ENUM_TYPES = {"cb_safety": "MPI_T_cb_safety", "source_order": "MPI_T_source_order"}
PUBLIC_STATUS = ["int MPI_SOURCE", "int MPI_TAG", "int MPI_ERROR"]
STATUS_FIELDS = {
    "standard": [*PUBLIC_STATUS, "int MPI_internal[5]"],
    "openmpi": [*PUBLIC_STATUS, "int _cancelled", "size_t _ucount"],
    "mpich": ["int count_lo", "int count_hi_and_cancelled", *PUBLIC_STATUS],
}

# C++ mangles a type's name into the names of functions that take it, so a library that was built with another MPI's
# header links only if these are spelled as they are there. Other handles point to MPI_ABI_Comm and its kin.
LARGE_INTEGERS = {"standard": "int64_t", "openmpi": "long long", "mpich": "long long"}
STRUCT_TAGS: Dict[str, Dict[str, str]] = {
    "standard": {},
    "openmpi": {
        **{f"MPI_{word}": f"ompi_{word.lower()}_t" for word in HANDLES.values()},
        "MPI_Comm": "ompi_communicator_t",
        "MPI_Session": "ompi_instance_t",
        "MPI_Status": "ompi_status_public_t",
        "MPI_F08_status": "ompi_f08_status_public_t",
        "MPI_T_enum": "mca_base_var_enum_t",
        "MPI_T_cvar_handle": "ompi_mpit_cvar_handle_t",
        "MPI_T_pvar_handle": "mca_base_pvar_handle_t",
        "MPI_T_pvar_session": "mca_base_pvar_session_t",
    },
    "mpich": {"MPI_File": "ADIOI_FileD", **{name: f"MPIR_{name[4:]}_s" for name in TOOL_HANDLES.values()}},
}

# The kinds whose C declaration is the same whatever their direction, with {} for the name.
FIXED_DECLARATIONS = {
    **dict.fromkeys(("pool", "address", "pointer", "logical", "state", "int_state"), "void *{}"),
    **dict.fromkeys(("attribute", "int_attribute"), "void *{}"),
    **dict.fromkeys(("strings", "commands"), "char *{}[]"),
    "data": "const void *{}",
    "argvs": "char **{}[]",
    "argc": "int *{}",
    "argv": "char ***{}",
    "errcodes": "int {}[]",
    "ranges": "int {}[][3]",
}
POINTED_TO = {"buffer": "void", "string": "char", "text": "char", "status": "MPI_Status", "weights": "int"}
PUBLIC_TYPES = {**{kind: f"MPI_{word}" for kind, word in HANDLES.items()}, **TOOL_HANDLES, **ENUM_TYPES}

# The calls of src/abi/direct.c, but for the handles' conversions.
DIRECT_CALLS = [
    "int MPI_Status_c2f(const MPI_Status *c_status, MPI_Fint *f_status)",
    "int MPI_Status_f2c(const MPI_Fint *f_status, MPI_Status *c_status)",
    "int MPI_Status_c2f08(const MPI_Status *c_status, MPI_F08_status *f08_status)",
    "int MPI_Status_f082c(const MPI_F08_status *f08_status, MPI_Status *c_status)",
    "int MPI_Status_f2f08(const MPI_Fint *f_status, MPI_F08_status *f08_status)",
    "int MPI_Status_f082f(const MPI_F08_status *f08_status, MPI_Fint *f_status)",
    "MPI_Aint MPI_Aint_add(MPI_Aint base, MPI_Aint disp)",
    "MPI_Aint MPI_Aint_diff(MPI_Aint addr1, MPI_Aint addr2)",
    "double MPI_Wtime(void)",
    "double MPI_Wtick(void)",
    "int MPI_Pcontrol(const int level, ...)",
]


def declaration(parameter: Parameter, large: bool) -> str:
    kind, name = parameter.kind, parameter.name
    const = "const " if parameter.direction == "in" else ""
    if parameter.is_own_type:
        is_pointer = (parameter.is_callback or not const) and not parameter.is_array
        return f"{kind} {'*' * is_pointer}{name}{'[]' * parameter.is_array}"
    if parameter.is_callback:
        return f"MPI_{kind}{'_c' if large and kind in LARGE_CALLBACKS else ''} *{name}"
    if kind in FIXED_DECLARATIONS:
        return FIXED_DECLARATIONS[kind].format(name)
    if kind in POINTED_TO:
        return f"{const}{POINTED_TO[kind]} *{name}"
    scalar = NUMBERS[kind][large] if kind in NUMBERS else PUBLIC_TYPES.get(kind, "int")
    if parameter.is_array:
        return f"{const}{scalar} {name}[]"
    return f"{scalar} {'' if const else '*'}{name}"


def parameter_list(procedure: Procedure) -> str:
    declared = [declaration(each, procedure.large) for each in procedure.parameters if procedure.has(each)]
    return ", ".join(declared + ["..."] * ("variadic" in procedure.flags)) or "void"


def struct_of(c_type: str, abi: str) -> str:
    usual = c_type if c_type.lower().endswith("_status") else f"MPI_ABI_{c_type[4:]}"
    return f"struct {STRUCT_TAGS[abi].get(c_type, usual)}"


def handle_type(kind: str, abi: str) -> str:
    name = PUBLIC_TYPES[kind]
    return f"typedef int {name};" if abi == "mpich" and kind != "file" else f"typedef {struct_of(name, abi)} *{name};"


def types(abi: str) -> List[str]:
    lines = [handle_type(kind, abi) for kind in HANDLES]
    lines += [f"typedef {struct_of(name, abi)} *{name};" for name in TOOL_HANDLES.values()]
    for kind, name in ENUM_TYPES.items():
        members = ",\n".join(f"    {each.name} = {each.c[abi]}" for each in of_kind(kind))
        lines.append(f"typedef enum {name} {{\n{members}\n}} {name};")
    return lines


def constant_type(constant: Constant) -> Optional[str]:
    """None for a plain integer."""
    if constant.kind in HANDLES:
        return PUBLIC_TYPES[constant.kind]
    if constant.kind.endswith("*") or constant.kind.startswith("MPI_"):
        return constant.kind
    return {"buffer": "void *", "view_offset": "MPI_Offset"}.get(constant.kind)


def constant_lines(constant: Constant, abi: str) -> List[str]:
    name, value, c_type = constant.name, constant.c[abi], constant_type(constant)
    if c_type is None:
        return [f"#define {name} {f'({value})' if signed(value) < 0 else value}"]
    if not is_symbol(value):
        return [f"#define {name} (({c_type}){value})"]
    if value == name:
        return [f"extern {c_type} const {name};"]
    if constant.kind in HANDLES:
        return [f"extern {struct_of(c_type, abi)} {value};", f"#define {name} (&{value})"]
    # MPICH has one function for all owners, whose handles are all int there.
    return [f"extern {c_type.rstrip(' *')} {value};", f"#define {name} {value}"]


def all_constants(abi: str) -> List[str]:
    # A program takes a defined MPI_ABI_VERSION to mean the standard ABI.
    shown = (each for each in constants() if abi == "standard" or not each.name.startswith("MPI_ABI_"))
    kept = [each for each in shown if abi in each.c and each.kind not in ENUM_TYPES]
    return list(dict.fromkeys(line for each in kept for line in constant_lines(each, abi)))


def prototypes() -> List[str]:
    lines = [f"int {each.c_name}({parameter_list(each)})" for each in all_forms()]
    for kind, word in HANDLES.items():
        prefix = "MPI_Type" if kind == "datatype" else f"MPI_{word}"
        for to, back, integer in (("c2f", "f2c", "MPI_Fint"), ("toint", "fromint", "int")):
            lines.append(f"{integer} {prefix}_{to}(MPI_{word} {kind})")
            lines.append(f"MPI_{word} {prefix}_{back}({integer} {kind})")
    lines += DIRECT_CALLS
    profiled = [line.replace(" MPI_", " PMPI_", 1) for line in lines]
    return [f"{line};" for line in lines] + [""] + [f"{line};" for line in profiled]


def extension_prototypes(abi: str) -> List[str]:
    declared = [each for each in extension_forms(abi) if "undeclared" not in each.flags]
    if abi == "openmpi":
        declared += [each._replace(prefix="MPIX") for each in procedures() if each.is_persistent_collective]
    return [f"int {twin}{each.c_name}({parameter_list(each)});" for twin in ("", "P") for each in declared]


def vendor_lines(abi: str) -> List[str]:
    return [] if abi == "standard" else (ROOT / "src/abi" / abi / "vendor.h.in").read_text().splitlines()


def mpi_header(abi: str) -> str:
    forms = [form for each in callbacks() for form in each.forms()]
    typedefs = [
        f"typedef {'void' if 'void' in each.flags else 'int'} {each.c_name}({parameter_list(each)});" for each in forms
    ]
    parts = {
        "title": [TITLES[abi]],
        "large_integer": [LARGE_INTEGERS[abi]],
        "types": types(abi),
        "status_struct": [struct_of("MPI_Status", abi)],
        "f08_status_struct": [struct_of("MPI_F08_status", abi)],
        "status": [f"    {field};" for field in STATUS_FIELDS[abi]],
        "callbacks": typedefs,
        "constants": all_constants(abi),
        "calls": prototypes(),
        "vendor": vendor_lines(abi),
        "extensions": extension_prototypes(abi),
    }
    template = Template((ROOT / "src/abi/mpi.h.in").read_text().rstrip())
    return template.substitute({name: "\n".join(lines) for name, lines in parts.items()})
