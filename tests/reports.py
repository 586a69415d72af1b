"""Reads what mpirun reports of hangs and crashes."""

import re

QUICK = {"DUNLIN_HANG_CHECK_INTERVAL": "0.02"}


def says(text, *rows):
    """Each row is one line of the text: its fields in order, with anything between them."""
    for fields in rows:
        assert re.search(".*".join(map(re.escape, fields)), text), f"no line has {fields} in\n{text}"
