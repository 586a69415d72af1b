"""Writes the C function that stands between a program's call and its api function.

In it, `x_` is what the program passed for the parameter x, and `x_core` is what the api function gets.
"""

import re
from typing import List, Tuple

from .constants import OBJECTS
from .core import TOOL_HANDLES, callback_role
from .procedures import LARGE_CALLBACKS, NUMBERS, Parameter, Procedure, all_forms
from .routes import route
from .values import ENUMERATIONS, FLAG_SETS

TRANSLATED = {*ENUMERATIONS, *FLAG_SETS, "darg"}
OWNERS = ("comm", "window", "file", "session")
FAMILIES = {"Win": "window", "File": "file", "Session": "session", "Register": "file"}
MAIN_WORKERS_CHAPTERS = {"messages", "collectives", "datatypes", "windows", "files"}

# Pointers that need no conversion.
REQUIRED_POINTERS = {"logical", "address"}
OPTIONAL_POINTERS = {"pointer", "data", "text", "strings", "commands", "argvs", "argc", "argv", "ranges"}

# A hot call has two bodies. The quick one needs an open gate, and hands over to the gated one otherwise, so that
# no argument has to be kept across the taking of a lock.
Way = str  # "only", "quick" or "gated"

OUTCOUNT = "outcount_of(result, outcount_)"


class Binding:
    """A call from C. Each `convert_` method adds the pieces for one kind of parameter.

    `convert` finds the method by the name of the kind, and each gives the argument for the api function.
    """

    language = "IN_C"
    invoke_prefix = "invoke_c"
    result_type = "int"

    def __init__(self, procedure: Procedure) -> None:
        self.procedure = procedure
        self.inline = "_inline" if is_hot(procedure) else ""
        self.declared: List[str] = []
        self.before: List[str] = []
        self.checks: List[Tuple[str, str]] = []  # a condition, and the failure that it means
        self.after: List[str] = []  # if the api function was called, whatever it returned
        self.on_success: List[str] = []
        self.cleanup: List[str] = []  # also if a check failed
        self.arguments = [self.convert(parameter) for parameter in procedure.parameters]
        if "tells_form" in procedure.flags:
            self.arguments.append(str(procedure.large).lower())

    def declare(self, p: Parameter, c_type: str) -> str:
        """Adds a scalar, and gives the expression for its value."""
        by_address = p.direction != "in"
        self.declared.append(f"{c_type} {'*' * by_address}{p.name}_")
        return f"{'*' * by_address}{p.name}_"

    def declare_pointer(self, p: Parameter, c_type: str = "void") -> str:
        self.declared.append(f"{c_type} *{p.name}_")
        return f"{p.name}_"

    def value(self, name: str) -> str:
        """An integer parameter that is only read."""
        return f"{name}_"

    def require(self, p: Parameter) -> None:
        self.checks.append((f"!{p.name}_", f'explain_null_argument("{p.name}")'))

    def read_guard(self, p: Parameter) -> str:
        """Pointers are read before they are checked."""
        return f"{p.name}_ ? *{p.name}_ : 0"

    def write(self, p: Parameter, steps: List[str], expression: str) -> None:
        """Gives a result to the program."""
        optional = p.mark == "?" and self.procedure.chapter == "tools"
        if not optional:
            self.require(p)
        steps.append(f"{f'if ({p.name}_) ' * optional}*{p.name}_ = {expression};")

    def local(self, p: Parameter, c_type: str, value: str) -> str:
        """Adds the variable for the api function to write, and gives its address."""
        self.before.append(f"{c_type}{p.name}_core = {value};")
        return f"&{p.name}_core"

    def convert(self, p: Parameter) -> str:
        if p.presence == "hidden":
            return "&(int64_t){0}"
        if not self.procedure.has(p):
            return "(struct numbers){0}" if p.is_array else "0"
        if p.is_callback:
            return self.convert_callback(p)
        if p.is_array:
            return self.convert_array(p)
        method = getattr(self, "convert_" + re.sub("^int_", "", p.kind), None)
        if method:
            return str(method(p))
        if p.kind in OBJECTS:
            return self.convert_object(p)
        if p.kind in NUMBERS:
            return self.convert_number(p)
        if p.kind in TOOL_HANDLES:
            return self.convert_tool_handle(p)
        if p.kind in REQUIRED_POINTERS:
            self.require(p)
            return self.declare_pointer(p)
        return self.declare_pointer(p) if p.kind in OPTIONAL_POINTERS else self.convert_enumeration(p)

    def handle_type(self, kind: str) -> str:
        return {"file": "intptr_t", "keyval": "int"}.get(kind, "handle")

    def convert_object(self, p: Parameter) -> str:
        which, core = f"{self.language}, OBJECT_{p.kind.upper()}", f"{p.name}_core"
        given = self.declare(p, self.handle_type(p.kind))
        if p.is_written:
            self.write(p, self.after, f"handle_of{self.inline}({which}, {core})")
        elif p.direction == "ref":
            self.require(p)
        if p.direction == "out":
            self.before.append(f"struct {p.kind} *{core} = NULL;")
            return f"{p.name}_ ? &{core} : NULL" if p.mark else f"&{core}"
        read = given if p.direction == "in" else self.read_guard(p)
        self.before.append(f"struct {p.kind} *{core} = object_of{self.inline}({which}, {read});")
        if p.mark != "~":
            allowed = f" && {given} != null_handle({which})" if p.mark or p.kind == "info" else ""
            self.checks.append((f"!{core}{allowed}", f'explain_bad_handle({which}, {given}, "{p.name}")'))
        return f"&{core}" if p.is_written else core

    def is_wide(self, p: Parameter) -> bool:
        return NUMBERS[p.kind][self.procedure.large] != "int"

    def convert_number(self, p: Parameter) -> str:
        given = self.declare(p, "int64_t" if self.is_wide(p) else "int")
        if not p.is_written:
            translated = p.kind == "view_offset" or (p.kind == "partition_count" and not self.procedure.large)
            return f"{p.kind}_from_abi({given})" if translated else given
        if self.is_wide(p):
            return self.in_place(p)
        self.write(p, self.on_success, f"narrow({p.name}_core)")
        return self.local(p, "int64_t ", self.read_guard(p) if p.direction == "inout" else "0")

    def in_place(self, p: Parameter) -> str:
        if not p.mark:
            self.require(p)
        return f"{p.name}_"

    def convert_int(self, p: Parameter) -> str:
        given = self.declare(p, "int")
        return self.in_place(p) if p.is_written else given

    def convert_index(self, p: Parameter) -> str:
        return self.convert_int(p)

    def convert_enumeration(self, p: Parameter) -> str:
        given = self.declare(p, "int")
        if not p.is_written:
            return f"{p.kind}_from_abi({given})"
        self.write(p, self.on_success, f"{p.kind}_to_abi({p.name}_core)")
        return self.local(p, "int ", "0")

    def convert_bool(self, p: Parameter) -> str:
        given = self.declare(p, "int")
        if not p.is_written:
            return f"{given} != 0"
        self.write(p, self.after, f"{p.name}_core")
        return self.local(p, "bool ", "false")

    def convert_tool_handle(self, p: Parameter) -> str:
        given = self.declare(p, "void *")
        if p.is_written:
            return self.in_place(p)
        return f"pvar_handle_from_abi({given})" if p.kind == "pvar_handle" else given

    def convert_buffer(self, p: Parameter) -> str:
        given = self.declare_pointer(p)
        return given if self.procedure.meaning == "Get_address" else f"buffer_from_abi({given})"

    def convert_weights(self, p: Parameter) -> str:
        return f"weights_from_abi({self.declare_pointer(p)})"

    def convert_pool(self, p: Parameter) -> str:
        given = self.declare(p, "void *")
        if not p.is_written:
            return f"pool_from_abi({given})"
        self.write(p, self.on_success, f"pool_to_abi({p.name}_core)")
        return self.local(p, "void *", "NULL")

    def convert_errcodes(self, p: Parameter) -> str:
        return f"(struct spawn_codes){{{self.declare_pointer(p)}, ABI_ERR_SPAWN}}"

    def convert_state(self, p: Parameter) -> str:
        return self.declare(p, "intptr_t")

    def attribute_result(self, p: Parameter, view: str) -> str:
        key = next(each.name for each in self.procedure.parameters if each.kind == "keyval")
        self.require(p)
        self.on_success.append(f"if (flag_core) *{p.name}_ = {view}(attribute_translate({key}_core, {p.name}_core));")
        return self.local(p, "const struct attribute_value *", "NULL")

    def convert_attribute(self, p: Parameter) -> str:
        given = self.declare(p, "void *")
        if p.is_written:
            return self.attribute_result(p, "attribute_to_c")
        return f"(struct attribute_value){{.form = ATTRIBUTE_POINTER, .pointer = {given}}}"

    def convert_string(self, p: Parameter) -> str:
        if not p.mark:
            self.require(p)
        given = self.declare_pointer(p, "char")
        if not p.is_written:
            return given
        return self.string_result(p, f"give_string({p.name}_core, {given}, {str(p.length).replace('MPI_', 'ABI_')})")

    def string_result(self, p: Parameter, write: str) -> str:
        self.before.append(f"char {p.name}_core[{p.length} + 1]; {p.name}_core[0] = 0;")
        has_length = any(each.kind == "length" for each in self.procedure.parameters)
        self.on_success.append(f"{'*resultlen_ = ' * has_length}{write};")
        return f"{p.name}_core"

    def convert_room(self, p: Parameter) -> str:
        return self.convert_int(p)

    def convert_length(self, p: Parameter) -> str:
        return self.convert_int(p)

    def status_pointer(self, p: Parameter) -> str:
        return self.declare_pointer(p, "struct abi_status")

    def convert_status(self, p: Parameter) -> str:
        given, core = self.status_pointer(p), f"{p.name}_core"
        self.before.append(f"struct message_status {core};")
        if p.direction == "out":
            self.after.append(f"if (!status_is_ignored({given})) status_write{self.inline}({given}, &{core});")
            return f"status_prepare({given}, &{core})"
        self.checks.append((f"status_is_ignored({given})", "explain_ignored_status()"))
        if p.is_written:
            self.on_success.append(f"status_write({given}, &{core});")
        return f"({core} = status_read({given}), &{core})"

    def convert_callback(self, p: Parameter) -> str:
        role = callback_role(p.kind)
        self.declared.append(f"user_function {p.name}_")
        if role in ("error", "reduce", "extent"):
            self.require(p)
        invoke = f"CHOOSE_INVOKE({p.name}_, {self.invoke(p, role)})"
        return f"(struct {role}_callback){{{self.callback_function(p)}, {invoke}}}"

    def callback_function(self, p: Parameter) -> str:
        return f"{p.name}_"

    def invoke(self, p: Parameter, role: str) -> str:
        owner = f"{p.kind.split('_')[0].lower()}_" if role == "error" else ""
        return f"{self.invoke_prefix}_{owner}{role}{'_large' * (self.procedure.large and p.kind in LARGE_CALLBACKS)}"

    def scratch(self, p: Parameter) -> str:
        self.before.append(f"struct scratch {p.name}_scratch;")
        self.cleanup.append(f"scratch_free(&{p.name}_scratch);")
        return f"&{p.name}_scratch"

    def has_parameter(self, name: str) -> bool:
        return any(p.name == name for p in self.procedure.parameters)

    def finished_requests(self) -> str:
        """The last two arguments of requests_write."""
        if self.has_parameter("outcount"):
            return f"array_of_indices_, {OUTCOUNT}"
        if self.has_parameter("index"):
            return f"result ? NULL : {'index_' if self.language == 'IN_C' else '&index_core'}, 1"
        return "NULL, 0"

    def convert_array(self, p: Parameter) -> str:
        given = self.status_pointer(p) if p.kind == "status" else self.declare_pointer(p)
        if p.kind in NUMBERS:
            return f"(struct numbers){{{given}, {str(self.is_wide(p)).lower()}}}"
        if p.kind == "datatype":
            return f"(struct datatypes){{{given}, &datatypes_accesses[{self.language}]}}"
        if p.kind not in ("request", "status", "info", *TRANSLATED):
            return given
        core, count, scratch = (f"{p.name}_core", self.value(str(p.length)), self.scratch(p))
        if p.kind == "request":
            self.before.append(f"struct request **{core} = scratch_array({scratch}, {count}, sizeof *{core});")
            self.checks.append((f"result = requests_read({self.language}, {given}, {count}, {core})", ""))
            which = self.finished_requests()
            self.after += [f"requests_write({self.language}, {given}, {count}, {core}, {which});"] * p.is_written
        elif p.kind == "status":
            # A call with an `outcount` fills that many statuses whole, and the array may be far longer.
            preset, filled = ("0", OUTCOUNT) if self.has_parameter("outcount") else (count, count)
            prepare = f"statuses_prepare({scratch}, {given}, {count}, {preset})"
            self.before.append(f"struct message_status *{core} = {prepare};")
            self.after.append(f"statuses_write({given}, {core}, {filled});")
        elif p.kind == "info":
            self.before.append(
                f"struct info **{core} = infos_read({self.language}, {scratch}, {given}, {self.at_root(count)});"
            )
        else:
            convert = "NULL" if p.is_written else f"{p.kind}_from_abi"
            self.before.append(f"int *{core} = integers_read({scratch}, {given}, {count}, {convert});")
            self.on_success += [f"integers_write({given}, {core}, {count}, {p.kind}_to_abi);"] * p.is_written
        return core

    def at_root(self, count: str) -> str:
        comm = f"object_of({self.language}, OBJECT_COMM, {self.value('comm')})"
        return f"count_at_root({comm}, {self.value('root')}, {count})"

    def workers(self) -> str:
        """The workers that the call holds: see src/engine/worker.h."""
        chapter = self.procedure.chapter
        given = [p for p in self.procedure.parameters if p.direction != "out"]
        subject = next((p for p in given if p.kind in ("comm", "request", "message")), None)
        if re.search(r"(?i)bsend|buffer", self.procedure.name):  # the pools belong to no one worker
            return "EVERY_WORKER"
        if self.procedure.meaning == "Comm_get_attr":  # whatever changes an attribute holds every worker
            return "MAIN_WORKER"
        if not subject:
            return "MAIN_WORKER" if chapter in MAIN_WORKERS_CHAPTERS else "EVERY_WORKER"
        if chapter not in ("messages", "collectives", "datatypes"):
            return "EVERY_WORKER"
        if subject.is_array:
            return f"workers_of_requests({self.language}, {subject.name}_, {self.value(str(subject.length))})"
        handle = self.value(subject.name) if subject.direction == "in" else self.read_guard(subject)
        return f"workers_of({self.language}, OBJECT_{subject.kind.upper()}, {handle})"

    def gate(self, way: Way) -> Tuple[List[str], str]:
        """The statements that enter the core, and the expression that leaves it."""
        procedure = self.procedure
        owners = [p for p in procedure.parameters if p.kind in OWNERS and p.direction != "out"]
        family = FAMILIES.get(procedure.name.split("_")[0])
        kind = f"OBJECT_{(family or (owners[0].kind if owners else 'comm')).upper()}"
        # A file that could not be opened raises its error on MPI_FILE_NULL, and not on the communicator.
        owner = f"{owners[0].name}_core" if owners and procedure.name != "File_open" else "NULL"
        if way == "quick":
            passed = ", ".join(re.findall(r"\w+$", each)[0] for each in self.declared)
            turn_off = f"current_call.return_address = CALLER; {self.pass_on(f'{self.gated_name}({passed})')}"
            enter = [f"if (!call_enter_quickly()) {{ {turn_off} }}", f'current_call.name = "{procedure.c_name}";']
            return enter, f"call_leave_inline(result, {owner}, {kind})"
        entry = f'("{procedure.c_name}", {"current_call.return_address" if way == "gated" else "CALLER"})'
        refuse = self.finish(f"call_refuse({kind})")
        if "property" in procedure.flags:
            enter = [f"if (unlikely(api_gate == GATE_CLOSED)) {{ call_begin{entry}; {refuse} }}"]
            enter *= "anytime" not in procedure.flags
            fail = f"call_enter_any_time{entry}, call_leave(result, {owner}, {kind})"
            return [*enter, f'current_call.name = "{procedure.c_name}";'], f"(unlikely(result) ? ({fail}) : 0)"
        if "unlocked" in procedure.flags:
            return [f"call_begin{entry};"], "call_leave_unlocked(result)"
        # A constructor that is given the new object's handler raises its own errors on it, bad arguments too.
        takes_handler = not owners and any(p.kind == "errhandler" and p.mark == "?" for p in procedure.parameters)
        result = f"raise_through(errhandler_core, {kind}, result)" if takes_handler else "result"
        if "anytime" in procedure.flags:
            leave = "_tool(result)" if procedure.chapter == "tools" else f"({result}, {owner}, {kind})"
            return [f"call_enter_any_time{entry};"], f"call_leave{leave}"
        return [
            f"if (!call_enter{self.inline}{entry[:-1]}, {self.workers()})) {refuse}"
        ], f"call_leave({result}, {owner}, {kind})"

    @property
    def gated_name(self) -> str:
        return f"gated_{type(self).__name__}_{self.procedure.name}".lower()

    def pass_on(self, call: str) -> str:
        return f"return {call};"

    def finish(self, code: str) -> str:
        return f"return {code};"

    def body(self, way: Way) -> List[str]:
        enter, leave = self.gate(way)
        on_success = self.on_success
        if self.procedure.name == "Type_get_contents":
            large = str(self.procedure.large).lower()
            on_success = [*on_success, f"contents_to_abi(datatype_core, array_of_integers_, {large});"]
        lines = [*enter, "status result;", *self.before]
        for condition, failure in self.checks:
            lines.append(f"if (unlikely(({condition}))) {f'result = {failure};' if failure else '{}'} else")
        function = self.procedure.api if way == "quick" else route(self.procedure)
        lines += ["{", f"    result = {function}({', '.join(self.arguments)});"]
        lines += [f"    {step}" for step in self.after]
        lines += [f"    if (!result) {{ {' '.join(on_success)} }}"] * bool(on_success)
        lines += ["}", *self.cleanup, self.finish(leave)]
        return ["{", *(f"    {line}" for line in lines), "}"]

    def definition(self, heading: str) -> List[str]:
        if not is_hot(self.procedure) or "property" in self.procedure.flags:
            return ["", heading, *self.body("only")]
        gated = f"static NOINLINE {self.result_type} {self.gated_name}({', '.join(self.declared)})"
        return ["", gated, *self.body("gated"), "", heading, *self.body("quick")]


def is_hot(procedure: Procedure) -> bool:
    return "hot" in procedure.flags and not procedure.large and not procedure.name.endswith("_init")


def definition(procedure: Procedure, abi: str) -> List[str]:
    binding, name = Binding(procedure), procedure.c_name
    lines = binding.definition(f"DEFINE_CALL(int, {name}, {', '.join(binding.declared) or 'void'})")
    # Open MPI 4 has the persistent collectives as extensions.
    if abi == "openmpi" and procedure.is_persistent_collective and not procedure.large:
        lines += [f"EXPORT_ALIAS({prefix}MPIX_{procedure.name}, P{name});" for prefix in ("", "P")]
    return lines


def bindings_source(abi: str, hot: bool) -> str:
    lines = ['#include "abi/call.h"', '#include "abi/callbacks.h"', '#include "abi/convert.h"']
    for procedure in all_forms():
        if is_hot(procedure) == hot:
            lines += definition(procedure, abi)
    return "\n".join(lines)
