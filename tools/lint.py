"""Runs the formatters' checks and the linters, on the files given or on all that git knows."""

import argparse
import graphlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# A folder may include from its own line and from those below it.
LAYERS = [
    "mpirun dunlin probe wrapper",
    "fortran",
    "abi",
    "shmem",
    "start",
    "check",
    "api",
    "dynamic profile",
    "io rma",
    "coll",
    "p2p",
    "comm datatype op",
    "transport",
    "engine",
    "boot",
    "net device",
    "base",
]
DEPTH = {folder: depth for depth, line in enumerate(LAYERS) for folder in line.split()}
# The same for the folders of cmd/mpirun. main.c is above them, and the other files beside it are below.
LAUNCHER_LAYERS = ["main.c", "job", "tree", "host", "protocol", "hangs", "plan"]
RUFF_VERSION = "0.16"
NO_RUFF = f"""ruff is missing. Put micromamba on PATH, which fetches it, or run:
    sudo apt-get install pipx && pipx install 'ruff=={RUFF_VERSION}.*' && export PATH=$HOME/.local/bin:$PATH"""


def launcher_depth(name: str) -> int:
    return LAUNCHER_LAYERS.index(name) if name in LAUNCHER_LAYERS else len(LAUNCHER_LAYERS)


def layering_faults(path: Path) -> Iterator[str]:
    if path.parts[0] not in ("src", "cmd"):
        return
    if path.parts[1] not in DEPTH:
        yield f"{path}: its folder is not among the layers in tools/lint.py"
        return
    for number, line in enumerate(path.read_text().splitlines(), 1):
        included = re.match(r'\s*#\s*include "(\w+|\.\.)/', line)
        if included and (included[1] == ".." or DEPTH.get(included[1], len(LAYERS)) < DEPTH[path.parts[1]]):
            yield f"{path}:{number}: this include does not point down the layers"
        included = re.match(r'#include "mpirun/(\w+)/', line) if path.parts[1] == "mpirun" else None
        if included and launcher_depth(included[1]) < launcher_depth(path.parts[2]):
            yield f"{path}:{number}: this include does not point down the launcher's folders"
        if path.parts[1] == "p2p" and re.match(r'#include "transport/\w+/', line):
            yield f"{path}:{number}: p2p must not name a transport"


def launcher_cycles() -> Iterator[str]:
    """Among the source files of mpirun. It follows function names, since several files may share a header."""
    prose = re.compile(r"""//.*|"(\\.|[^"\n])*"|'(\\.|[^'\n])'""")
    sources = {str(path): prose.sub("", path.read_text()) for path in Path("cmd/mpirun").rglob("*.c")}
    definition = re.compile(r"^(?!static )\w[\w *]*[ *]([a-z]\w*)\([^;{]*\n\{", re.MULTILINE)
    home = {function: file for file, text in sources.items() for function in definition.findall(text)}
    uses = {
        file: {home[word] for word in re.findall(r"\w+", text) if word in home} - {file}
        for file, text in sources.items()
    }
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        yield f"these files call one another in a ring: {' -> '.join(reversed(error.args[1]))}"


def find_ruff(build: Path) -> str:
    """Debian 12 has no package of it. Gives "" if it cannot be had."""
    own = build.resolve() / "ruff/bin/ruff"
    if found := shutil.which("ruff") or shutil.which(str(own)):
        return str(found)
    if not shutil.which("micromamba"):
        return ""
    package = f"ruff={RUFF_VERSION}"
    subprocess.run(["micromamba", "create", "-qy", "-p", own.parents[1], "-c", "conda-forge", package], check=True)
    return str(own)


def tidy_commands(build: Path, files: list[str]) -> list[list[str]]:
    """A file that is compiled for each ABI is checked once. Long files go first, so that all cores end together."""
    entries = {entry["file"]: entry for entry in reversed(json.loads((build / "compile_commands.json").read_text()))}
    folder = build / "lint"
    folder.mkdir(exist_ok=True)
    (folder / "compile_commands.json").write_text(json.dumps(list(entries.values())))
    compiled = {Path(file).resolve() for file in entries}
    sources = sorted((file for file in files if Path(file).resolve() in compiled), key=os.path.getsize, reverse=True)
    return [["clang-tidy", "--quiet", "-p", str(folder), source] for source in sources]


def is_script(path: Path) -> bool:
    with path.open("rb") as file:
        return re.match(rb"#!.*\b(ba)?sh\b|# shellcheck shell=", file.readline()) is not None


def commands_for(files: list[str], build: Path, ruff: str) -> list[list[str]]:
    c_files = [file for file in files if file.endswith((".c", ".h", ".cc", ".cpp"))]
    python_files = [file for file in files if file.endswith(".py")]
    linters = [
        (["clang-format", "--dry-run", "-Werror"], c_files),
        ([ruff, "check", "--quiet", "--no-cache"], python_files),
        ([ruff, "format", "--quiet", "--no-cache", "--diff"], python_files),
        (["shellcheck"], [file for file in files if is_script(Path(file))]),
        (["mypy", f"--cache-dir={build}/mypy"], [file for file in python_files if not file.startswith("tests/")]),
    ]
    return [command + inputs for command, inputs in linters if command[0] and inputs] + tidy_commands(build, c_files)


def complaints_of(command: list[str]) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return f"{command[0]} failed:\n{done.stdout}" if done.returncode else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("paths", nargs="*", help="files or folders")
    arguments = parser.parse_args()
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *arguments.paths]
    files = [file for file in subprocess.check_output(listing, text=True).split("\0") if os.path.isfile(file)]
    if not files:
        sys.exit(f"lint: git knows no file in {' '.join(arguments.paths)}")

    faults = [fault for file in files if file.endswith((".c", ".h")) for fault in layering_faults(Path(file))]
    faults += launcher_cycles()
    ruff = ""
    if any(file.endswith(".py") for file in files) and not (ruff := find_ruff(arguments.build)):
        faults.append(NO_RUFF)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        faults += filter(None, pool.map(complaints_of, commands_for(files, arguments.build, ruff)))
    print(*faults, f"lint: {len(files)} files, {len(faults)} checks failed", sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
