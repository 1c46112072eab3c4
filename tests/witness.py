"""The published method, written out plainly and apart from the product's SQL, to check it against."""

from collections import defaultdict
from math import sqrt

from scipy.stats import t


def interval(x, w, events, swing, fair=None):
    """Estimate, low, high and effective events. The jackknife really does leave each event out."""
    total = sum(w)
    estimate = sum(a * b for a, b in zip(x, w, strict=True)) / total
    mass = defaultdict(float)
    for event, weight in zip(events, w, strict=True):
        mass[event] += weight

    def without(left_out):
        kept = [(a, b) for a, b, event in zip(x, w, events, strict=True) if event != left_out]
        return sum(a * b for a, b in kept) / sum(b for _, b in kept)

    variance = (len(mass) - 1) / len(mass) * sum((without(event) - estimate) ** 2 for event in mass)
    if fair is not None:
        variance = max(variance, sum(b * b * p * (1 - p) for b, p in zip(w, fair, strict=True)) / total**2)
    effective = total**2 / sum(m * m for m in mass.values())
    surprise = sqrt(sum(b * s * s for b, s in zip(w, swing, strict=True)) / total) / (effective + 2)
    reach = t.ppf(0.975, max(effective - 1, 1)) * sqrt(variance + surprise**2)
    return estimate, estimate - reach, estimate + reach, effective
