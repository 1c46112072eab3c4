"""The plain numpy form of each formula, in ../shared/method.py, to check the product's SQL against."""

import runpy
from functools import cache
from types import SimpleNamespace

import numpy as np


@cache
def method(shared):
    return SimpleNamespace(**runpy.run_path(str(shared / "method.py")))


def interval(shared, name, p, y, cluster, w=1.0, cancel=False, rival=None):
    """Estimate, low, high, effective events and p-value, with the ends kept within what is possible."""
    plain, p, y, cluster = method(shared), np.asarray(p, float), np.asarray(y, float), np.asarray(cluster)
    found = plain.interval(plain.sums(*plain.terms(name, p, rival), y, cluster, w), cancel)
    highest = np.inf if name == "return" else 1
    return found._replace(lo=max(found.lo, 0 if name == "brier" else -1), hi=min(found.hi, highest))
