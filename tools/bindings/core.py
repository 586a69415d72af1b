"""Writes the headers that the core includes."""

from .constants import HANDLES, constants, of_kind, original, predefined

BUILTINS = {"datatype": "type", "op": "op", "errhandler": "errhandler", "keyval": "keyval"}
POINTERS = {"buffer": "void *", "int *": "int *", "char **": "char **", "char ***": "char ***"}


def constants_header() -> str:
    lines = ["// The constants of the standard ABI, but for its handles.", "#pragma once", ""]
    for constant in constants():
        value = constant.c.get("standard")
        if value is None or constant.kind in HANDLES or constant.kind.startswith("MPI_"):
            continue
        if constant.kind in POINTERS:
            value = f"(({POINTERS[constant.kind]}){value})"
        lines.append(f"#define {constant.name} {f'({value})' if value[0] == '-' else value}")
    return "\n".join(lines)


def predefined_header() -> str:
    lines = ["// The ids of the predefined objects.", "#pragma once"]
    for kind, word in BUILTINS.items():
        prefix = word.upper()
        lines += ["", f"enum builtin_{word} {{"]
        lines += [f"    {prefix}_{each.short_name}," for each in predefined(kind)]
        lines.append(f"    {prefix}_COUNT_ALL,")
        for alias in of_kind(kind):
            if original(alias) is not alias:
                lines.append(f"    {prefix}_{alias.short_name} = {prefix}_{original(alias).short_name},")
        lines.append("};")
    return "\n".join(lines)
