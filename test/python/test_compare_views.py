"""How a `qt.Comparison` shows in a terminal, in a notebook and as a plot."""

import io
import itertools
import math
from html.parser import HTMLParser

import matplotlib
import numpy as np
from rich.console import Console

import qtensor as qt

ODD_NAME = "<b>[red]$\\x$ &amp;\x1b[2J"
SHOWN_NAME = "<b>[red]$\\x$ &amp;\\x1b[2J"


def made_up(tolerance=0.05):
    layers = [
        qt.LayerError("", 0.01, None, 0.01, 0.01, 0.0),
        qt.LayerError(ODD_NAME, 0.25, 0.15, 0.2, 0.3, 0.125),
        qt.LayerError("last", 0.02, 0.02, None, math.inf, None),
    ]
    return qt.Comparison(layers, 0.4, tolerance, results=[qt.ResultError("result", 0.4, False)])


def deep():
    """A sound model of 400 layers with long names, the worst of which is number 123."""
    errors = 0.02 - 1e-5 * abs(np.arange(400) - 123)
    layers = [
        qt.LayerError(f"{'encoder.' * 15}{index}", own, own, 0, 0.2, 0.001)
        for index, own in enumerate(errors)
    ]
    results = [qt.ResultError("result." + "x" * 90, 0.1, True, channel_errors=(0.1, 0.2))] * 30
    return qt.Comparison(layers, 0.1, 0.05, results=results)


RESULT_CELLS = ["result", "40.00%", "-", "-", "-", "NO"]
CELLS = [
    [SHOWN_NAME, "25.00%", "15.00%", "20.00%", "30.00%", "12.50%"],
    ["last", "2.00%", "2.00%", "-", ">999%", "-"],
    ["(model)", "1.00%", "-", "1.00%", "1.00%", "0.00%"],
]
VERDICT = (
    "The compiled model DIFFERS from the model: result has an error of 40.00%. "
    f"The layer that adds the most error is {SHOWN_NAME}."
)


def test_table():
    terminal = io.StringIO()
    Console(file=terminal, width=120).print(made_up())
    for text in (repr(made_up()), terminal.getvalue()):
        lines = [line.strip() for line in text.splitlines()]
        assert lines[2].split() == RESULT_CELLS
        assert [line.rsplit(maxsplit=5) for line in lines[6:9]] == CELLS
        assert " ".join(lines[10:]) == VERDICT


def test_table_of_a_deep_model_is_short_and_calm():
    lines = repr(deep()).splitlines()
    assert len(lines) < 40 and max(map(len, lines)) <= 100
    assert any(".123 " in line for line in lines)
    assert "agrees" in deep().verdict and "layer" not in deep().verdict


def test_a_tolerance_asks_for_the_first_difference():
    assert made_up(0.1).verdict.endswith(f"differs by more than 10% is {SHOWN_NAME}.")


def test_notebook_view():
    parser, texts = HTMLParser(), []
    parser.handle_data = texts.append
    parser.feed(made_up()._repr_html_())
    assert texts[0] == VERDICT and texts[7:13] == RESULT_CELLS
    assert texts[19:] == [cell for row in CELLS for cell in row]


def test_plot():
    matplotlib.use("agg")
    figure = made_up().plot()
    figure.savefig(io.BytesIO())
    names = [own.get_text() for own in figure.axes[0].get_yticklabels()]
    assert names == ["(model)", SHOWN_NAME, "last"]
    np.testing.assert_equal(
        [[bar.get_width() for bar in axes.patches] for axes in figure.axes],
        [[0.01, 0.25, 0.02], [0.01, 0.3, math.nan], [0, 0.125, math.nan]],
    )


def test_plot_of_a_deep_model():
    matplotlib.use("agg")
    figure = deep().plot()
    own, _, clipping = figure.axes
    assert figure.get_figheight() < figure.get_figwidth()
    assert 123 in own.get_yticks()
    assert all(b - a > 10 for a, b in itertools.pairwise(own.get_yticks()))
    assert clipping.patches[0].get_width() < clipping.get_xlim()[1] / 20
