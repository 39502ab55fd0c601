"""What `quantize` has done to a model, as data and in a few lines."""

import textwrap
from collections import defaultdict
from dataclasses import dataclass

_WIDTH = 100
_MOST_NAMED = 3


@dataclass(frozen=True)
class QuantizedLayer:
    """A layer, an embedding table, or a product of two activations."""

    module: str
    # "layer", "table" or "attention".
    kind: str
    is_integer: bool
    # Such as "equalized", "wide input" or "left in float".
    remedies: tuple[str, ...]
    # An estimate of the relative error that it adds to the model's results.
    error: float
    # Over all the calibration data.
    multiplies: int


@dataclass(frozen=True, repr=False)
class QuantizationSummary:
    """The `summary` of a quantized model. It prints as a few lines."""

    layers: tuple[QuantizedLayer, ...]
    # An estimate of the relative error of the results, on the calibration data, if there was any.
    error: float | None

    @property
    def integer_share(self) -> float:
        """Of the multiplies, on the calibration data."""
        total = sum(own.multiplies for own in self.layers)
        return sum(own.multiplies for own in self.layers if own.is_integer) / (total or 1)

    def __repr__(self) -> str:
        counts = []
        for kind, noun in (
            ("layer", "layers"),
            ("table", "tables"),
            ("attention", "attention ops"),
        ):
            if found := [own.is_integer for own in self.layers if own.kind == kind]:
                counts.append(f"{sum(found)} of {len(found)} {noun}")
        lines = [f"Quantized {', '.join(counts)}: {self.integer_share:.1%} of the multiplies."]
        if self.error is not None:
            lines.append(f"The results' error is about {self.error:.1%} on the calibration data.")
        modules = defaultdict(list)
        for layer in sorted(self.layers, key=lambda own: -own.error):
            for remedy in layer.remedies:
                modules[remedy].append(layer.module or "(model)")
        for remedy, names in sorted(modules.items(), key=lambda item: -len(item[1])):
            lines.append(f"  {remedy} ({len(names)}): {_abbreviate(names)}")
        return "\n".join(textwrap.fill(line, _WIDTH, subsequent_indent="    ") for line in lines)


def _abbreviate(names: list[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:_MOST_NAMED]) + ", ..." * (len(distinct) > _MOST_NAMED)
