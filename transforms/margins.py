"""Three ways to take a bookmaker's margin out of an event's prices, so that they sum to 1."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
HALVINGS = 50


def without_margin(quoted: Floats, event: NDArray[np.integer], method: str | bool) -> Floats:
    """`event` numbers the events from 0. Each must have all of its prices, and they must not all be 0."""
    total = np.bincount(event, quoted)[event]

    def shin(insiders: Floats) -> Floats:
        """Shin (1993): the margin protects the bookmaker from a share of bettors who know the result."""
        root = np.sqrt(insiders**2 + 4 * (1 - insiders) * quoted**2 / total)
        return np.asarray((root - insiders) / (2 * (1 - insiders)))

    def power(log_exponent: Floats) -> Floats:
        return np.power(quoted, np.exp(log_exponent))

    if method == "shin":
        quoted = _summing_to_one(shin, event, -1, 1)
    elif method == "power":
        quoted = _summing_to_one(power, event, -5, 5)
    return np.asarray(quoted / np.bincount(event, quoted)[event])


def _summing_to_one(prices: Callable[[Floats], Floats], event: NDArray[np.integer], low: float, high: float) -> Floats:
    """Bisect every event's parameter at once. The prices fall as it rises."""
    parameter, step = np.full(event.max() + 1, (low + high) / 2), (high - low) / 4
    for _ in range(HALVINGS):
        parameter += step * np.sign(np.bincount(event, prices(parameter[event])) - 1)
        step /= 2
    return prices(parameter[event])
