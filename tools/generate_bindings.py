#!/usr/bin/env python3
"""Writes the generated headers and bindings into a build folder."""

import argparse
from pathlib import Path

from bindings import core


def write(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, so that nothing is compiled again."""
    text += "\n"
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    generated = parser.parse_args().build / "generated"
    write(generated / "base/constants.h", core.constants_header())
    write(generated / "base/predefined.h", core.predefined_header())
    write(generated / "api/calls.h", core.calls_header())
    write(generated / "api/unbuilt.h", core.unbuilt_header())


if __name__ == "__main__":
    main()
