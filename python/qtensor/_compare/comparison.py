"""The result of `qtensor.compare`, and its views."""

import html
import io
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console, Group
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEASURES = ("own", "weights", "activations", "accumulated", "clipped")


@dataclass(frozen=True)
class LayerError:
    """One module's relative L2 errors. A measure that does not apply to it is None."""

    module: str
    # What it adds to an input that is taken as right: `weights` and `activations` together.
    own: float
    weights: float | None
    activations: float | None
    # That of its result against the model's, with all that came before.
    accumulated: float | None
    # The share of the values that lie beyond the range of its quantizer.
    clipped: float | None


def _label(module: str) -> str:
    """A name may hold anything, such as a terminal's control codes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in module) or "(model)"


def _cells(row: LayerError) -> list[str]:
    shares = (getattr(row, measure) for measure in _MEASURES)
    return [_label(row.module), *("-" if x is None else f"{x:.2%}" for x in shares)]


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` returns. It shows as a table, in a terminal and in a notebook."""

    # In the order in which they run.
    layers: list[LayerError]
    # That of the model's worst result, or of `damaged_part`.
    output_error: float
    tolerance: float
    # Such as "result[:, 4:7]", if the worst error is in a part that larger values would hide.
    damaged_part: str | None = None

    @property
    def rows(self) -> list[LayerError]:
        """The layers by their own error, the worst first."""
        return sorted(self.layers, key=lambda row: -row.own)

    @property
    def first_difference(self) -> LayerError | None:
        """The first layer whose accumulated error is above the tolerance."""
        return next((row for row in self.layers if (row.accumulated or 0) > self.tolerance), None)

    @property
    def _summary(self) -> str:
        first, limit = self.first_difference, f"by more than {100 * self.tolerance:g}%"
        verdict = (
            f"The first layer that differs {limit} is {_label(first.module)}"
            if first
            else f"No layer differs {limit}"
        )
        where = f" in {self.damaged_part}, whose values are small" if self.damaged_part else ""
        return f"The output's error is {self.output_error:.2%}{where}. {verdict}."

    def __rich__(self) -> Group:
        numbers = (Column(name, justify="right", no_wrap=True) for name in _MEASURES)
        table = Table(Column("module", overflow="fold"), *numbers, box=box.SIMPLE_HEAD)
        table.show_edge = table.pad_edge = False
        first = self.first_difference
        for row in self.rows:
            table.add_row(*map(Text, _cells(row)), style="bold" if row is first else None)
        return Group(table, Text(self._summary))

    def __repr__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=1000, color_system=None, force_jupyter=False).print(self)
        return text.getvalue().rstrip()

    def _repr_html_(self) -> str:
        largest = max((row.own for row in self.layers if math.isfinite(row.own)), default=0) or 1
        lines = ["<tr>" + "".join(f"<th>{name}</th>" for name in ("module", *_MEASURES)) + "</tr>"]
        for row in self.rows:
            name, own, *others = map(html.escape, _cells(row))
            share = f"{min(row.own / largest, 1):.0%}"
            bar = f"linear-gradient(to right, #e6783c66 {share}, transparent {share})"
            lines.append(
                f'<tr><td style="text-align: left">{name}</td>'
                f'<td style="background: {bar}; min-width: 8em">{own}</td>'
                f"{''.join(f'<td>{cell}</td>' for cell in others)}</tr>"
            )
        return f"<p>{html.escape(self._summary)}</p><table>{''.join(lines)}</table>"

    def plot(self) -> "Figure":
        """Returns a Matplotlib figure of the errors and the clipping, from input to output."""
        from matplotlib import pyplot
        from matplotlib.ticker import PercentFormatter

        def series(measure: str) -> list[float]:
            shares = (getattr(row, measure) for row in self.layers)
            return [x if x is not None and math.isfinite(x) else math.nan for x in shares]

        positions = range(len(self.layers))
        size = (10, 1.5 + 0.2 * len(self.layers))
        figure, (errors, clipping) = pyplot.subplots(
            1, 2, sharey=True, width_ratios=(3, 1), figsize=size, layout="constrained"
        )
        errors.barh(positions, series("own"), color="C1", label="own")
        errors.plot(series("accumulated"), positions, ".-", color="C0", label="accumulated")
        errors.set_yticks(positions, [_label(row.module) for row in self.layers], parse_math=False)
        errors.set_ylim(max(len(positions), 1) - 0.5, -0.5)
        errors.legend()
        clipping.barh(positions, series("clipped"), color="C3")
        for axes, title in ((errors, "Relative error"), (clipping, "Clipped values")):
            axes.set(xlabel=title, xlim=(0, None))
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        return figure
