"""From samples to medians and leads, as text, as Markdown and as a chart."""

import math
import re
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import NamedTuple

CHARTED = ("host", "crowded", "tcp")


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

    def as_markdown(self) -> str:
        head, *body = self.cells()
        lines = [f"| {' | '.join(cells)} |" for cells in (head, ["---"] + ["---:"] * (len(head) - 1), *body)]
        return "\n".join([self.summary(), "", *lines])


def chart(tables: list[Table]) -> str:
    """A panel for each table, with a bar for each row's lead on a logarithmic scale."""
    panel, label, line, top, per_doubling = 250, 130, 19, 56, 34
    rows = list(dict.fromkeys(name for table in tables for name in table.leads()))
    width, height = label + panel * len(tables), top + line * len(rows) + 10
    parts = [f'<rect width="{width}" height="{height}" fill="white"/>']
    parts += [f'<text x="8" y="{top + line * i + 12}">{escape(name)}</text>' for i, name in enumerate(rows)]
    for column, table in enumerate(tables):
        even = label + panel * column + per_doubling
        parts.append(f'<text x="{even}" y="20" font-weight="bold">{table.layout}: lead over the best other</text>')
        for doublings in range(5):
            x = even + doublings * per_doubling
            parts.append(f'<path d="M{x} {top - 4}V{height - 8}" stroke="{"#ddd" if doublings else "#444"}"/>')
            parts.append(f'<text x="{x}" y="{top - 10}" text-anchor="middle" fill="#666">{2**doublings}x</text>')
        for name, lead in table.leads().items():
            length, y = per_doubling * min(max(math.log2(lead), -1), 5), top + line * rows.index(name)
            colour = "#2166ac" if lead >= 1 else "#d6604d"
            parts.append(f'<path d="M{even} {y + 8}h{length:.0f}" stroke="{colour}" stroke-width="13"/>')
            parts.append(f'<text x="{even + max(length, 0) + 4:.0f}" y="{y + 12}">{lead:.2f}</text>')
    size = f'width="{width}" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def publish(tables: list[Table], page: Path) -> None:
    """Puts each table between the page's two comments that name its layout. The chart goes beside the page."""
    text = page.read_text()
    for table in tables:
        mark = f"<!-- {table.layout} -->"
        before, _, after = re.split(f"{mark}(.*?){mark}", text, flags=re.DOTALL)
        text = f"{before}{mark}\n{table.as_markdown()}\n{mark}{after}"
    page.write_text(text)
    charted = [table for table in tables if table.layout in CHARTED]
    if len(charted) == len(CHARTED):
        page.with_suffix(".svg").write_text(chart(charted))
