"""Decides for the whole model which remedies are worth their run time."""

import math
from collections.abc import Mapping, Sequence

from .choices import Choice
from .sites import Site

# A model whose relative error is below this gets no remedy that takes time.
_TOLERANCE = 0.03
# The relative error that is as bad as twice the run time.
_PRICE_OF_TIME = 0.12
# A remedy must remove this share of the squared error, however little it costs.
_LEAST_GAIN = 0.01
# What adds this relative error in spite of all remedies stays in float.
HOPELESS = 0.1


def choose_remedies(
    options: Mapping[Site, Sequence[Choice]], times: Mapping[Site, int]
) -> dict[Site, Choice]:
    """Minimizes the error plus the price of the time, by taking the best bargains first.

    Args:
        options: The choices of each site. The first costs nothing.
        times: That of each site with its layers, in any unit.
    """
    total = sum(times.values())
    current = {site: choices[0] for site, choices in options.items()}
    best, least_loss = dict(current), math.inf
    while True:
        noise = sum(choice.noise for choice in current.values())
        delay = sum(times[site] * choice.cost / total for site, choice in current.items())
        if (loss := math.sqrt(noise) + _PRICE_OF_TIME * delay) < least_loss:
            best, least_loss = dict(current), loss
        bargains = {
            (site, new): (old.noise - new.noise) / (times[site] * (new.cost - old.cost))
            for site, old in current.items()
            for new in options[site]
            if new.cost > old.cost and old.noise - new.noise > _LEAST_GAIN * noise
        }
        if noise <= _TOLERANCE**2 or not bargains:
            return best
        site, choice = max(bargains, key=bargains.__getitem__)
        current[site] = choice
