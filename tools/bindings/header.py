"""Writes an ABI's mpi.h."""

from string import Template
from typing import List, Optional

from .constants import HANDLES, ROOT, Constant, constants, is_symbol, of_kind, signed
from .core import TOOL_HANDLES
from .procedures import LARGE_CALLBACKS, NUMBERS, Parameter, Procedure, all_forms, callbacks

TITLES = {"standard": "the standard ABI", "openmpi": "Open MPI's ABI", "mpich": "MPICH's ABI"}
ENUM_TYPES = {"cb_safety": "MPI_T_cb_safety", "source_order": "MPI_T_source_order"}
PUBLIC_STATUS = ["int MPI_SOURCE", "int MPI_TAG", "int MPI_ERROR"]
STATUS_FIELDS = {
    "standard": [*PUBLIC_STATUS, "int MPI_internal[5]"],
    "openmpi": [*PUBLIC_STATUS, "int _cancelled", "size_t _ucount"],
    "mpich": ["int count_lo", "int count_hi_and_cancelled", *PUBLIC_STATUS],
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


def handle_type(kind: str, abi: str) -> str:
    if abi == "mpich" and kind != "file":
        return f"typedef int MPI_{HANDLES[kind]};"
    return f"typedef struct MPI_ABI_{HANDLES[kind]} *MPI_{HANDLES[kind]};"


def types(abi: str) -> List[str]:
    lines = [handle_type(kind, abi) for kind in HANDLES]
    lines += [f"typedef struct MPI_ABI_{name[4:]} *{name};" for name in TOOL_HANDLES.values()]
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
        return [f"extern struct MPI_ABI_{c_type[4:]} {value};", f"#define {name} (&{value})"]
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


def mpi_header(abi: str) -> str:
    forms = [form for each in callbacks() for form in each.forms()]
    typedefs = [
        f"typedef {'void' if 'void' in each.flags else 'int'} {each.c_name}({parameter_list(each)});" for each in forms
    ]
    parts = {
        "title": [TITLES[abi]],
        "types": types(abi),
        "status": [f"    {field};" for field in STATUS_FIELDS[abi]],
        "callbacks": typedefs,
        "constants": all_constants(abi),
        "calls": prototypes(),
    }
    template = Template((ROOT / "src/abi/mpi.h.in").read_text().rstrip())
    return template.substitute({name: "\n".join(lines) for name, lines in parts.items()})
