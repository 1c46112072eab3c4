"""What right prices would look like in a bin of a reliability diagram."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtrik


def consistency_bands(prices: Sequence[float], events: Sequence[float]) -> list[tuple[float, float]]:
    """For each bin, the YES rates between which at least 95% would fall if its mean price were the true chance.

    These are binomial quantiles. As in a bin's interval, the trials are its independent events and not its pairs.
    """
    p, trials = np.clip(prices, 1e-12, 1 - 1e-12), np.maximum(np.floor(events), 1)
    low, high = (
        np.where((1 - p) ** trials >= level, 0, np.ceil(bdtrik(level, trials, p))) / trials for level in (0.025, 0.975)
    )
    return list(zip(low.tolist(), high.tolist(), strict=True))
