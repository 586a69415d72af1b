"""Writes the Fortran forms of spec/extensions.txt, most of which only prebuilt programs call."""

from typing import List, Tuple

from .extensions import refusal_call
from .fortran_binding import direct_binding, needs_own_entry
from .procedures import Procedure, extension_forms

# Fortran's form of each kind of `direct` call, by the start of its name. MPICH gives a query's answer in ierror.
DIRECT = {
    "Query_": "int P{c}(void);\nEXPORT void {name}(int *answer) {{ give_code(answer, P{c}()); }}",
    "GPU_": "int P{c}(int, int *);\n"
    "EXPORT void {name}(int *kind, int *answer, int *ierror) {{ give_code(ierror, P{c}(*kind, answer)); }}",
    "Request_": "int P{c}(handle);\nEXPORT int {name}(int *request) {{ return P{c}(*request); }}",
}


def fortran_extensions(abi: str) -> List[Procedure]:
    """Those that take a callback or a C structure have no Fortran form. A stream is an integer."""
    result = []
    for each in extension_forms(abi):
        if abi == "standard" and not each.name.startswith("Comm_"):
            continue
        parameters = tuple(p._replace(kind="int") if p.kind == "MPIX_Stream" else p for p in each.parameters)
        if each.prefix == "MPIX" and not any(p.is_own_type or p.is_callback for p in parameters):
            result.append(each._replace(parameters=parameters))
    return result


def recovery_calls() -> List[Procedure]:
    """The extensions that the modules have interfaces for."""
    return fortran_extensions("standard")


def entry_name(form: Procedure, f08: bool) -> str:
    return f"{form.c_name.lower()}{'_f08' * f08}"


def has_own_f08_entry(form: Procedure, abi: str) -> bool:
    return not form.lacks and needs_own_entry(form, abi)


def entries(abi: str) -> List[Tuple[Procedure, bool]]:
    forms = fortran_extensions(abi)
    return [(form, False) for form in forms] + [(form, True) for form in forms if has_own_f08_entry(form, abi)]


def extensions_source(abi: str) -> str:
    lines = []
    for form, f08 in entries(abi):
        name = f"dunlin_fortran_{entry_name(form, f08)}"
        if form.lacks:
            declared = ", ".join([*(f"UNUSED const int *{p.name}_" for p in form.parameters), "int *ierror"])
            lines.append(f"EXPORT void {name}({declared}) {{ give_code(ierror, {refusal_call(form, in_c=False)}); }}")
        elif "direct" in form.flags:
            template = next(text for start, text in DIRECT.items() if form.name.startswith(start))
            lines.append(template.format(c=form.c_name, name=name))
        else:
            binding = direct_binding(form, f08)
            lines += binding.definition(f"EXPORT void {name}({', '.join(binding.declared)})")
    return "\n".join(["", *lines])
