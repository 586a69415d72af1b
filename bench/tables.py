"""From samples to medians and leads, as text, as Markdown and as a chart."""

import math
import re
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import NamedTuple


class Sample(NamedTuple):
    row: str
    figure: float
    hop_before: float = 0
    hop_after: float = 0

    def was_taken_at(self, hop: float) -> bool:
        return not self.hop_before or all(hop / 1.6 <= own <= hop * 1.6 for own in (self.hop_before, self.hop_after))


class Row(NamedTuple):
    name: str
    medians: dict[str, float]
    unsure: set[str]  # the libraries that were never measured with the cores placed as usual

    def lead(self) -> float | None:
        others = [figure for name, figure in self.medians.items() if name != "dunlin"]
        return min(others) / self.medians["dunlin"] if others and self.medians.get("dunlin") else None

    def cell(self, name: str) -> str:
        if name not in self.medians:
            return "-"
        figure = self.medians[name]
        return (f"{figure:.0f}" if figure >= 100 else f"{figure:#.3g}") + "?" * (name in self.unsure)


@dataclass
class Table:
    layout: str
    unit: str
    names: list[str]
    samples: dict[str, dict[str, list[Sample]]] = field(default_factory=dict)

    def add(self, name: str, samples: Iterable[Sample]) -> None:
        for sample in samples:
            self.samples.setdefault(sample.row, {}).setdefault(name, []).append(sample)

    def has_dunlin(self) -> bool:
        return any("dunlin" in by_name for by_name in self.samples.values())

    def usual_hop(self) -> float:
        hops = [one.hop_before for by_name in self.samples.values() for own in by_name.values() for one in own]
        return statistics.median_low(hops or [0])

    def rows(self) -> list[Row]:
        hop, rows = self.usual_hop(), []
        for row, by_name in self.samples.items():
            usual = {name: [one for one in own if one.was_taken_at(hop)] for name, own in by_name.items()}
            medians = {name: statistics.median(one.figure for one in usual[name] or by_name[name]) for name in usual}
            rows.append(Row(row, medians, {name for name in usual if not usual[name]}))
        return rows

    def leads(self) -> dict[str, float]:
        return {row.name: lead for row in self.rows() if (lead := row.lead())}

    def cells(self) -> list[list[str]]:
        leads = self.leads()
        lines = [["", *self.names] + ["lead"] * bool(leads)]
        for row in self.rows():
            lead = [f"{leads[row.name]:.2f}" if row.name in leads else "-"] * bool(leads)
            lines.append([row.name, *map(row.cell, self.names), *lead])
        return lines

    def summary(self) -> str:
        leads, hop = self.leads().values(), self.usual_hop()
        text = f"Figures are {self.unit}." + f" A hop took {hop:.2f} µs." * bool(hop)
        if leads:
            text += f" Lead: geometric mean {statistics.geometric_mean(leads):.2f}, worst {min(leads):.2f}."
        return text

    def as_text(self) -> str:
        lines = [f"{name:24}" + "".join(f"{cell:>13}" for cell in cells) for name, *cells in self.cells()]
        return "\n".join([f"{self.layout}: {self.summary()}", *lines])


def markdown(head: list[str], body: list[list[str]]) -> list[str]:
    return [f"| {' | '.join(cells)} |" for cells in (head, ["---"] + ["---:"] * (len(head) - 1), *body)]


def side_by_side(tables: list[Table]) -> list[str]:
    """Only Dunlin's figure and its lead, for each layout."""
    columns = [
        {name: cells[-2:] if table.leads() else [cells[-1], "-"] for name, *cells in table.cells()[1:]}
        for table in tables
    ]
    names = dict.fromkeys(name for column in columns for name in column)
    body = [[name, *(cell for column in columns for cell in column.get(name, ["-", "-"]))] for name in names]
    head = ["", *(cell for table in tables for cell in (table.layout, "lead"))]
    return [*(f"- `{table.layout}`: {table.summary()}" for table in tables), "", *markdown(head, body)]


def chart(tables: list[Table]) -> str:
    """A strip for each table, with a dot for each row's lead on a logarithmic scale."""
    even, per_doubling, strip, top, doublings = 320, 100, 44, 50, range(-2, 5)
    width, height = even + per_doubling * doublings[-1] + 30, top + strip * len(tables)
    parts = [f'<rect width="{width}" height="{height}" fill="white"/>']
    parts.append('<text x="8" y="16" font-weight="bold">Lead over the best other library, a dot for each row</text>')
    for doubling in doublings:
        x = even + doubling * per_doubling
        parts.append(f'<path d="M{x} {top - 6}V{height}" stroke="{"#ddd" if doubling else "#444"}"/>')
        parts.append(f'<text x="{x}" y="{top - 12}" text-anchor="middle" fill="#666">{2**doubling:g}x</text>')
    for line, table in enumerate(tables):
        y = top + strip * line + strip // 2
        parts.append(f'<text x="8" y="{y}">{table.layout}</text>')
        for i, (name, lead) in enumerate(table.leads().items()):
            x = even + round(per_doubling * min(max(math.log2(lead), doublings[0]), doublings[-1]))
            look = f'r="4" opacity="0.7" fill="{"#2166ac" if lead >= 1 else "#d6604d"}"'
            parts.append(f'<circle cx="{x}" cy="{y - 14 + i % 5 * 5}" {look}><title>{escape(name)}</title></circle>')
    size = f'width="{width}" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def publish(tables: dict[str, Table], page: Path) -> None:
    """Rewrites what is between two comments that name the same layouts, if all of those were measured.

    Several layouts share one table, and have a chart beside the page.
    """

    def rewrite(part: re.Match[str]) -> str:
        if not set(part[2].split()) <= set(tables):
            return part[0]
        first, *others = (tables[layout] for layout in part[2].split())
        head, *body = first.cells()
        lines = side_by_side([first, *others]) if others else [first.summary(), "", *markdown(head, body)]
        if others:
            page.with_suffix(".svg").write_text(chart([first, *others]))
        return "\n".join([part[1], *lines, part[1]])

    page.write_text(re.sub(r"(<!-- ([a-z -]+) -->).*?\1", rewrite, page.read_text(), flags=re.DOTALL))
