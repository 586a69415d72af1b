"""What the generators' commands share."""

import argparse
from pathlib import Path
from typing import Optional


def build_folder(description: Optional[str]) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("build", type=Path)
    return Path(parser.parse_args().build)


def write(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, so that nothing is compiled again."""
    text += "\n"
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
