"""Writes the bindings that make a Fortran call through its C function, for a profiling tool that replaced that."""

import re
from typing import Dict, List

from .binding import Binding
from .constants import OBJECTS
from .core import callback_role
from .fortran_binding import (
    FortranBinding,
    buffer_use,
    declare_section,
    direct_binding,
    entries,
    entry_name,
    following,
    gives_request,
    may_stage,
)
from .procedures import NUMBERS, Parameter, Procedure

# Kinds that reach the api functions as they reach C's.
STRINGS = ("string", "text", "room", "strings", "commands", "argvs")
CONVERTERS = {
    "buffer": "buffer_to_c",
    "pool": "pool_to_c",
    "weights": "weights_to_c",
    "status": "status_to_c",
    "errcodes": "errcodes_from_fortran",
}
PASSED_BY_ADDRESS = ("logical", "address", "ranges")


def goes_via_c(procedure: Procedure, abi: str) -> bool:
    """C's functions would store an attribute by C's rules. Open MPI also creates keys and handlers without them."""
    kinds = " ".join(p.kind for p in procedure.parameters)
    return not re.search("attribute|(attr|Copy|errhandler)_function" if abi == "openmpi" else "attribute", kinds)


class ViaC(FortranBinding):
    """`x_core` is what the C function gets for the parameter x. See src/fortran/via_c.h."""

    def __init__(self, procedure: Procedure, f08: bool) -> None:
        self.f08 = f08
        self.in_c = Binding(procedure)
        self.sections: List[str] = []
        self.conditions: List[str] = []  # on which the sections can be used
        self.replaced: Dict[str, str] = {}  # the counts and datatypes that a section may change
        self.callbacks: List[str] = []
        super().__init__(procedure)

    def value(self, name: str) -> str:
        return self.replaced.get(name, f"*{name}_")

    def at_root(self, count: str) -> str:
        return f"count_at_root_for_c(*comm_, *root_, {count})"

    def if_found(self) -> str:
        return super().if_found().replace("flag_core", "*flag_")

    def convert(self, p: Parameter) -> str:
        if not self.procedure.has(p):
            return ""
        if p.kind in STRINGS or p.presence == "c_only":
            return super().convert(p)
        if p.is_callback:
            return self.pass_callback(p)
        if p.kind == "pool" and p.is_written:
            self.on_success += [f"*{p.name}_ = pool_to_fortran(pool_from_abi({p.name}_core));"] * self.f08
            return self.local(p, "void *", "NULL")
        if p.kind in CONVERTERS:
            has_descriptor = self.f08 and p.kind in ("buffer", "pool")
            return f"{CONVERTERS[p.kind]}({self.section(p) if has_descriptor else f'{p.name}_'})"
        if p.kind in OBJECTS:
            return self.pass_handles(p) if p.is_array else self.pass_handle(p)
        return self.pass_integer(p)

    def pass_integer(self, p: Parameter) -> str:
        given = f"{p.name}_"
        is_narrower = p.kind in NUMBERS and self.is_wide(p) != self.in_c.is_wide(p)
        if p.kind == "index" and p.is_array:
            self.after.append(f"indices_to_fortran(status_from_abi(result), {given}, {p.length}_);")
        elif p.kind == "index":
            self.after.append(f"*{given} = index_to_fortran({p.name}_core);")
            return self.local(p, "int ", "MPI_UNDEFINED")
        elif is_narrower and p.is_array:
            return self.copied(p, "int64_t *", f"addresses_to_c({given}, *count_)")
        elif is_narrower and p.is_written:
            self.on_success.append(f"*{given} = narrow({p.name}_core);")
            return self.local(p, "int64_t ", "0")
        elif p.kind == "state":
            return self.convert_state(p)
        return given if p.is_array or p.is_written or p.kind in PASSED_BY_ADDRESS else self.value(p.name)

    def pass_handle(self, p: Parameter) -> str:
        kind = f"OBJECT_{p.kind.upper()}"
        value = f"null_handle(IN_C, {kind})" if p.direction == "out" else f"handle_to_c({kind}, {self.value(p.name)})"
        if p.direction == "in":
            return value
        self.after += [f"*{p.name}_ = handle_from_c({kind}, {p.name}_core);"] * p.is_written
        return self.local(p, f"{self.in_c.handle_type(p.kind)} ", value)

    def count_handles(self, p: Parameter) -> str:
        if p.length:
            return self.at_root(self.value(p.length)) if p.kind == "info" else self.value(p.length)
        if p.name == "array_of_datatypes":
            return "*max_datatypes_"
        if p.name == "array_of_types":
            return "*count_"
        sends = p.name == "sendtypes"
        if "neighbor" in self.procedure.name.lower():
            return f"count_blocks(*comm_, BLOCK_PER_{'DESTINATION' if sends else 'SOURCE'})"
        sendbuf = "sendbuf_->base" if self.f08 else "sendbuf_"
        return f"IS_SENTINEL((void *){sendbuf}, in_place) ? 0 : " * sends + "count_blocks(*comm_, BLOCK_PER_PEER)"

    def pass_handles(self, p: Parameter) -> str:
        kind, count = f"OBJECT_{p.kind.upper()}", self.count_handles(p)
        self.after += [f"handles_from_c({kind}, {p.name}_, {p.name}_core, {count});"] * p.is_written
        given = "NULL" if p.direction == "out" else f"{p.name}_"
        return self.copied(p, "handle *", f"handles_to_c({kind}, {given}, {count})")

    def pass_callback(self, p: Parameter) -> str:
        role = callback_role(p.kind)
        invokes = f"(user_function){self.in_c.invoke(p, role)}, (user_function){self.invoke(p, role)}"
        self.callbacks.append(f"{{{p.name}_, {invokes}}}")
        return self.callback_function(p)

    def section(self, p: Parameter) -> str:
        use, section = buffer_use(self.procedure, p), f"{p.name}_section"
        if use in ("whole", "address"):
            self.conditions += [f"!section_has_gaps({p.name}_)"] * (use == "whole")
            return f"{p.name}_->base"
        self.sections.append(section)
        self.before.append(declare_section(self.procedure, p))
        if use == "staged":
            return f"section_stage_for_c(&{section})"
        count, datatype = (each.name for each in following(self.procedure, p))
        self.before.append(f"int64_t {count}_used = *{count}_; int {datatype}_used = *{datatype}_;")
        self.replaced.update({count: f"{count}_used", datatype: f"{datatype}_used"})
        arguments = f"&{section}, {int(may_stage(self.procedure))}, &{count}_used, &{datatype}_used"
        self.conditions.append(f"section_describe_for_c({arguments})")
        return f"section_address(&{section})"

    def end_sections(self, request: str) -> List[str]:
        return [f"section_end_for_c(&{section}, {request});" for section in self.sections]

    def source(self) -> List[str]:
        direct = f"dunlin_fortran_{entry_name(self.procedure, self.f08)}"
        declared = ", ".join(direct_binding(self.procedure, self.f08).declared)
        no_request = "FORTRAN_REQUEST_NULL"
        c_type = f"int (*function)({', '.join(self.in_c.declared) or 'void'})"
        lines = [f"{c_type} = (__typeof__(function))chosen_c_function;", *self.before]
        if self.conditions:
            passed = ", ".join(re.findall(r"(\w+)(?:,|$)", declared))
            fall_back = " ".join([*self.end_sections(no_request), f"{direct}({passed}); return;"])
            lines += [f"EXPORT void {direct}({declared});", f"if (!({' && '.join(self.conditions)})) {{ {fall_back} }}"]
        arguments = filter(None, self.arguments[: len(self.procedure.parameters)])
        call = f"int result = function({', '.join(arguments)});"
        if self.callbacks:
            listed = f"(const struct other_callback[]){{{', '.join(self.callbacks)}, {{0}}}}"
            call = f"other_callbacks = {listed}; {call} other_callbacks = NULL;"
        lines += [call, *self.after, *[f"if (!result) {{ {' '.join(self.on_success)} }}"] * bool(self.on_success)]
        lines += [
            *self.end_sections("*request_" if gives_request(self.procedure) else no_request),
            "give_code(ierror, result);",
        ]
        heading = f"EXPORT void {direct}_via_c({declared})"
        return ["", heading, "{", *(f"    {line}" for line in lines), "}"]


def via_c_source(abi: str) -> str:
    lines = ['#include "fortran/callbacks.h"', '#include "fortran/via_c.h"']
    for form, f08 in entries(abi):
        if goes_via_c(form, abi):
            lines += ViaC(form, f08).source()
    return "\n".join(lines)
