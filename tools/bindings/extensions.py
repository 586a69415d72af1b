"""Writes the C functions of spec/extensions.txt."""

from typing import List

from .binding import OWNERS, Binding
from .procedures import Parameter, Procedure, extension_forms


class ExtensionBinding(Binding):
    def convert(self, p: Parameter) -> str:
        """An extension's own types reach the api function unconverted."""
        if p.is_own_type and not p.is_callback:
            return self.declare(p, "int") if p.direction == "in" else self.declare_pointer(p)
        return super().convert(p)


def refusal_call(procedure: Procedure, in_c: bool) -> str:
    """The whole of a call that only fails. It reads only the handle whose error handler gets the error."""
    kind, owner = "OBJECT_COMM", "ABI_COMM_NULL"
    for p in procedure.parameters:
        if p.kind in OWNERS and p.direction == "in":
            kind = f"OBJECT_{p.kind.upper()}"
            owner = f"(handle){p.name}_" if in_c else f"handle_translate(IN_FORTRAN, {kind}, *{p.name}_)"
    return f'call_unsupported("{procedure.c_name}", CALLER, {kind}, {owner}, "{procedure.lacks}")'


def refusal(procedure: Procedure) -> List[str]:
    """Every argument takes one register or stack slot, whatever its type."""
    declared = ", ".join(f"UNUSED intptr_t {p.name}_" for p in procedure.parameters)
    return [f"DEFINE_CALL(int, {procedure.c_name}, {declared}) {{ return {refusal_call(procedure, in_c=True)}; }}"]


def extensions_source(abi: str) -> str:
    lines = ['#include "abi/call.h"', '#include "abi/callbacks.h"', '#include "abi/convert.h"']
    for procedure in extension_forms(abi):
        if procedure.lacks:
            lines += refusal(procedure)
        elif "direct" not in procedure.flags:
            binding = ExtensionBinding(procedure)
            lines += binding.definition(f"DEFINE_CALL(int, {procedure.c_name}, {', '.join(binding.declared)})")
    return "\n".join(lines)
