"""The libraries' symbols. As a command, it adds those of a build tree to released/symbols.txt.

A call has up to 40 symbols, so each is split into a form and a name: pmpi_send_ is pmpi_*_ and send. A paragraph of
the file gives some libraries' forms, and then the names that have just those.
"""

import re
import subprocess
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

RELEASED = Path(__file__).parent / "released/symbols.txt"
PARTS = re.compile(r"(.*_MOD_(?:mpi_)?|(?:ompi_f08_)?p?mpi[rx]?_)(.+?)((?:_c)?(?:_f08(?:ts)?)?(?:_large)?_*)", re.I)
SHMEM_PARTS = re.compile(r"(p?shmemx?_(?:ctx_)?)(.+)")

# Between Dunlin's own libraries, or up to the version of gfortran.
PRIVATE = re.compile(r"dunlin_fortran_|dunlin_shmem_|__mpi_f08_MOD_|.*_MOD___")


def exports(path):
    """The type and size of each symbol."""
    table = subprocess.check_output(["nm", "-D", "-P", "--defined-only", path], text=True)
    return {row[0]: (row[1], int(row[3], 16) if len(row) > 3 else 0) for row in map(str.split, table.splitlines())}


def split(symbol):
    if typed := SHMEM_PARTS.fullmatch(symbol):
        return f"{typed[1]}*", typed[2]
    parts = PARTS.fullmatch(symbol)
    return (f"{parts[1]}*{parts[3]}", parts[2].lower()) if parts else ("*", symbol)


def built(folder):
    """Each public symbol, as its library, form and name."""
    named = [*folder.glob("lib/**/libmpi*.so.*"), *folder.glob("lib/**/lib*shmem*.so.*")]
    libraries = [path for path in named if not path.is_symlink()]
    return {(path.name, *split(symbol)) for path in libraries for symbol in exports(path) if not PRIVATE.match(symbol)}


def released():
    symbols = set()
    for paragraph in RELEASED.read_text().split("\n\n"):
        names = " ".join(re.findall(r"^ .*", paragraph, re.MULTILINE)).split()
        for library, forms in re.findall(r"^(\S+): (.*)", paragraph, re.MULTILINE):
            symbols |= {(library, form, name) for form in forms.split() for name in names}
    return symbols


def record(symbols):
    forms_by_name, names_by_heading = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for library, form, name in sorted(symbols):
        forms_by_name[name][library].append(form)
    for name, libraries in sorted(forms_by_name.items()):
        heading = "".join(f"{library}: {' '.join(forms)}\n" for library, forms in libraries.items())
        names_by_heading[heading].append(name)
    wrapper = textwrap.TextWrapper(120, initial_indent="    ", subsequent_indent="    ", break_long_words=False)
    paragraphs = [f"{heading}{wrapper.fill(' '.join(names))}\n" for heading, names in names_by_heading.items()]
    RELEASED.write_text("\n".join(paragraphs))


if __name__ == "__main__":
    record(released() | built(Path(sys.argv[1])))
