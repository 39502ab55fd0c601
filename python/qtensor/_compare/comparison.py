"""The result of `qtensor.compare`, and its verdict."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from rich.console import Group

from .._report import Report
from . import tables
from .results import MAX_CHANNEL_ERROR, MAX_ERROR, ResultError
from .tables import format_name, format_share

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_TOLERANCE = 0.05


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


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` returns. It shows as a verdict and tables, in a terminal and in a notebook."""

    # In the order in which they run.
    layers: list[LayerError]
    # That of the model's worst result, or of `damaged_part`.
    output_error: float
    tolerance: float
    # Such as "result[:, 4:7]", if the worst error is in a part that larger values would hide.
    damaged_part: str | None = None
    results: list[ResultError] = field(default_factory=list)
    # The compiled model's, with the multiplies of this batch.
    report: Report | None = None
    # Whether a mask has marked padding, which is then left out of every figure.
    has_padding: bool = False

    @property
    def agrees(self) -> bool:
        """Whether every result is as close to the model's as a sound int8 model gets."""
        return all(result.agrees for result in self.results)

    @property
    def rows(self) -> list[LayerError]:
        """The layers by their own error, the worst first."""
        return sorted(self.layers, key=lambda row: -row.own)

    @property
    def first_difference(self) -> LayerError | None:
        """The first layer whose accumulated error is above the tolerance."""
        return next((row for row in self.layers if (row.accumulated or 0) > self.tolerance), None)

    @property
    def verdict(self) -> str:
        """A few plain sentences on whether the models agree, and if not, where to look."""
        faulty = [result for result in self.results if not result.agrees]
        text = f"The compiled model {'DIFFERS from' if faulty else 'agrees with'} the model"
        # Choices say more than errors do.
        shown = max(
            faulty or self.results, key=lambda x: (x.choices is not None, x.error), default=None
        )
        text += f": {_describe(shown)}." if shown else "."
        if faulty and self.layers and self.rows[0].own:
            text += f" The layer that adds the most error is {format_name(self.rows[0].module)}."
        # Sound deep networks drift past the default, so this is for those who ask.
        if self.tolerance != DEFAULT_TOLERANCE:
            first, limit = self.first_difference, f"by more than {100 * self.tolerance:g}%"
            text += (
                f" The first layer that differs {limit} is {format_name(first.module)}."
                if first
                else f" No layer differs {limit}."
            )
        return text

    def __rich__(self) -> Group:
        return tables.to_rich(self)

    def __repr__(self) -> str:
        return tables.to_text(self)

    def _repr_html_(self) -> str:
        return tables.to_html(self)

    def plot(self) -> "Figure":
        """Returns a Matplotlib figure of the errors and the clipping, from input to output."""
        from .plot import plot_layers

        return plot_layers(self.layers)


def _describe(result: ResultError) -> str:
    name, error = format_name(result.name), format_share(result.error)
    if result.damaged_part:
        return f"the error is {error} in {format_name(result.damaged_part)}, whose values are small"
    facts = []
    if result.top1_agreement is not None and result.choices:
        same = round(result.top1_agreement * result.choices)
        facts.append(f"the same choice in {same} of {result.choices} cases")
    if result.kl_divergence is not None:
        facts.append(f"a KL divergence of {result.kl_divergence:.2g}")
    if not facts or (not result.agrees and result.error > MAX_ERROR):
        facts.append(f"an error of {error}")
    if max(result.channel_errors, default=0) > MAX_CHANNEL_ERROR:
        facts.append(f"mostly noise in channel {result.worst_channel}")
    *others, last = facts
    return f"{name} has {', '.join(others)}{' and ' * bool(others)}{last}"
