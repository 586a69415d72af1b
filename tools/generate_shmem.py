#!/usr/bin/env python3
"""Writes OpenSHMEM's headers and bindings into a build folder, from spec/shmem.txt."""

import re
from pathlib import Path
from typing import Dict, Iterator, List, NamedTuple, Tuple

from bindings.output import build_folder, write

TABLE = Path(__file__).resolve().parent.parent / "spec/shmem.txt"


class Element(NamedTuple):
    c_type: str
    builtin: str  # of enum builtin_type
    size: str
    same_as: str  # the type for which `c_type` is another name, or itself


def typed(c_type: str, builtin: str, same_as: str = "") -> Element:
    return Element(c_type, builtin, f"sizeof({c_type})", same_as or c_type)


ELEMENTS = {
    "char": typed("char", "(char)-1 < 0 ? TYPE_INT8_T : TYPE_UINT8_T"),
    "schar": typed("signed char", "TYPE_INT8_T"),
    "uchar": typed("unsigned char", "TYPE_UINT8_T"),
    "int8": typed("int8_t", "TYPE_INT8_T", "signed char"),
    "uint8": typed("uint8_t", "TYPE_UINT8_T", "unsigned char"),
    "longlong": typed("long long", "TYPE_INT64_T"),
    "ulonglong": typed("unsigned long long", "TYPE_UINT64_T"),
    "ptrdiff": typed("ptrdiff_t", "TYPE_INT64_T", "long"),
    "size": typed("size_t", "TYPE_UINT64_T", "unsigned long"),
    "float": typed("float", "TYPE_FLOAT"),
    "double": typed("double", "TYPE_DOUBLE"),
    "longdouble": typed("long double", "TYPE_LONG_DOUBLE"),
    "complexf": typed("float _Complex", "TYPE_C_COMPLEX"),
    "complexd": typed("double _Complex", "TYPE_C_DOUBLE_COMPLEX"),
    "untyped": typed("long", "TYPE_INT64_T"),
    "mem": Element("void", "TYPE_BYTE", "1", ""),
    "": Element("void", "TYPE_BYTE", "1", ""),
}
for word, bits in (("short", 16), ("int", 32), ("long", 64)):
    ELEMENTS[word] = typed(word, f"TYPE_INT{bits}_T")
    ELEMENTS[f"u{word}"] = typed(f"unsigned {word}", f"TYPE_UINT{bits}_T")
    ELEMENTS[f"int{bits}"] = typed(f"int{bits}_t", f"TYPE_INT{bits}_T", word)
    ELEMENTS[f"uint{bits}"] = typed(f"uint{bits}_t", f"TYPE_UINT{bits}_T", f"unsigned {word}")
for bits in (8, 16, 32, 64, 128):
    ELEMENTS[str(bits)] = Element("void", "TYPE_BYTE", str(bits // 8), "")


class Row(NamedTuple):
    result: str
    name: str
    parameters: List[str]
    body: str
    types: List[str]
    forms: List[bool]  # whether each takes a context
    is_generic: bool

    @property
    def generic_name(self) -> str:
        return "shmem_" + self.name.replace("@", "")


class Routine(NamedTuple):
    row: Row
    type_name: str
    takes_context: bool

    @property
    def element(self) -> Element:
        return ELEMENTS[self.type_name.replace("x:", "")]

    @property
    def name(self) -> str:
        name, word = self.row.name, self.type_name.replace("x:", "")
        if name.startswith("="):
            return name[1:]
        prefix = ("shmemx_" if word != self.type_name else "shmem_") + "ctx_" * self.takes_context
        if not self.element.same_as:
            return prefix + name.replace("@", word)
        return prefix + f"{word}_" * (word != "untyped") + name.replace("@", "")

    @property
    def parameters(self) -> List[str]:
        return ["shmem_ctx_t ctx"] * self.takes_context + self.row.parameters

    @property
    def arguments(self) -> List[str]:
        return [re.split("[ *]", each)[-1] for each in self.parameters]

    def with_type(self, text: str, c_type: str = "") -> str:
        return re.sub(r"\bT\b", c_type or self.element.c_type, text)

    def prototype(self, name: str, c_type: str = "") -> str:
        return self.with_type(f"{self.row.result}{name}({', '.join(self.parameters) or 'void'})", c_type)


def read_rows() -> Iterator[Row]:
    sets: Dict[str, List[str]] = {}
    heading: List[str] = []

    def expand(words: str) -> List[str]:
        return [each for word in words.split() for each in sets.get(word, [word])]

    for line in re.sub(r"\n +", " ", re.sub("#.*", "", TABLE.read_text())).splitlines():
        row = re.fullmatch(r"(\w+ \**)(\S+)\((.*?)\) = ?(.*)", line)
        if line.startswith("["):
            heading = expand(line.strip("[]"))
        elif row:
            types = [word for word in heading if word not in ("ctx", "generic")] or [""]
            parameters = [each for each in row.group(3).split(", ") if each != "void"]
            before, words, after = (re.split("[{}]", row.group(2)) + ["", ""])[:3]
            for word in words.split(","):
                name, body = before + word + after, row.group(4).replace("$", word.upper())
                forms = [False, True] if "ctx" in heading else [False]
                yield Row(row.group(1), name, parameters, body, types, forms, "generic" in heading)
        elif line:
            name, words = line.split(" = ")
            sets[name] = expand(words)


ROWS = list(read_rows())
ROUTINES = [
    Routine(row, name, form) for row in ROWS for name in row.types for form in row.forms if not (form and "x:" in name)
]
GENERIC_NAMES = {row.generic_name for row in ROWS if row.is_generic}


def distinct_routines(row: Row, takes_context: bool) -> List[Routine]:
    """One for each type that the language tells apart."""
    routines = (Routine(row, name, takes_context) for name in reversed(row.types) if not re.match("x:|untyped", name))
    return list({each.element.same_as: each for each in routines if each.element.same_as}.values())


def generic_macros(row: Row) -> Iterator[str]:
    """The number of arguments tells whether the first is a context."""
    name = row.generic_name
    forms: List[Tuple[str, bool]] = [(name, False)]
    if len(row.forms) > 1:
        forms = [(f"{name}_with_ctx_", True), (f"{name}_without_ctx_", False)]
        padding = "0, " * (8 - len(row.parameters) - 1)
        choice = f"SHMEM_NINTH_({padding}__VA_ARGS__, {forms[0][0]}, {forms[1][0]}, 0)"
        yield f"#define {name}(...) {choice}(__VA_ARGS__)"
    selector = next(each for each in row.parameters if "T *" in each).split("*")[-1]
    for macro, takes_context in forms:
        routines = distinct_routines(row, takes_context)
        arguments = ", ".join(routines[0].arguments)
        cases = ", ".join(f"{each.element.same_as}: {each.name}" for each in routines)
        yield f"#define {macro}({arguments}) _Generic(*({selector}), {cases})({arguments})"


def overloads(row: Row) -> Iterator[str]:
    for each in (each for form in row.forms for each in distinct_routines(row, form)):
        names = [row.generic_name] * row.is_generic
        for name in names:
            yield f"inline {each.prototype(name)} {{ return {each.name}({', '.join(each.arguments)}); }}"
        if "complex" in each.type_name:
            cast = [re.sub(r"(.*T \*)(\w+)|.*[ *](\w+)", cast_argument, parameter) for parameter in each.parameters]
            for name in [*names, each.name]:
                prototype = each.prototype(name, f"std::complex<{each.element.c_type.split()[0]}>")
                yield f"inline {prototype} {{ return {each.name}({each.with_type(', '.join(cast))}); }}"


def cast_argument(parameter: "re.Match[str]") -> str:
    return parameter.group(3) or f"reinterpret_cast<{parameter.group(1)}>({parameter.group(2)})"


def header(name: str, included: str, prefix: str, routines: List[Routine], ending: List[str]) -> str:
    guard = f"DUNLIN_{name.upper()}_H"
    lines = [f"#ifndef {guard}", f"#define {guard}", f'#include "{included}"', "SHMEM_BEGIN_C_"]
    for each in routines:
        declaration = f"{each.prototype(prefix + each.name)};"
        is_overloaded = prefix + each.name in GENERIC_NAMES
        lines += ["#ifndef __cplusplus", declaration, "#endif"] if is_overloaded else [declaration]
    return "\n".join([*lines, "SHMEM_END_C_", *ending, "#endif"])


def generic_forms() -> List[str]:
    lines = ["#ifdef __cplusplus", 'extern "C++" {', "#include <complex>"]
    lines += ["inline int shmem_sync(shmem_team_t team) { return shmem_team_sync(team); }"]
    lines += [line for row in ROWS for line in overloads(row)]
    lines += ["}", "#elif defined __STDC_VERSION__ && __STDC_VERSION__ >= 201112L"]
    lines += ["#define SHMEM_NINTH_(a, b, c, d, e, f, g, h, ninth, ...) ninth"]
    choice = "SHMEM_NINTH_(0, 0, 0, 0, __VA_ARGS__, shmem_sync, 0, 0, shmem_team_sync, 0)"
    lines += [f"#define shmem_sync(...) {choice}(__VA_ARGS__)"]
    return [*lines, *(line for row in ROWS if row.is_generic for line in generic_macros(row)), "#endif"]


def definition(routine: Routine) -> str:
    row, element = routine.row, routine.element
    call = re.sub(r"^(\w+)\(", r"dunlin_shmem_\1(ENTRY, ", row.body).replace(", )", ")")
    if "ctx" not in routine.arguments:
        call = re.sub(r"\bctx\b", "SHMEM_CTX_DEFAULT", call)
    body = f"T result; {call}; return result;" if "result" in call else f"{'return ' * (row.result != 'void ')}{call};"
    facts = f'"{routine.name}", {element.size}, {element.builtin}, {int(routine.name.endswith("_nbi"))}'
    body = f"static const struct routine routine = {{{facts}}}; {routine.with_type(body)}" if call else ""
    return f"EXPORT {routine.prototype('p' + routine.name)} {{ {body} }}\nEXPORT_ALIAS({routine.name});"


def main() -> None:
    build = build_folder(__doc__)
    # "my_pe" and "num_pes" are the names of many programs' own variables.
    declared = [each for each in ROUTINES if each.name not in ("my_pe", "num_pes")]
    extensions = [each for each in declared if each.name.startswith("shmemx_")]
    standard = [each for each in declared if not each.name.startswith("shmemx_")]
    headers = {
        "shmem.h": header("shmem", "shmem-types.h", "", standard, generic_forms()),
        "pshmem.h": header("pshmem", "shmem.h", "p", declared, []),
        "shmemx.h": header("shmemx", "shmem.h", "", extensions, []),
        "mpp/shmem.h": '#include "../shmem.h"',
        "mpp/shmemx.h": '#include "../shmemx.h"',
    }
    for folder in ("include", "lib/dunlin/openmpi/include", "lib/dunlin/mpich/include"):
        for name, text in headers.items():
            write(build / folder / name, text)
    write(build / "generated/shmem/bindings.c", "\n".join(['#include "shmem/binding.h"', *map(definition, ROUTINES)]))


if __name__ == "__main__":
    main()
