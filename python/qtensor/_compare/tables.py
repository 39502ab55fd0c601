"""A comparison as tables, for a terminal and for a notebook."""

from __future__ import annotations

import html
import io
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from rich import box, filesize
from rich.console import Console, Group
from rich.constrain import Constrain
from rich.table import Column, Table
from rich.text import Text

from .results import ResultError

if TYPE_CHECKING:
    from .comparison import Comparison, LayerError

_PAGE_WIDTH = 100
_MAX_NAME_WIDTH = 48
_MAX_LINES = 12

_RESULT_TITLES = ("result", "error", "worst channel", "same top 1", "KL", "agrees")
_LAYER_TITLES = ("module", "own", "weights", "activations", "accumulated", "clipped")


class _Table(NamedTuple):
    titles: Sequence[str]
    lines: list[list[str]]
    # The error in each line's second cell.
    errors: list[float]


def format_name(name: str, width: int | None = None) -> str:
    """A name may hold anything, such as a terminal's control codes. Its end says the most."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name) or "(model)"
    return text if width is None or len(text) <= width else "..." + text[3 - width :]


def format_share(share: float | None) -> str:
    if share is None:
        return "-"
    return ">999%" if share >= 9.995 else f"{share:.2%}"


def _describe_result(result: ResultError) -> list[str]:
    channel, divergence = result.worst_channel, result.kl_divergence
    return [
        format_name(result.name, _MAX_NAME_WIDTH),
        format_share(result.error),
        "-" if channel is None else f"{format_share(result.channel_errors[channel])} in {channel}",
        format_share(result.top1_agreement),
        "-" if divergence is None else f"{divergence:.2g}",
        "yes" if result.agrees else "NO",
    ]


def _describe_layer(row: LayerError) -> list[str]:
    shares = (getattr(row, measure) for measure in _LAYER_TITLES[1:])
    return [format_name(row.module, _MAX_NAME_WIDTH), *map(format_share, shares)]


def _make_tables(comparison: Comparison) -> Iterator[_Table]:
    results = comparison.results
    if len(results) > _MAX_LINES:
        results = sorted(results, key=lambda x: (x.agrees, -x.error))[:_MAX_LINES]
    if results:
        errors = [result.error for result in results]
        yield _Table(_RESULT_TITLES, list(map(_describe_result, results)), errors)
    if rows := comparison.rows[:_MAX_LINES]:
        yield _Table(_LAYER_TITLES, list(map(_describe_layer, rows)), [row.own for row in rows])


def _make_notes(comparison: Comparison) -> Iterator[str]:
    if len(comparison.results) > _MAX_LINES:
        yield f"These are the worst {_MAX_LINES} of {len(comparison.results)} results."
    if rest := comparison.rows[_MAX_LINES:]:
        yield (
            f"These are the worst {_MAX_LINES} of {len(comparison.layers)} modules. "
            f"No other adds more than {format_share(rest[0].own)}."
        )
    if comparison.has_padding:
        yield "Padding is left out."
    if (report := comparison.report) and report.multiplies:
        share = math.floor(report.integer_share * 1000) / 10
        yield (
            f"The weights take {filesize.decimal(report.weight_bytes)}. This batch takes "
            f"{report.multiplies:,} multiplies, {share:g}% of them in integers."
        )


def to_rich(comparison: Comparison) -> Group:
    parts: list[Table | Text] = []
    for titles, lines, _ in _make_tables(comparison):
        numbers = (Column(title, justify="right", no_wrap=True) for title in titles[1:])
        table = Table(Column(titles[0], overflow="fold"), *numbers, box=box.SIMPLE_HEAD)
        table.show_edge = table.pad_edge = False
        table.collapse_padding = True
        for line in lines:
            table.add_row(*map(Text, line))
        parts += [table, Text()]
    parts += [*map(Text, _make_notes(comparison)), Text(comparison.verdict, style="bold")]
    return Group(*(Constrain(part, _PAGE_WIDTH) for part in parts))


def to_text(comparison: Comparison) -> str:
    text = io.StringIO()
    Console(file=text, width=_PAGE_WIDTH, color_system=None, force_jupyter=False).print(comparison)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _table_to_html(table: _Table) -> str:
    largest = max(filter(math.isfinite, table.errors), default=0) or 1
    lines = ["<tr>" + "".join(f"<th>{title}</th>" for title in table.titles) + "</tr>"]
    for cells, error in zip(table.lines, table.errors, strict=True):
        name, first, *others = map(html.escape, cells)
        share = f"{min(error / largest, 1):.0%}"
        bar = f"linear-gradient(to right, #e6783c66 {share}, transparent {share})"
        lines.append(
            f'<tr><td style="text-align: left">{name}</td>'
            f'<td style="background: {bar}; min-width: 8em">{first}</td>'
            f"{''.join(f'<td>{cell}</td>' for cell in others)}</tr>"
        )
    return f"<table>{''.join(lines)}</table>"


def to_html(comparison: Comparison) -> str:
    verdict = f"<p><b>{html.escape(comparison.verdict)}</b></p>"
    notes = (f"<p>{html.escape(note)}</p>" for note in _make_notes(comparison))
    return "".join([verdict, *map(_table_to_html, _make_tables(comparison)), *notes])
