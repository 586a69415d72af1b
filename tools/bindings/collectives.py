"""Writes the collectives' api functions. Each hands its arguments to a function of src/api/coll."""

import re
from typing import List, Sequence

from .core import api_parameters
from .procedures import Parameter, Procedure, procedures

# The function that checks and begins each collective, by a pattern for its name.
FUNCTIONS = {
    "Barrier": "barrier",
    "Bcast": "bcast",
    "(Gather|Scatter)v?": "rooted",
    "Allgatherv?": "allgather",
    "Alltoall[vw]?": "alltoall",
    "Neighbor_.*": "with_neighbours",
    "Reduce": "reduce",
    "Allreduce": "allreduce",
    "Scan|Exscan": "scan",
    "Reduce_scatter": "reduce_scatter",
    "Reduce_scatter_block": "reduce_scatter_block",
}


def as_sides(parameters: Sequence[Parameter]) -> List[str]:
    """Joins the arguments from each buffer to its datatype into a `struct side`."""
    arguments: List[str] = []
    first = 0
    for parameter in parameters:
        if parameter.kind == "buffer":
            first = len(arguments)
        arguments.append(parameter.name)
        if parameter.kind == "datatype":
            side = arguments[first:]
            macro = "TYPED" if parameter.is_array else "EVEN" if len(side) == 3 else "UNEVEN"
            arguments[first:] = [f"{macro}({', '.join(side)})"]
    return arguments


def reduces(procedure: Procedure) -> bool:
    return any(parameter.kind == "op" for parameter in procedure.parameters)


def wrappers(with_operation: bool) -> str:
    named = {each.name: each for each in procedures() if each.chapter == "collectives"}
    lines = []
    for name, blocking in named.items():
        if f"{name}_init" not in named or reduces(blocking) != with_operation:
            continue
        function = next(found for pattern, found in FUNCTIONS.items() if re.fullmatch(pattern, name))
        arguments = [each.name for each in blocking.parameters] if with_operation else as_sides(blocking.parameters)
        modes = {name: "BLOCKING", f"I{name.lower()}": "NONBLOCKING(request)", f"{name}_init": "PERSISTENT(request)"}
        for form, mode in modes.items():
            parameters = api_parameters(named[form]).replace("struct info", "UNUSED struct info")
            call = f"{function}({', '.join([f'COLL_{name.upper()}', *arguments, mode])})"
            lines += [f"status {named[form].api}({parameters})", "{", f"    return {call};", "}", ""]
    return "\n".join(lines)
