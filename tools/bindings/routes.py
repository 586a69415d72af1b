"""Writes the table through which bindings reach the api functions, and what takes their places in a profile.

A call through the table is as many instructions as a direct one, so profiling costs nothing while it is off.
src/profile/measurement.h has what the stand-ins call.
"""

import re
from functools import lru_cache
from typing import List

from .core import api_name, api_parameters
from .procedures import Parameter, Procedure, procedures

# Reading the clock would take longer than these do.
QUESTIONS = re.compile(
    r"(Comm|Group|Type|Status|Win|Session|Op|Topo|Cart|Cartdim|Graph|Graphdims|Dist_graph)_"
    r"(get.*|set_.*|rank|size|remote_size|test_inter|coords|shift|neighbors.*|commutative)"
    r"|Get_count|Get_elements|Test_cancelled|Topo_test|Pack_size"
)
POLLS = re.compile(r"Test.*|Request_get_status.*|Im?probe|Parrived|Win_test")
NEED_EVERY_MEMBER = re.compile(
    r"Finalize|Comm_disconnect|Win_(fence|free)|File_(close|sync|set_view|.*_all|.*_ordered)"
)
AUDIENCES = {
    "neighbor": "TO_EACH_NEIGHBOUR",
    "alltoall": "TO_EACH_RANK",
    "allgather": "TO_THE_COLLECTIVE",
    "gather": "TO_THE_ROOT",
    "reduce": "TO_THE_COLLECTIVE",
    "scatter": "FROM_THE_ROOT",
}


@lru_cache(maxsize=None)
def recorded() -> List[Procedure]:
    gated = (each for each in procedures() if each.meaning == each.name and not each.flags & {"anytime", "unlocked"})
    return [each for each in gated if not QUESTIONS.fullmatch(each.name)]


def route(procedure: Procedure) -> str:
    is_recorded = any(each.name == procedure.meaning for each in recorded())
    return f"routes.{procedure.meaning.lower()}" if is_recorded else procedure.api


def arguments_of(procedure: Procedure) -> str:
    return ", ".join([api_name(p) for p in procedure.parameters] + ["large"] * ("tells_form" in procedure.flags))


class StandIn:
    """Each `note_` method adds the steps for one thing that the parameters may tell."""

    def __init__(self, procedure: Procedure) -> None:
        self.procedure = procedure
        self.names = {p.name for p in procedure.parameters}
        self.before = ["measurement.persistent = true;"] * procedure.name.endswith("_init")
        self.after: List[str] = []
        getattr(self, f"note_{procedure.chapter}", lambda: None)()
        makes = any(p.kind in ("comm", "window", "file") and p.direction == "out" for p in procedure.parameters)
        if (makes and self.comm() != "NULL") or NEED_EVERY_MEMBER.fullmatch(procedure.name):
            self.before.append("measurement_await_all(&measurement);")
        for p in procedure.parameters:
            if p.kind == "request":
                self.note_requests(p)

    def comm(self) -> str:
        for p in self.procedure.parameters:
            if p.kind in ("comm", "window", "file") and p.direction != "out" and not p.mark:
                owner = f"(*{p.name})" if p.is_written else p.name
                return owner if p.kind == "comm" else f"{owner}->comm"
        return "&comm_world" if self.procedure.name == "Finalize" else "NULL"

    def note_messages(self) -> None:
        if "dest" in self.names:
            size = "sendcount, sendtype" if "sendcount" in self.names else "count, datatype"
            if "partitions" in self.names:
                size = "(int64_t)((uint64_t)partitions * (uint64_t)count), datatype"
            self.before.append(f"measurement_send(&measurement, DATA_MESSAGE, dest, size_of_data({size}));")
        if "source" in self.names and "comm" in self.names:
            self.before.append("measurement_await(&measurement, source);")
            if "status" in self.names:
                self.before.append("struct message_status own_status = {.source = STATUS_UNTOUCHED};")
                self.before.append("if (!message_status) message_status = &own_status;")
                self.after.append("measurement_learn_source(&measurement, message_status->source);")

    def portions(self, side: str) -> str:
        fields = [f".{end} = {side}{end}" for end in ("count", "counts", "type", "types") if side + end in self.names]
        if "datatype" in self.names:
            fields.append(".type = datatype")
        return f"&(struct portions){{{', '.join(fields)}}}"

    def note_collectives(self) -> None:
        if "comm" not in self.names:
            return
        name, root = self.procedure.name.lower(), "root" if "root" in self.names else "0"
        audience = next((each for word, each in AUDIENCES.items() if word in name), "TO_THE_COLLECTIVE")
        if "datatype" in self.names:
            sent = self.portions("" if "count" in self.names else "recv")
            self.before.append(f"measurement_contribute(&measurement, {audience}, {root}, {sent});")
        elif "sendbuf" in self.names:
            sent = self.portions("send")
            if root == "0" and "neighbor" not in name:
                sent = f"sendbuf == MPI_IN_PLACE ? {self.portions('recv')} : {sent}"
            self.before.append(f"measurement_contribute(&measurement, {audience}, {root}, {sent});")
        if "bcast" in name or audience == "FROM_THE_ROOT":
            self.before.append("measurement_await_root(&measurement, root);")
        elif root == "0" and not re.search("neighbor|scan", name):
            self.before.append("measurement_await_all(&measurement);")

    def note_windows(self) -> None:
        if "target_rank" in self.names:
            size = "target_count, target_datatype" if "target_count" in self.names else "1, datatype"
            self.before.append(f"measurement_send(&measurement, DATA_ONE_SIDED, target_rank, size_of_data({size}));")
        elif "rank" in self.names:
            self.before.append("measurement_await(&measurement, rank);")

    def note_files(self) -> None:
        if "count" in self.names:
            self.before.append("measurement_move(&measurement, DATA_FILE, size_of_data(count, datatype));")

    def note_requests(self, p: Parameter) -> None:
        name = self.procedure.name
        requests = f"{p.name}, {p.length}" if p.is_array else f"{'' if p.is_written else '&'}{p.name}, 1"
        if p.direction == "out":
            self.after.append(f"measurement_hand_over(&measurement, outcome ? NULL : *{p.name});")
        elif name.startswith("Start"):
            self.before.append(f"measurement_restart(&measurement, {requests});")
        elif name.startswith("Wait") or POLLS.fullmatch(name):
            self.before.append(f"measurement_watch(&measurement, {requests});")
            self.after.append(f"measurement_unwatch(&measurement, {requests});")

    def definition(self) -> List[str]:
        procedure = self.procedure
        kind = "SLICE_POLL" if POLLS.fullmatch(procedure.name) else "SLICE_CALL"
        lines = ["struct measurement measurement;", f"measurement_begin(&measurement, {self.comm()}, {kind});"]
        lines += self.before
        lines += [f"status outcome = below.{procedure.name.lower()}({arguments_of(procedure)});", *self.after]
        lines += ["measurement_end(&measurement);", "return outcome;"]
        heading = f"static status recorded_{procedure.name.lower()}({api_parameters(procedure)})"
        return ["", heading, "{", *(f"    {line}" for line in lines), "}"]


def routes_header() -> str:
    lines = ["#pragma once", "", '#include "api/calls.h"', "", "struct routes {"]
    lines += [f"    __typeof__({each.api}) *{each.name.lower()};" for each in recorded()]
    lines += ["};", "INTERNAL struct routes routes;", ""]
    return "\n".join(
        [*lines, "// Has the calls recorded from now on. The gate must be closed.", "void routes_measure(void);"]
    )


def routes_source() -> str:
    lines = [f'#include "{name}.h"' for name in ("api/routes", "io/file", "profile/measurement", "rma/window")]
    lines += ["", "struct routes routes = {", *(f"    {each.api}," for each in recorded()), "};"]
    lines += ["", "static struct routes below;"]
    for each in recorded():
        lines += StandIn(each).definition()
    lines += ["", "void routes_measure(void)", "{", "    measurements_prepare();", "    below = routes;"]
    lines += [f"    {route(each)} = recorded_{each.name.lower()};" for each in recorded()]
    return "\n".join([*lines, "}"])
