"""Makes a man page of a page of the manual, with lowdown."""

import argparse
import re
import subprocess
from pathlib import Path
from typing import List, Match


def definitions(table: Match[str]) -> str:
    """A terminal is too narrow for tables, so each row becomes a term and its meaning."""
    rows = [line.strip("| ").split(" | ") for line in table[0].splitlines()[2:]]
    return "".join(f"{term}\n: {'. '.join(cells)}\n\n" for term, *cells in rows)


def for_terminal(page: str, names: List[str], summary: str) -> str:
    body = page.partition("\n")[2]
    body = re.sub(r"(?m)(^\|.*\n)+", definitions, body)
    body = re.sub(r"\[([^]]+)\]\([^)]+\.md[^)]*\)", r"\1", body)
    body = re.sub(r"(?m)^## ([A-Z].*)", lambda heading: f"# {heading[1].upper()}", body)
    return f"# NAME\n\n{', '.join(names)} - {summary}\n\n# DESCRIPTION\n{body}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("lowdown", "version", "source", "output", "summary"):
        parser.add_argument(name)
    parser.add_argument("names", nargs="+")
    given = parser.parse_args()
    facts = {"title": given.names[0], "section": given.output[-1], "date": given.version, "source": "Dunlin"}
    options = ["-s", "-Tman", "--out-no-smarty", *(f"-M{key}={value}" for key, value in facts.items())]
    text = for_terminal(Path(given.source).read_text(encoding="utf-8"), given.names, given.summary)
    subprocess.run([given.lowdown, *options, "-o", given.output], input=text.encode(), check=True)


if __name__ == "__main__":
    main()
