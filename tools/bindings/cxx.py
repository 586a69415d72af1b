"""Writes the constants of the MPI:: namespace, for src/abi/cxx."""

from .constants import HANDLES, Constant, constants
from .header import constant_type

CLASSES = {**{kind: word for kind, word in HANDLES.items() if kind not in ("message", "session")}, "comm": "Intracomm"}


def cxx_name(constant: Constant) -> str:
    name = constant.short_name
    if name in ("COMPLEX", "DOUBLE_COMPLEX"):
        return f"F_{name}"
    return name.replace("CXX_FLOAT_", "").replace("CXX_", "") if name[0] != "2" else f"TWO{name[1:]}"


def mangled(name: str) -> str:
    return f"N3MPI{len(name)}{name}E"


def constants_source(abi: str) -> str:
    lines, setters = ['#include "abi/cxx/objects.h"', ""], []
    named = {cxx_name(each): each for each in constants() if abi in each.c and not each.name.startswith("MPI_T_")}
    for name, each in named.items():
        label = f'cxx_{name} MANGLED("_Z{mangled(name)}")'
        if each.kind in CLASSES:
            table = mangled("Comm_Null" if name == "COMM_NULL" else CLASSES[each.kind])
            lines.append(f"struct cxx_object {label} = {{.{HANDLES[each.kind]} = {each.name}}};")
            setters.append(f'    cxx_{name}.methods = methods_of("_ZTV{table}");')
        elif each.kind in ("buffer", "char **", "char ***"):
            lines.append(f"void *const {label} = {each.name};")
        elif abi == "mpich" and constant_type(each) is None and not name.startswith("ABI_"):
            lines.append(f"const int {label} = {each.name};")
    constructor = ["", "__attribute__((constructor)) static void set_methods(void)", "{", *setters, "}"]
    return "\n".join(lines + constructor)
