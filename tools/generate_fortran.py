#!/usr/bin/env python3
"""Writes mpif.h, the modules' source and the Fortran bindings into a build folder."""

from bindings import (
    fortran_binding,
    fortran_constants,
    fortran_exports,
    fortran_extensions,
    fortran_modules,
    fortran_via_c,
)
from bindings.constants import ABIS
from bindings.output import build_folder, write


def main() -> None:
    build = build_folder(__doc__)
    generated = build / "generated"
    for abi in ABIS:
        include = build / ("include" if abi == "standard" else f"lib/dunlin/{abi}/include")
        write(include / "mpif.h", fortran_constants.mpif_header(abi))
        write(include / "mpif-ext.h", fortran_constants.mpif_ext_header())
        write(generated / abi / "modules.f90", fortran_modules.modules_source(abi))
        write(generated / abi / "hot_fortran_calls.c", fortran_binding.bindings_source(abi, hot=True))
        cold = fortran_binding.bindings_source(abi, hot=False) + fortran_extensions.extensions_source(abi)
        write(generated / abi / "fortran_calls.c", cold)
        write(generated / abi / "fortran_via_c.c", fortran_via_c.via_c_source(abi))
    for path, text in fortran_exports.libraries().items():
        write(generated / path, text)


if __name__ == "__main__":
    main()
