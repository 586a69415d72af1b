"""Writes an ABI's values.h and values.c: its constants, their conversions, and its predefined handles."""

from typing import Dict, List, Tuple

from .constants import HANDLES, OBJECTS, Constant, constants, is_symbol, of_kind, predefined, signed

ENUMERATIONS = (
    *("rank", "tag", "error", "thread_level", "order", "distribution", "combiner", "typeclass", "comparison"),
    *("topology", "split_type", "lock_type", "flavor", "model", "whence", "version", "subversion"),
    *("verbosity", "bind", "scope", "pvar_class", "source_order", "cb_safety"),
)
FLAG_SETS = ("amode", "assertion")

# A program may copy these symbols into itself, so each has the size that it has in Open MPI.
SYMBOL_BYTES = {
    **dict.fromkeys(("group", "info", "request", "message"), 256),
    **dict.fromkeys(("comm", "datatype", "session", "window"), 512),
    **{"errhandler": 1024, "file": 1536, "op": 2048},
}

ARRAYS = {
    "datatype": "builtin_types",
    "op": "builtin_ops",
    "errhandler": "builtin_errhandlers",
    "keyval": "builtin_keyvals",
}
CORE_HEADERS = ("comm/attribute", "comm/comm", "comm/info", "datatype/datatype", "op/op", "p2p/message")


def translations(kind: str, abi: str) -> Tuple[Dict[int, int], Dict[int, int]]:
    """From the ABI's values to the core's, and back. Values that mean something only to the core take the places
    that are left over, so that an invalid value stays invalid and survives the way back."""
    named = [(signed(each.c[abi]), signed(each.core)) for each in of_kind(kind) if abi in each.c and each.core]
    inward = dict(reversed(named))  # of two names with one value, the first wins
    taken = set(inward.values())
    inward.update(zip(sorted(taken - set(inward)), sorted(set(inward) - taken)))
    return inward, {core: value for value, core in [*inward.items(), *named]}


def converter(name: str, kind: str, mapping: Dict[int, int]) -> List[str]:
    mapping = {value: other for value, other in sorted(mapping.items()) if value != other}
    lines = ["", f"static inline int {name}(int value)", "{"]
    if kind in FLAG_SETS:
        bits = [f"(value & {bit} ? {other} : 0)" for bit, other in mapping.items()]
        return [*lines, f"    return {' | '.join([f'(value & ~{sum(mapping)})', *bits])};", "}"]
    if mapping and max(mapping) < 0:
        lines.append("    if (likely(value >= 0)) return value;")
    cases = [f"    case {value}: return {other};" for value, other in mapping.items()]
    return [*lines, "    switch (value) {", *cases, "    default: return value;", "    }", "}"]


def c_value(constant: Constant, abi: str) -> str:
    value = constant.c[abi]
    if value == constant.name:  # a variable of ours, which holds the standard ABI's value
        value = constant.c["standard"]
    if constant.kind in HANDLES:
        return f"((intptr_t){value if is_symbol(value) else signed(value)})"
    if constant.kind == "buffer" or constant.kind.endswith("*") or constant.kind.startswith("MPI_"):
        return f"((void *){value})"
    return f"({signed(value)})"


def null_handle(kind: str) -> Constant:
    return next(each for each in of_kind(kind) if each.is_null_handle)


def symbols(abi: str) -> List[str]:
    handles = (each for each in constants() if each.kind in HANDLES and is_symbol(each.c.get(abi, "0")))
    return list(dict.fromkeys(f"char {each.c[abi]}[{SYMBOL_BYTES[each.kind]}];" for each in handles))


def values_header(abi: str) -> str:
    lines = ["#pragma once", "", '#include "abi/export.h"', '#include "base/object.h"', ""]
    lines += [f"EXPORT extern {symbol}" for symbol in symbols(abi)]
    for each in constants():
        if abi in each.c and "_function" not in each.kind:
            lines.append(f"#define ABI_{each.short_name} {c_value(each, abi)}")
            if each.kind in OBJECTS:
                lines.append(f"#define FORTRAN_{each.short_name} ({signed(each.fortran[abi])})")
    starts = [0]
    for kind in OBJECTS:
        starts.append(starts[-1] + 1 + len(predefined(kind)))
    lines += ["", f"static const uint8_t first_predefined[] = {{{', '.join(map(str, starts))}}};"]
    for language, prefix in (("c", "ABI"), ("fortran", "FORTRAN")):
        lines += ["", f"static ALWAYS_INLINE intptr_t null_{language}_handle(enum object_kind kind)", "{"]
        for kind in OBJECTS:
            lines.append(f"    if (kind == OBJECT_{kind.upper()}) return {prefix}_{null_handle(kind).short_name};")
        lines += ["    return 0;", "}"]
    for kind in ENUMERATIONS + FLAG_SETS:
        name = "error_class" if kind == "error" else kind
        inward, outward = translations(kind, abi)
        lines += converter(f"{name}_from_abi", kind, inward) + converter(f"{name}_to_abi", kind, outward)
    return "\n".join(lines)


def values_source(abi: str) -> str:
    lines = ['#include "abi/handles.h"', *(f'#include "{name}.h"' for name in CORE_HEADERS), ""]
    lines += [f"_Alignas(16) {symbol}" for symbol in symbols(abi)]
    lines += [f'_Static_assert(OBJECT_{kind.upper()} == {i}, "in order");' for i, kind in enumerate(OBJECTS)]
    lines += ["", "const struct predefined predefined[] = {"]
    for kind in OBJECTS:
        null = null_handle(kind).short_name
        lines.append(f"    {{{{ABI_{null}, FORTRAN_{null}}}, NULL}},")
        for i, each in enumerate(predefined(kind)):
            name = each.short_name if abi in each.c else null
            target = f"{ARRAYS[kind]}[{i}]" if kind in ARRAYS else each.short_name.lower()
            lines.append(f"    {{{{ABI_{name}, FORTRAN_{name}}}, (struct object *)&{target}}},")
    return "\n".join([*lines, "};"])
