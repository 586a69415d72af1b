"""Reads spec/constants.tsv."""

from functools import lru_cache
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional

ROOT = Path(__file__).resolve().parents[2]
ABIS = ("standard", "openmpi", "mpich")

# Each kind of handle, and the word for it in MPI's names.
HANDLES = {
    "comm": "Comm",
    "group": "Group",
    "datatype": "Datatype",
    "op": "Op",
    "info": "Info",
    "errhandler": "Errhandler",
    "request": "Request",
    "message": "Message",
    "session": "Session",
    "window": "Win",
    "file": "File",
}

# In the order of `enum object_kind`.
OBJECTS = (*list(HANDLES)[:6], "keyval", *list(HANDLES)[6:])


def signed(value: str) -> int:
    """The table writes MPICH's handles as unsigned."""
    number = int(value, 0)
    return number - (1 << 32) if number >= 1 << 31 else number


def is_symbol(value: str) -> bool:
    return value[0].isalpha()


class Constant(NamedTuple):
    name: str
    kind: str
    c: Dict[str, str]  # by ABI, for those that have it: a number or the name of a symbol
    fortran: Dict[str, str]
    core: Optional[str]  # the standard ABI's value, or one for the core alone

    @property
    def short_name(self) -> str:
        return self.name.split("_", 1)[1]

    @property
    def is_null_handle(self) -> bool:
        return self.name.endswith("_NULL") or self.name == "MPI_KEYVAL_INVALID"


@lru_cache(maxsize=None)
def constants() -> List[Constant]:
    result = []
    for line in (ROOT / "spec/constants.tsv").read_text().splitlines()[1:]:
        name, kind, *cells = line.split("\t")
        values = {abi: cell.split("/") for abi, cell in zip(ABIS, cells) if cell != "-" and cell[0] != "("}
        c = {abi: value[0] for abi, value in values.items()}
        fortran = {abi: value[-1] for abi, value in values.items()}
        if kind == "keyval" and name != "MPI_KEYVAL_INVALID" and "mpich" in c:
            fortran["mpich"] = hex(int(c["mpich"], 0) + 1)
        core = None if cells[0] == "-" else cells[0].strip("()")
        result.append(Constant(name, kind, c, fortran, core))
    return result


def of_kind(kind: str) -> List[Constant]:
    return [constant for constant in constants() if constant.kind == kind]


def original(constant: Constant) -> Constant:
    """Some handles have two names. Gives the first."""
    same = (other for other in of_kind(constant.kind) if constant.c.items() <= other.c.items())
    return next(same)


@lru_cache(maxsize=None)
def predefined(kind: str) -> List[Constant]:
    """The predefined objects of a kind, in the order of their ids."""
    return [each for each in of_kind(kind) if not each.is_null_handle and original(each) is each]
