#!/usr/bin/env python3
"""Writes the generated headers and bindings into a build folder."""

from bindings import binding, checks, collectives, core, cxx, extensions, header, routes, values
from bindings.constants import ABIS
from bindings.output import build_folder, write


def main() -> None:
    build = build_folder(__doc__)
    generated = build / "generated"
    write(generated / "base/constants.h", core.constants_header())
    write(generated / "base/predefined.h", core.predefined_header())
    write(generated / "api/calls.h", core.calls_header())
    write(generated / "api/routes.h", routes.routes_header())
    write(generated / "api/routes.c", f"{routes.routes_source()}\n\n{checks.checks_source()}")
    write(generated / "api/coll_moves.inc", collectives.wrappers(with_operation=False))
    write(generated / "api/coll_reductions.inc", collectives.wrappers(with_operation=True))
    for abi in ABIS:
        include = build / ("include" if abi == "standard" else f"lib/dunlin/{abi}/include")
        write(include / "mpi.h", header.mpi_header(abi))
        write(generated / abi / "values.h", values.values_header(abi))
        write(generated / abi / "values.c", values.values_source(abi))
        write(generated / abi / "hot_calls.c", binding.bindings_source(abi, hot=True))
        write(generated / abi / "calls.c", binding.bindings_source(abi, hot=False))
        write(generated / abi / "extensions.c", extensions.extensions_source(abi))
        if abi != "standard":
            write(generated / abi / "cxx_constants.c", cxx.constants_source(abi))


if __name__ == "__main__":
    main()
