"""Writes the Fortran libraries, which give names to the functions of the C library. See src/fortran/forward.h."""

from collections import defaultdict
from typing import Dict, List, Optional, Tuple

from .constants import HANDLES, constants, signed
from .fortran_binding import (
    entry_name,
    fortran_procedures,
    has_buffer,
    has_descriptors,
    needs_own_entry,
    offered_f08_forms,
)

# The functions of src/fortran/direct.c.
DIRECT = {
    **{name: name for name in ("wtime", "wtick", "aint_add", "aint_diff")},
    **dict.fromkeys(("pcontrol", "f_sync_reg"), "nothing"),
    **dict.fromkeys(("status_f2f08", "status_f082f"), "copy_status"),
}
CALLBACKS = {
    f"{owner}{name}_fn": target
    for owner in ("", "comm_", "type_", "win_")
    for name, target in {
        "dup": "copy_value" if owner else "copy_int_value",
        "null_copy": "copy_nothing",
        "null_delete": "delete_nothing",
    }.items()
}

# The type of each specific MPI_Sizeof, by the word for it in Open MPI's names, with its bytes.
SIZEOF_TYPES = {
    "character": ("character(*)", 1),
    "logical": ("logical(4)", 4),
    **{f"logical{8 * kind}": (f"logical({kind})", kind) for kind in (1, 2, 8)},
    **{f"int{8 * kind}": (f"integer({kind})", kind) for kind in (1, 2, 4, 8, 16)},
    **{f"real{8 * kind}": (f"real({kind})", 16 if kind == 10 else kind) for kind in (4, 8, 10, 16)},
    **{f"complex{8 * kind}": (f"complex({kind})", 32 if kind == 10 else 2 * kind) for kind in (4, 8, 10, 16)},
}
MPICH_SIZES = {
    **{"ch": 1, "cx": 8, "d": 8, "i": 4, "l": 4, "r": 4},
    **{name: int(name.lstrip("chxilr")) for name in ("ch1", "cx8", "cx16", "i1", "i2", "i4", "i8", "l4", "r4", "r8")},
}
WITH_C_POINTER = ("Alloc_mem", "Win_allocate", "Win_allocate_shared", "Win_shared_query")

Names = List[Tuple[str, str]]  # each symbol, and the function that it jumps to


def spellings(name: str, target: str) -> Names:
    """Those of gfortran, and of compilers with other habits."""
    both = (f"mpi_{name}", f"pmpi_{name}")
    return [(symbol, target) for base in both for symbol in (f"{base}_", f"{base}__", base, base.upper())]


def classic_names(abi: str) -> Names:
    names = [(each.name.lower(), entry_name(each, False)) for each in fortran_procedures()]
    names += [(f"{name.lower()}_cptr", name.lower()) for name in WITH_C_POINTER]
    result = [pair for name, target in [*names, *DIRECT.items()] for pair in spellings(name, target)]
    # Their names in capitals are C's macros.
    result += [pair for name, target in CALLBACKS.items() for pair in spellings(name, target)[:3]]
    if abi == "openmpi":
        persistent = [each for each in fortran_procedures() if each.is_persistent_collective]
        result += [(f"mpix_{each.name.lower()}_", entry_name(each, False)) for each in persistent]
    return result + sizeof_names()


def f08_names(abi: str) -> Names:
    """The standard's specific names. MPICH has its own for profiling and for large counts."""
    result = [(f"{name}_f08{ts}", target) for name, target in DIRECT.items() for ts in ("", "ts")]
    for form in offered_f08_forms(abi):
        suffix = "_f08ts" if has_buffer(form) and has_descriptors(abi) else "_f08"
        target = entry_name(form, needs_own_entry(form, abi))
        result.append((f"{form.name.lower()}{'_c' * form.large}{suffix}", target))
        if form.large and abi == "mpich":
            result.append((f"{form.name.lower()}{suffix}_large", target))
    prefixes = ("mpi", "pmpi", "pmpir") if abi == "mpich" else ("mpi", "pmpi")
    return [(f"{prefix}_{name}_", target) for name, target in result for prefix in prefixes]


def module_callbacks() -> Names:
    return [(f"__mpi_f08_callbacks_MOD_mpi_{name}", target) for name, target in CALLBACKS.items()]


def comparisons(patterns: List[Tuple[str, str]]) -> Names:
    """Each pattern pair is the symbols of == and /=, with {} for the handle."""
    words = [word.lower() for word in HANDLES.values()]
    pairs = [pair for both in patterns for pair in zip(both, ("equal", "unequal"))]
    return [(pattern.format(word), target) for pattern, target in pairs for word in words]


def sizeof_specifics() -> List[Tuple[str, str, int, int]]:
    """The name, type, rank and bytes of each."""
    ranks = list(enumerate(["scalar", *(f"r{rank}" for rank in range(1, 16))]))
    return [
        (f"mpi_sizeof_{word}_{suffix}", fortran_type, rank, size)
        for word, (fortran_type, size) in SIZEOF_TYPES.items()
        for rank, suffix in ranks
    ]


def sizeof_names() -> Names:
    names = [(f"{prefix}{name}_", f"sizeof_{size}") for name, _, _, size in sizeof_specifics() for prefix in ("", "p")]
    return [*names, ("mpi_sizeof_any_", "sizeof")]


def openmpi_module_names() -> Names:
    """Which module has the comparisons, and which library has that module, depends on the release."""
    stems = [f"__{module}_MOD_ompi_{{}}_op" for module in ("mpi_types", "mpi_f08_types")]
    return sizeof_names() + comparisons([(f"{stem}_eq", f"{stem}_ne") for stem in stems])


def mpich_module_names() -> Names:
    types = "__mpi_f08_types_MOD_mpi"
    operands = ("{}", "f08_{}_f", "f_{}_f08")
    patterns = [(f"{types}_{{}}_{form.format('eq')}", f"{types}_{{}}_{form.format('neq')}") for form in operands]
    result = comparisons([*patterns, ("__mpi_constants_MOD_{}eq", "__mpi_constants_MOD_{}neq")])
    for name, (_, size) in SIZEOF_TYPES.items():
        result.append((f"{types}_sizeof_{'x' * name[-1].isdigit()}{name}", f"sizeof_{size}"))
    for name, size in MPICH_SIZES.items():
        result += [(f"__mpi_sizeofs_MOD_mpi_sizeof_{name}{vector}", f"sizeof_{size}") for vector in ("", "v")]
    result += [(f"{types}_{name}", "copy_status") for name in ("status_f2f08", "status_f082f")]
    return [*result, *module_callbacks(), ("mpirinitf_", "nothing")]


def handle_variables(abi: str, prefixes: Tuple[str, ...]) -> List[str]:
    """The predefined handles of mpi_f08, which some compilers and releases read from the library."""
    handles = [each for each in constants() if each.kind in HANDLES and abi in each.c]
    named = [(prefix + each.name.lower(), signed(each.fortran[abi])) for each in handles for prefix in prefixes]
    return [f"EXPORT int {name} = {value};" for name, value in named]


def source(names: Names, variables: Optional[List[str]] = None) -> str:
    by_target = defaultdict(list)
    for name, target in names:
        by_target[target].append(name)
    lines = ['#include "abi/export.h"', '#include "fortran/forward.h"', "", *(variables or [])]
    return "\n".join(lines + [f'FORWARD("{target}", "{", ".join(each)}");' for target, each in by_target.items()])


def libraries() -> Dict[str, str]:
    """The source of each, by its path."""
    return {
        "standard/fortran_names.c": source(classic_names("standard") + f08_names("standard")),
        "openmpi/fortran_names.c": source(classic_names("openmpi")),
        "openmpi/module_names.c": source(openmpi_module_names()),
        "openmpi/f08_names.c": source(
            f08_names("openmpi") + module_callbacks() + openmpi_module_names(),
            handle_variables("openmpi", ("ompi_f08_", "__mpi_f08_types_MOD_")),
        ),
        "mpich/fortran_names.c": source(
            classic_names("mpich") + f08_names("mpich") + mpich_module_names(),
            handle_variables("mpich", ("__mpi_f08_compile_constants_MOD_",)),
        ),
    }
