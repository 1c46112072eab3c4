"""Taking out a bookmaker's margin."""

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import brentq

from oddsaudit.transforms.margins import without_margin


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("true", [0.225381, 0.262944, 0.511675]),
        ('"shin"', [0.220877, 0.259980, 0.519143]),
        ('"power"', [0.219548, 0.258381, 0.522071]),
    ],
)
def test_the_worked_match_of_the_football_sample(lab, method, expected):
    source = 'odds = "decimal"\nsides = { H = "h", D = "d", A = "a" }'
    picks = lab.picks("event,h,d,a,winner\nx,4.2,3.6,1.85,A", top=f"rescale_sides = {method}", source=source)
    assert [picks.filter(side=side)["p"].item() for side in "HDA"] == approx(expected, abs=1e-6)
    assert set(picks["adjustment"]) == {"rescaled"}


@pytest.mark.parametrize("quoted", [[0.3, 0.6], [0.02, 0.03, 0.99], [0.5, 0.4, 0.3, 0.2]])
def test_prices_that_sum_to_under_or_over_one(quoted):
    q, event = np.array(quoted), np.zeros(len(quoted), dtype=int)

    def shin(z):
        return (np.sqrt(z * z + 4 * (1 - z) * q * q / q.sum()) - z) / (2 * (1 - z))

    assert without_margin(q, event, "shin") == approx(shin(brentq(lambda z: shin(z).sum() - 1, -0.9, 0.9)))
    assert without_margin(q, event, "power") == approx(q ** brentq(lambda k: (q**k).sum() - 1, 0.1, 20))
