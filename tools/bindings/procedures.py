"""Reads spec/calls."""

import re
from functools import lru_cache
from typing import FrozenSet, List, NamedTuple, Optional, Tuple

from .constants import ROOT

PARAMETER = re.compile(
    r"(?:(?P<presence>c_only|large_only|hidden) )?(?:(?P<direction>out|inout|ref) )?"
    r"(?P<kind>\w+)(?P<mark>[?~]?)(?: (?P<name>\w+))?(?:\[(?P<length>\w*)\])?"
)
PROCEDURE = re.compile(r"(\w+)\((.*)\)([\w ]*)(?:= (\w+))?")
SECTION = re.compile(r"\[([\w ]+)\](?: lacks: (.+))?")

# The C type of each kind of number, in the classic form of a call and in its large-count form.
NUMBERS = {
    "count": ("int", "MPI_Count"),
    "displacement": ("int", "MPI_Aint"),
    "extent": ("MPI_Aint", "MPI_Count"),
    "aint": ("MPI_Aint", "MPI_Aint"),
    "offset": ("MPI_Offset", "MPI_Offset"),
    "view_offset": ("MPI_Offset", "MPI_Offset"),
    "int64": ("MPI_Count", "MPI_Count"),
    "partition_count": ("MPI_Count", "MPI_Count"),
}
LARGE_CALLBACKS = ("User_function", "Datarep_conversion_function")
HAS_LARGE_FORM = {"count", "displacement", "extent", "partition_count", *LARGE_CALLBACKS}


class Parameter(NamedTuple):
    kind: str
    name: str
    direction: str = "in"
    mark: str = ""
    length: Optional[str] = None
    presence: str = ""

    @property
    def is_array(self) -> bool:
        return self.length is not None and self.kind != "string"

    @property
    def is_written(self) -> bool:
        return self.direction in ("out", "inout")

    @property
    def is_callback(self) -> bool:
        return self.kind.endswith("_function") and self.direction == "in"

    @property
    def is_own_type(self) -> bool:
        """Whether the kind is the name of a C type that belongs to an extension."""
        return self.kind.startswith(("MPIX_", "ompi_"))


class Procedure(NamedTuple):
    name: str  # without its prefix
    chapter: str
    parameters: Tuple[Parameter, ...]
    flags: FrozenSet[str]
    meaning: str  # the procedure whose api function serves this one
    large: bool = False
    prefix: str = "MPI"
    lacks: str = ""  # for an extension that only fails: what it would need

    @property
    def api(self) -> str:
        return f"api_{self.meaning.lower()}"

    @property
    def c_name(self) -> str:
        return f"{self.prefix}_{self.name}{'_c' if self.large else ''}"

    @property
    def is_persistent_collective(self) -> bool:
        return self.chapter == "collectives" and self.name.endswith("_init")

    def has(self, parameter: Parameter) -> bool:
        """Whether the program passes this parameter in C."""
        return parameter.presence != "hidden" and (self.large or parameter.presence != "large_only")

    def forms(self) -> List["Procedure"]:
        if "removed" not in self.flags and any(each.kind in HAS_LARGE_FORM for each in self.parameters):
            return [self, self._replace(large=True)]
        return [self]


def parse_parameters(text: str) -> Tuple[Parameter, ...]:
    result = []
    for words in filter(None, text.split(", ")):
        match = PARAMETER.fullmatch(words)
        if not match:
            raise ValueError(f"cannot read the parameter '{words}'")
        fields = {key: value for key, value in match.groupdict().items() if value is not None}
        result.append(Parameter(**{"name": fields["kind"], **fields}))
    return tuple(result)


def with_request(blocking: Procedure, name: str, added: str) -> Procedure:
    kept = tuple(parameter for parameter in blocking.parameters if parameter.kind != "status")
    return blocking._replace(name=name, meaning=name, parameters=kept + parse_parameters(added))


def parse_entry(chapter: str, entry: str) -> List[Procedure]:
    match = PROCEDURE.fullmatch(entry)
    if not match:
        raise ValueError(f"cannot read the procedure '{entry}'")
    name, parameters, flags, meaning = match.groups()
    first = Procedure(name, chapter, parse_parameters(parameters), frozenset(flags.split()), meaning or name)
    result = [first]
    if "nonblocking" in first.flags:
        immediate = name.replace("File_", "File_i") if chapter == "files" else f"I{name.lower()}"
        result.append(with_request(first, immediate, "out request"))
    if "persistent" in first.flags:
        added = "info, out request" if chapter == "collectives" else "out request"
        result.append(with_request(first, f"{name}_init", added))
    return result


def read_entries(name: str) -> List[str]:
    """An indented line continues the one before it."""
    lines = re.sub(r"\n +", " ", (ROOT / "spec" / name).read_text()).splitlines()
    return [line for line in lines if line and not line.startswith("#")]


@lru_cache(maxsize=None)
def procedures() -> List[Procedure]:
    chapters = sorted(path.stem for path in (ROOT / "spec/calls").glob("*.txt"))
    entries = [(chapter, entry) for chapter in chapters for entry in read_entries(f"calls/{chapter}.txt")]
    return [procedure for chapter, entry in entries for procedure in parse_entry(chapter, entry)]


@lru_cache(maxsize=None)
def callbacks() -> List[Procedure]:
    return [each for entry in read_entries("callbacks.txt") for each in parse_entry("callbacks", entry)]


def all_forms() -> List[Procedure]:
    return [form for each in procedures() for form in each.forms()]


@lru_cache(maxsize=None)
def extensions(abi: str) -> List[Procedure]:
    result: List[Procedure] = []
    abis: List[str] = []
    lacks = ""
    for entry in read_entries("extensions.txt"):
        section = SECTION.fullmatch(entry)
        if section:
            abis, lacks = section[1].split(), section[2] or ""
        elif abi in abis:
            prefix, rest = entry.split("_", 1)
            result += [each._replace(prefix=prefix, lacks=lacks) for each in parse_entry("extensions", rest)]
    return result


def extension_forms(abi: str) -> List[Procedure]:
    return [form for each in extensions(abi) for form in each.forms()]
