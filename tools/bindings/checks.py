"""Writes the stand-ins of --check. src/check/check.h has what they call, and gives their order."""

import re
from typing import List

from .collectives import FUNCTIONS, as_sides, reduces
from .core import api_parameters
from .procedures import Procedure
from .routes import arguments_of, recorded

HANDLES = ("comm", "group", "datatype", "op", "window", "file")
MAY_RETURN_EARLY = re.compile(r"Bcast|Gatherv?|Scatterv?|Reduce|Scan|Exscan")
EPOCHS_OPENED = {"lock": 1, "lock_all": 1, "start": 1, "unlock": -1, "unlock_all": -1, "complete": -1}
KNOWN_BY_THEIR_TYPE = ("Grequest_start", "Psend_init", "Precv_init")  # so their requests get no hooks
NO_SIDE = "(struct side){0}"


class CheckedCall:
    """Each `describe_` method adds the steps for one chapter of spec/calls."""

    def __init__(self, procedure: Procedure) -> None:
        self.procedure, self.name = procedure, procedure.name
        self.names = {p.name for p in procedure.parameters}
        self.before: List[str] = []
        self.after: List[str] = []
        self.on_success: List[str] = []
        made = [p for p in procedure.parameters if p.direction == "out" and not p.is_array]
        self.has_request = any(p.kind == "request" for p in made) and self.name not in KNOWN_BY_THEIR_TYPE
        self.outlives_call = self.has_request
        getattr(self, f"describe_{procedure.chapter}", lambda: None)()
        self.on_success += [
            f"check_new_handle(operation, (struct object *)*{p.name});" for p in made if p.kind in HANDLES
        ]
        if self.name == "Finalize":
            self.before.append("threads_check_at_finalize(operation);")
            self.on_success.append("check_at_finalize();")

    def describe_messages(self) -> None:
        names, elements = self.names, "EVEN(buf, count, datatype)"
        if "partitions" in names:
            self.before.append("check_bounds(operation, EVEN(buf, (int64_t)((uint64_t)partitions * count), datatype));")
        elif "sendtag" in names:
            self.describe_exchange()
        elif "dest" in names:
            self.before.append(f"check_outgoing(operation, {elements}, dest, tag, comm);")
            self.before += ["operation->is_ready_send = true;"] * ("rsend" in self.name.lower())
        elif "source" in names and "buf" in names:
            self.describe_receive(elements, "tag")
        elif "message" in names and "buf" in names:
            self.before.append(f"check_probed_receive(operation, {elements}, *message);")
        elif "message" in names:
            self.on_success.append("check_probed(*message);")
        elif self.name == "Wait":
            self.before.append("operation->awaited = request, operation->awaited_count = 1;")
        elif self.name.startswith("Wait"):
            count = f"array_of_requests ? {self.procedure.parameters[0].name} : 0"
            self.before.append(f"operation->awaited = array_of_requests, operation->awaited_count = {count};")
        elif self.name in ("Cancel", "Request_free"):
            self.before.append(f"check_{self.name.lower()}({'request' if self.name == 'Cancel' else '*request'});")

    def describe_exchange(self) -> None:
        replaces = "buf" in self.names
        sent = "EVEN(MPI_IN_PLACE, count, datatype)" if replaces else "EVEN(sendbuf, sendcount, sendtype)"
        self.before.append(f"check_outgoing(operation, {sent}, dest, sendtag, comm);")
        received = "EVEN(buf, count, datatype)" if replaces else "EVEN(recvbuf, recvcount, recvtype)"
        self.describe_receive(received, "recvtag")

    def describe_receive(self, elements: str, tag: str) -> None:
        self.before.append(f"check_incoming(operation, {elements}, source, {tag}, comm);")
        if "status" in self.names:
            self.before.append("struct message_status own_status = {.source = STATUS_UNTOUCHED};")
            self.before.append("if (!message_status) message_status = &own_status;")
            self.after.append("check_received(operation, message_status);")

    def describe_collectives(self) -> None:
        if "comm" not in self.names:
            return
        kind = re.sub(r"^I|_init$", "", self.name).capitalize()
        assert any(re.fullmatch(pattern, kind) for pattern in FUNCTIONS)
        form = "PERSISTENT" if self.name.endswith("_init") else "NONBLOCKING" if self.has_request else "BLOCKING"
        if kind == "Reduce_scatter":
            sides = [f"UNEVEN({base}, recvcounts, recvcounts, datatype)" for base in ("sendbuf", "recvbuf")]
        elif reduces(self.procedure):
            count = "count" if "count" in self.names else "recvcount"
            sides = [f"EVEN({base}, {count}, datatype)" for base in ("sendbuf", "recvbuf")]
        else:
            sides = [each for each in as_sides(self.procedure.parameters) if "(" in each] or [NO_SIDE]
        root = "root" if "root" in self.names else "NO_ROOT"
        self.before.append(
            f"check_collective(operation, COLL_{kind.upper()}, FORM_{form}, {sides[0]}, {sides[-1]}, {root}, comm);"
        )
        if MAY_RETURN_EARLY.fullmatch(self.name):
            self.on_success.append("check_await_members(operation, comm);")

    def describe_windows(self) -> None:
        verb = self.name[len("Win_") :]
        if "target_rank" in self.names:
            self.describe_access()
        elif verb in ("create", "attach"):
            self.before.append("check_bounds(operation, side_of_bytes(base, size));")
            self.on_success += ["check_window_made(*win);"] * (verb == "create")
        elif verb == "fence":
            self.before.append("check_fence(operation, win, assert);")
            self.on_success.append("check_fenced(operation, win);")
        elif verb == "free":
            self.before += ["check_window_free(operation, *win);", "uint64_t context = (*win)->comm->context;"]
            self.on_success.append("check_window_freed(context);")
        elif verb in EPOCHS_OPENED or verb.startswith("flush"):
            rank = "rank" if "rank" in self.names else "ALL_TARGETS"
            step = f"check_window_sync(win, {rank}, {EPOCHS_OPENED.get(verb, 0)});"
            self.on_success.append(f"check_flush_local(win, {rank});" if "local" in verb else step)

    def describe_access(self) -> None:
        def side(role: str) -> str:
            size = f"{role}_count, {role}_datatype" if f"{role}_count" in self.names else "1, datatype"
            return f"EVEN({'NULL' if role == 'target' else role + '_addr'}, {size})"

        gets = self.name in ("Get", "Rget")
        op = "op" if "op" in self.names else "&builtin_ops[OP_REPLACE]" if "compare_addr" in self.names else "NULL"
        for role in (role for role in ("result", "compare", "origin") if f"{role}_addr" in self.names):
            writes = gets or role == "result"
            step = f"check_buffer_use(operation, {side(role)}, {'WRITES' if writes else 'READS'});"
            ends = (side("target"), side(role)) if writes else (side(role), side("target"))
            is_used = " && op != &builtin_ops[OP_NO_OP]" * (role == "origin" and op == "op")
            is_used += " && compare_addr != result_addr" * (role == "compare")  # which MPI allows
            step += f" check_window_types(operation, {', '.join(ends)});"
            self.before.append(f"if (target_rank != MPI_PROC_NULL{is_used}) {{ {step} }}")
        if self.has_request:
            self.on_success.append("check_window_request(operation, win);")
        else:
            self.outlives_call = True
            arguments = f"win, target_rank, target_disp, {side('target')}, {'READS' if gets else 'WRITES'}, {op}"
            self.on_success.append(f"check_window_access(operation, {arguments});")

    def describe_files(self) -> None:
        if {"buf", "count"} <= self.names:
            use = "WRITES" if "read" in self.name else "READS"
            self.before.append(f"check_buffer_use(operation, EVEN(buf, count, datatype), {use});")

    def definition(self) -> List[str]:
        name, lifetime = self.name.lower(), "UNTIL_COMPLETE" if self.outlives_call else "UNTIL_RETURN"
        lines = [f"struct operation *operation = check_begin({lifetime});", *self.before]
        lines += ["check_start(operation);"] * (not self.name.endswith("_init"))
        lines += [f"status outcome = unchecked.{name}({arguments_of(self.procedure)});", *self.after]
        lines += [f"if (!outcome) {step}" for step in self.on_success]
        lines.append(f"return check_end(operation, outcome, {'request' if self.has_request else 'NULL'});")
        return ["", f"static status checked_{name}({api_parameters(self.procedure)})", "{", *lines, "}"]


def checks_source() -> str:
    """It continues routes_source."""
    headers = ("api/coll/coll", "check/check")
    lines = [*(f'#include "{name}.h"' for name in headers), "", "static struct routes unchecked;"]
    for each in recorded():
        lines += CheckedCall(each).definition()
    lines += ["", "void check_install(void)", "{", "    unchecked = routes;"]
    lines += [f"    routes.{each.name.lower()} = checked_{each.name.lower()};" for each in recorded()]
    return "\n".join([*lines, "}"])
