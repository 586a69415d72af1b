"""Writes the headers that the core includes."""

from .constants import ABIS, HANDLES, OBJECTS, constants, of_kind, original, predefined
from .procedures import NUMBERS, Parameter, Procedure, extensions, procedures

BUILTINS = {"datatype": "type", "op": "op", "errhandler": "errhandler", "keyval": "keyval"}
POINTERS = {"buffer": "void *", "int *": "int *", "char **": "char **", "char ***": "char ***"}

TOOL_HANDLES = {
    "tool_enum": "MPI_T_enum",
    "cvar_handle": "MPI_T_cvar_handle",
    "pvar_handle": "MPI_T_pvar_handle",
    "pvar_session": "MPI_T_pvar_session",
    "event_registration": "MPI_T_event_registration",
    "event_instance": "MPI_T_event_instance",
}

# The end of a callback's name says which struct of base/callback.h or api/calls_types.h carries it.
CALLBACKS = {
    "copy_attr_function": "copy",
    "Copy_function": "copy",
    "delete_attr_function": "delete",
    "Delete_function": "delete",
    "errhandler_function": "error",
    "User_function": "reduce",
    "query_function": "query",
    "poll_function": "query",
    "free_function": "free",
    "cancel_function": "cancel",
    "conversion_function": "conversion",
    "extent_function": "extent",
    "event_cb_function": "event",
    "dropped_cb_function": "event_dropped",
    "free_cb_function": "event_free",
}

# What an api function receives for a kind: when it only reads it, and when it writes it.
API_TYPES = {
    "buffer": ("const void *", "void *"),
    "pool": ("void *", "void **"),
    "address": ("", "void **"),
    "pointer": ("void *", ""),
    "data": ("const void *", ""),
    "logical": ("const void *", "void *"),
    "bool": ("bool ", "bool *"),
    "string": ("const char *", "char *"),
    "text": ("", "char *"),
    "strings": ("char **", ""),
    "commands": ("char **", ""),
    "argvs": ("char ***", ""),
    "argc": ("int *", ""),
    "argv": ("char ***", ""),
    "errcodes": ("", "struct spawn_codes "),
    "weights": ("const int *", "int *"),
    "state": ("intptr_t ", ""),
    "attribute": ("struct attribute_value ", "const struct attribute_value **"),
    "status": ("const struct message_status *", "struct message_status *"),
    **{kind: ("int64_t ", "int64_t *") for kind in NUMBERS},
    **{kind: (f"struct {kind} *", f"struct {kind} **") for kind in OBJECTS},
    **{kind: ("void *", "void **") for kind in TOOL_HANDLES},
}


def constants_header() -> str:
    lines = ["// The constants of the standard ABI, but for its handles.", "#pragma once", ""]
    for constant in constants():
        value = constant.core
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


def callback_role(kind: str) -> str:
    return next(role for ending, role in CALLBACKS.items() if kind.endswith(ending))


def api_name(parameter: Parameter) -> str:
    """`status` is the name of a type."""
    if parameter.name != "status":
        return parameter.name
    return "message_status" if parameter.kind == "status" else parameter.kind


def api_declaration(parameter: Parameter) -> str:
    kind, name = parameter.kind, api_name(parameter)
    if parameter.is_callback:
        return f"struct {callback_role(kind)}_callback {name}"
    if parameter.is_own_type:
        return f"{'int ' if parameter.direction == 'in' else 'void *'}{name}"
    if kind == "ranges":
        return f"int {name}[][3]"
    if parameter.is_array and kind in NUMBERS:
        return f"struct numbers {name}"
    if parameter.is_array and kind == "datatype":
        return f"struct datatypes {name}"
    if parameter.is_array and kind not in ("status", *OBJECTS):
        return f"{'' if parameter.is_written else 'const '}int *{name}"
    return API_TYPES.get(kind, ("int ", "int *"))[parameter.is_written or parameter.is_array] + name


def api_parameters(procedure: Procedure) -> str:
    parameters = [api_declaration(parameter) for parameter in procedure.parameters]
    if "tells_form" in procedure.flags:
        parameters.append("bool large")
    return ", ".join(parameters) or "void"


def calls_header() -> str:
    lines = ["// What each MPI call means. spec/README.md gives the conventions.", "#pragma once", ""]
    lines += ['#include "api/calls_types.h"', ""]
    check = "readability-inconsistent-declaration-parameter-name"  # these are the standard's names
    own = {each.api: each for each in procedures() if each.meaning == each.name}
    for each in (each for abi in ABIS for each in extensions(abi) if not each.lacks and "direct" not in each.flags):
        own.setdefault(each.api, each)
    prototypes = [f"status {name}({api_parameters(each)});" for name, each in own.items()]
    lines += [f"// NOLINTBEGIN({check})", *prototypes, f"// NOLINTEND({check})"]
    return "\n".join(lines)
