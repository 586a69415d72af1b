"""Writes the C functions behind Fortran's calls."""

from typing import List, Tuple

from .binding import Binding, is_hot
from .procedures import Parameter, Procedure, procedures

# Calls that use a buffer's address, or a single element, and never its shape.
ADDRESS_ONLY = ("Get_address", "Free_mem", "Win_detach", "Fetch_and_op", "Compare_and_swap")
KEPT_WHOLE = ("Win_create", "Win_attach", "Psend_init", "Precv_init")


def fortran_procedures() -> List[Procedure]:
    return [each for each in procedures() if each.chapter != "tools"]


def has_buffer(procedure: Procedure) -> bool:
    return any(p.kind == "buffer" or (p.kind == "pool" and not p.is_written) for p in procedure.parameters)


def f08_forms(procedure: Procedure) -> List[Procedure]:
    """A large form that has the same kinds as the classic one is left out."""
    if procedure.flags & {"no_f08", "removed"}:
        return []
    differs = any(
        p.kind in ("count", "displacement", "User_function", "Datarep_conversion_function")
        for p in procedure.parameters
    )
    return procedure.forms() if differs else [procedure]


def offered_f08_forms(abi: str) -> List[Procedure]:
    """Open MPI's module has no large counts."""
    return [form for each in fortran_procedures() for form in f08_forms(each) if abi != "openmpi" or not form.large]


def has_descriptors(abi: str) -> bool:
    """Open MPI's mpi_f08 passes a buffer's address alone."""
    return abi != "openmpi"


def needs_own_entry(form: Procedure, abi: str) -> bool:
    """Whether mpi_f08 cannot share mpif.h's function."""
    gives_pool = any(p.kind == "pool" and p.is_written for p in form.parameters)
    return gives_pool or form.large or (has_buffer(form) and has_descriptors(abi))


def entry_name(form: Procedure, f08: bool) -> str:
    return f"{form.name.lower()}{'_c' * form.large}{'_f08' * f08}"


class FortranBinding(Binding):
    """A call from mpif.h or `use mpi`. Every argument is an address, and the strings' lengths come last."""

    language = "IN_FORTRAN"
    invoke_prefix = "invoke_fortran"
    result_type = "void"

    def __init__(self, procedure: Procedure) -> None:
        self.lengths: List[str] = []
        super().__init__(procedure)
        self.declared += ["int *ierror", *self.lengths]

    def declare(self, p: Parameter, c_type: str) -> str:
        return f"*{self.declare_pointer(p, c_type)}"

    def declare_string(self, p: Parameter) -> str:
        self.lengths.append(f"size_t {p.name}_length")
        return f"{self.declare_pointer(p, 'char')}, {p.name}_length"

    def value(self, name: str) -> str:
        return f"*{name}_"

    def require(self, p: Parameter) -> None:
        pass

    def read_guard(self, p: Parameter) -> str:
        return f"*{p.name}_"

    def handle_type(self, kind: str) -> str:
        return "int"

    def finish(self, code: str) -> str:
        return f"{{ give_code(ierror, {code}); return; }}"

    def pass_on(self, call: str) -> str:
        return f"{call}; return;"

    def is_wide(self, p: Parameter) -> bool:
        return super().is_wide(p) and "removed" not in self.procedure.flags

    def convert(self, p: Parameter) -> str:
        return "0" if p.presence == "c_only" else super().convert(p)

    def convert_buffer(self, p: Parameter) -> str:
        return f"buffer_from_fortran({self.declare_pointer(p)})"

    def convert_weights(self, p: Parameter) -> str:
        return f"weights_from_fortran({self.declare_pointer(p)})"

    def convert_errcodes(self, p: Parameter) -> str:
        return f"(struct spawn_codes){{errcodes_from_fortran({self.declare_pointer(p)}), ABI_ERR_SPAWN}}"

    def convert_pool(self, p: Parameter) -> str:
        if not p.is_written:
            return f"pool_from_fortran({self.declare_pointer(p)})"
        self.declare_pointer(p, "UNUSED void")
        return "&(void *){NULL}"

    def convert_index(self, p: Parameter) -> str:
        self.after.append(f"{self.declare(p, 'int')} = index_to_fortran({p.name}_core);")
        return self.local(p, "int ", "MPI_UNDEFINED")

    def convert_array(self, p: Parameter) -> str:
        if p.kind == "index":
            self.after.append(f"indices_to_fortran(result, {p.name}_, {p.length}_);")
        return super().convert_array(p)

    def convert_state(self, p: Parameter) -> str:
        # Programs expect a generalized request's callbacks to get the very variable, as in the other MPIs.
        if self.procedure.name == "Grequest_start":
            return f"(intptr_t){self.declare_pointer(p)}"
        return self.declare(p, "int" if p.kind == "int_state" else "intptr_t")

    def convert_attribute(self, p: Parameter) -> str:
        small = p.kind == "int_attribute"
        given = self.declare(p, "int" if small else "intptr_t")
        if p.is_written:
            return self.attribute_result(p, "attribute_to_fortran")
        member = "ATTRIBUTE_INT, .integer" if small else "ATTRIBUTE_ADDRESS, .address"
        return f"(struct attribute_value){{.form = {member} = {given}}}"

    def status_pointer(self, p: Parameter) -> str:
        self.before.append(f"struct abi_status *{p.name}_given = status_from_fortran({self.declare_pointer(p)});")
        return f"{p.name}_given"

    def copied(self, p: Parameter, c_type: str, expression: str) -> str:
        self.before.append(f"SCOPED {c_type}{p.name}_core = {expression};")
        return f"{p.name}_core"

    def convert_string(self, p: Parameter) -> str:
        given = self.declare_string(p)
        if p.is_written:
            return self.string_result(p, f"string_to_fortran({given}, {p.name}_core)")
        keeps_blanks = self.procedure.name.endswith(("_set_name", "_error_string"))
        return self.copied(p, "char *", f"{'name' if keeps_blanks else 'string'}_from_fortran({given})")

    def convert_room(self, p: Parameter) -> str:
        self.before.append(f"int {p.name}_core = room_from_fortran({self.declare(p, 'int')});")
        self.on_success.append(f"{self.if_found()}*{p.name}_ = {p.name}_core - 1;")
        return f"&{p.name}_core"

    def if_found(self) -> str:
        return "if (flag_core) " * any(p.name == "flag" for p in self.procedure.parameters)

    def convert_text(self, p: Parameter) -> str:
        """The parameter before it gives its room."""
        parameters = self.procedure.parameters
        room = self.value(parameters[parameters.index(p) - 1].name)
        write = f"string_to_fortran({self.declare_string(p)}, {p.name}_core);"
        self.on_success.insert(0, f"{self.if_found()}if ({room} > 0) {write}")
        return self.copied(p, "char *", f"allocate_zeroed(larger({room}, 0) + 1, 1)")

    def convert_strings(self, p: Parameter) -> str:
        return self.copied(p, "char **", f"argv_from_fortran({self.declare_string(p)}, {self.at_root('1')})")

    def convert_commands(self, p: Parameter) -> str:
        return self.copied(p, "char **", f"commands_from_fortran({self.declare_string(p)}, {self.at_root('*count_')})")

    def convert_argvs(self, p: Parameter) -> str:
        return self.copied(p, "char ***", f"argvs_from_fortran({self.declare_string(p)}, {self.at_root('*count_')})")

    def callback_function(self, p: Parameter) -> str:
        return f"conversion_from_fortran({p.name}_)" if "conversion" in p.kind else f"{p.name}_"

    def invoke(self, p: Parameter, role: str) -> str:
        return super().invoke(p, f"int_{role}" if p.kind in ("Copy_function", "Delete_function") else role)


def buffer_use(procedure: Procedure, p: Parameter) -> str:
    """What a call does with an array section: "whole", "address", "staged" or "described"."""
    if procedure.name in KEPT_WHOLE or p.kind == "pool":
        return "whole"
    if procedure.name in ADDRESS_ONLY or procedure.name.endswith("_end"):
        return "address"
    has_type = [each.kind for each in following(procedure, p)] == ["count", "datatype"]
    return "described" if has_type and procedure.chapter != "collectives" else "staged"


def following(procedure: Procedure, buffer: Parameter) -> Tuple[Parameter, ...]:
    """The two parameters that may be its count and datatype."""
    return procedure.parameters[procedure.parameters.index(buffer) + 1 :][:2]


def gives_request(procedure: Procedure) -> bool:
    return any(p.kind == "request" for p in procedure.parameters)


def may_stage(procedure: Procedure) -> bool:
    """One-sided and split calls go on after they return, with no request to hold a copy."""
    return gives_request(procedure) or not (procedure.chapter == "windows" or "_begin" in procedure.name)


def declare_section(procedure: Procedure, buffer: Parameter) -> str:
    use = f".written = {int(buffer.is_written)}, .has_request = {int(gives_request(procedure))}"
    return f"struct section {buffer.name}_section = {{.array = {buffer.name}_, {use}}};"


class F08Binding(FortranBinding):
    """A call from `use mpi_f08`, whose buffers come as descriptors. See src/fortran/section.h."""

    def __init__(self, procedure: Procedure) -> None:
        self.described: List[Tuple[str, str, str]] = []  # each buffer that has a count and a datatype
        super().__init__(procedure)
        for buffer, count, datatype in self.described:
            describe = (
                f"section_describe(&{buffer}_section, {int(may_stage(procedure))}, &{count}_core, &{datatype}_core)"
            )
            self.checks.append((f"descriptor_rank({buffer}_) && (result = {describe})", ""))

    def whole(self, p: Parameter) -> str:
        self.checks.append((f"result = section_check_whole({p.name}_)", ""))
        return f"{self.declare_pointer(p, 'struct descriptor')}->base"

    def convert_buffer(self, p: Parameter) -> str:
        use, section = buffer_use(self.procedure, p), f"{p.name}_section"
        if use == "whole":
            return f"buffer_from_fortran({self.whole(p)})"
        given = self.declare_pointer(p, "struct descriptor")
        if use == "address":
            return f"buffer_from_fortran({given}->base)"
        self.before.append(declare_section(self.procedure, p))
        self.cleanup.append(f"section_end(&{section}, {'request_core' if gives_request(self.procedure) else 'NULL'});")
        if use == "staged":
            return f"buffer_from_fortran(section_stage(&{section}))"
        count, datatype = following(self.procedure, p)
        self.described.append((p.name, count.name, datatype.name))
        return f"buffer_from_fortran(section_address(&{section}))"

    def convert_number(self, p: Parameter) -> str:
        value = super().convert_number(p)
        if all(p.name != count for _, count, _ in self.described):
            return value
        self.before.append(f"int64_t {p.name}_core = {value};")
        return f"{p.name}_core"

    def convert_pool(self, p: Parameter) -> str:
        if not p.is_written:
            return f"pool_from_fortran({self.whole(p)})"
        self.on_success.append(f"{self.declare(p, 'void *')} = pool_to_fortran({p.name}_core);")
        return self.local(p, "void *", "NULL")


def entries(abi: str) -> List[Tuple[Procedure, bool]]:
    """Each function to define, and whether it is for mpi_f08 alone."""
    own = [(form, True) for form in offered_f08_forms(abi) if needs_own_entry(form, abi)]
    return [(each, False) for each in fortran_procedures()] + own


def direct_binding(form: Procedure, f08: bool) -> FortranBinding:
    return F08Binding(form) if f08 else FortranBinding(form)


def bindings_source(abi: str, hot: bool) -> str:
    lines = [f'#include "fortran/{name}.h"' for name in ("callbacks", "convert", "section")]
    for form, f08 in entries(abi):
        if is_hot(form) == hot:
            binding = direct_binding(form, f08)
            name = f"dunlin_fortran_{entry_name(form, f08)}"
            lines += binding.definition(f"EXPORT void {name}({', '.join(binding.declared)})")
    return "\n".join(lines)
