"""Writes the Fortran libraries, which give names to the functions of the C library. See src/fortran/forward.h."""

from collections import defaultdict
from typing import Dict, List, NamedTuple, Sequence, Tuple

from . import fortran_extensions
from .constants import HANDLES, constants, signed
from .fortran_binding import (
    entry_name,
    fortran_procedures,
    has_buffer,
    has_descriptors,
    needs_own_entry,
    offered_f08_forms,
)
from .fortran_via_c import goes_via_c
from .procedures import Parameter, Procedure

# The functions of src/fortran/direct.c. Profiling tools replace the first few in C.
DIRECT_WITH_TOOLS = ("Wtime", "Wtick", "Pcontrol")
DIRECT = {
    **{name: name for name in ("aint_add", "aint_diff")},
    "f_sync_reg": "nothing",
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


class Route(NamedTuple):
    """The arguments of ROUTE in src/fortran/forward.h."""

    binding: str
    c_name: str  # of the function that a profiling tool may replace, or empty
    signature: str


Routes = List[Tuple[str, Route]]


def signature(form: Procedure) -> str:
    """See src/fortran/compiler_flags.h."""
    names = [p.name for p in form.parameters]
    describes_data = has_buffer(form) or "newtype" in names or form.name == "File_set_view"
    by_peer = "s" if "neighbor" in form.name.lower() else "p"

    def letter(p: Parameter) -> str:
        if p.kind != "datatype" or p.is_written or not describes_data:
            return "."
        return {"array_of_types": "m", "recvtypes": by_peer, "sendtypes": "."}.get(p.name, "t")

    return "".join(letter(p) for p in form.parameters if form.has(p) and p.presence != "c_only")


def c_prefix(abi: str, prefix: str, f08_without_buffer: bool) -> str:
    """Which C name a Fortran call goes through: the one that the ABI's own MPI calls.

    MPICH also takes pmpi_send_ through MPI_Send, so that a tool which replaces both counts a call twice. We do not.
    """
    is_hidden = abi == "openmpi" or prefix != "mpi" or (abi == "mpich" and f08_without_buffer)
    return "PMPI" if is_hidden else "MPI"


def route(form: Procedure, abi: str, prefix: str, f08: bool) -> Route:
    c_name = c_prefix(abi, prefix, f08 and not has_buffer(form)) + form.c_name[len("MPI") :]
    return Route(entry_name(form, f08 and needs_own_entry(form, abi)), c_name * goes_via_c(form, abi), signature(form))


def direct_routes(abi: str, prefix: str, f08: bool) -> Dict[str, Route]:
    return {name.lower(): Route(name.lower(), f"{c_prefix(abi, prefix, f08)}_{name}", "") for name in DIRECT_WITH_TOOLS}


def spellings(name: str) -> List[str]:
    """Those of gfortran, with and without its flags for underscores, and the one in capitals."""
    return [f"{name}_", f"{name}__", name, name.upper()]


def classic_routes(abi: str) -> Routes:
    result = []
    for prefix in ("mpi", "pmpi"):
        routes = {each.name.lower(): route(each, abi, prefix, f08=False) for each in fortran_procedures()}
        routes.update({f"{name.lower()}_cptr": routes[name.lower()] for name in WITH_C_POINTER})
        routes.update(direct_routes(abi, prefix, f08=False))
        result += [(symbol, each) for name, each in routes.items() for symbol in spellings(f"{prefix}_{name}")]
    if abi == "openmpi":
        result += [(symbol, each) for name, each in persistent_extensions(f08=False) for symbol in spellings(name)]
    return result


def persistent_extensions(f08: bool) -> Routes:
    """Open MPI 4 has the persistent collectives as extensions. The names lack their suffixes."""
    persistent = [each for each in fortran_procedures() if each.is_persistent_collective]
    return [
        (f"{prefix}x_{each.name.lower()}", route(each, "openmpi", prefix, f08))
        for each in persistent
        for prefix in ("mpi", "pmpi")
    ]


def extension_names(abi: str, f08: bool) -> Names:
    result = []
    for form in fortran_extensions.fortran_extensions(abi):
        target = fortran_extensions.entry_name(form, f08 and fortran_extensions.has_own_f08_entry(form, abi))
        for name in (form.c_name.lower(), f"p{form.c_name.lower()}"):
            if f08:
                result.append((f"{name}_f08{'ts' * (has_buffer(form) and has_descriptors(abi))}_", target))
            elif not form.large:
                result += [(symbol, target) for symbol in spellings(name)]
    return result


def classic_names(abi: str) -> Names:
    direct = [(f"{prefix}_{name}", target) for name, target in DIRECT.items() for prefix in ("mpi", "pmpi")]
    result = [(symbol, target) for name, target in direct for symbol in spellings(name)]
    # Their names in capitals are C's macros.
    result += [(symbol, target) for name, target in CALLBACKS.items() for symbol in spellings(f"mpi_{name}")[:3]]
    return result + sizeof_names() + extension_names(abi, f08=False)


def f08_prefixes(abi: str) -> Tuple[str, ...]:
    return ("mpi", "pmpi", "pmpir") if abi == "mpich" else ("mpi", "pmpi")


def f08_routes(abi: str) -> Routes:
    """The standard's specific names. MPICH has its own for profiling and for large counts."""
    result = []
    for prefix in f08_prefixes(abi):
        for name, each in direct_routes(abi, prefix, f08=True).items():
            result += [(f"{prefix}_{name}_f08{ts}_", each) for ts in ("", "ts")]
        for form in offered_f08_forms(abi):
            stem = f"{prefix}_{form.name.lower()}"
            suffix = "_f08ts" if has_buffer(form) and has_descriptors(abi) else "_f08"
            symbols = [f"{stem}{'_c' * form.large}{suffix}_"] + [f"{stem}{suffix}_large_"] * (
                form.large and abi == "mpich"
            )
            result += [(symbol, route(form, abi, prefix, f08=True)) for symbol in symbols]
    if abi == "openmpi":
        result += [(f"{name}_f08_", each) for name, each in persistent_extensions(f08=True)]
    return result


def f08_names(abi: str) -> Names:
    stems = [(f"{prefix}_{name}", target) for name, target in DIRECT.items() for prefix in f08_prefixes(abi)]
    direct = [(f"{stem}_f08{ts}_", target) for stem, target in stems for ts in ("", "ts")]
    return direct + extension_names(abi, f08=True)


def module_callbacks() -> Names:
    return [(f"__mpi_f08_callbacks_MOD_mpi_{name}", target) for name, target in CALLBACKS.items()]


def comparisons(patterns: List[Tuple[str, str]]) -> Names:
    """Each pattern pair is the symbols of == and /=, with {} for the handle."""
    words = [word.lower() for word in HANDLES.values()]
    pairs = [pair for both in patterns for pair in zip(both, ("equal", "unequal"))]
    return [(pattern.format(word), target) for pattern, target in pairs for word in words]


def standard_module_names() -> Names:
    """The modules' code defines those of the compiler that built it. These serve the other's programs."""
    stems = ("__dunlin_mpi_types_MOD_mpi_{}", "_QMdunlin_mpi_typesPmpi_{}")
    return comparisons([(f"{stem}_equal", f"{stem}_unequal") for stem in stems])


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


def source(routes: Routes, names: Names, variables: Sequence[str] = ()) -> str:
    stubs = defaultdict(list)
    for symbol, each in routes:
        stubs[f'ROUTE("{each.binding}", "{each.c_name}", "{each.signature}"'].append(symbol)
    for symbol, target in names:
        stubs[f'FORWARD("{target}"'].append(symbol)
    lines = ['#include "abi/export.h"', '#include "fortran/forward.h"', "", *variables]
    return "\n".join(lines + [f'{stub}, "{", ".join(symbols)}");' for stub, symbols in stubs.items()])


def libraries() -> Dict[str, str]:
    """The source of each, by its path."""
    return {
        "standard/fortran_names.c": source(
            classic_routes("standard") + f08_routes("standard"),
            classic_names("standard") + f08_names("standard") + standard_module_names(),
        ),
        "openmpi/fortran_names.c": source(classic_routes("openmpi"), classic_names("openmpi")),
        "openmpi/module_names.c": source([], openmpi_module_names()),
        "openmpi/f08_names.c": source(
            f08_routes("openmpi"),
            f08_names("openmpi") + module_callbacks() + openmpi_module_names(),
            handle_variables("openmpi", ("ompi_f08_", "__mpi_f08_types_MOD_")),
        ),
        "mpich/fortran_names.c": source(
            classic_routes("mpich") + f08_routes("mpich"),
            classic_names("mpich") + f08_names("mpich") + mpich_module_names(),
            handle_variables("mpich", ("__mpi_f08_compile_constants_MOD_",)),
        ),
    }
