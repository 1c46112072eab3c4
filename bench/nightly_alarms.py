"""Does the monitor stay quiet on a fair market that is read every night? `python bench/nightly_alarms.py [SEED]`

Prints a Markdown table. Exits with 1 if fair prices sound it in over 5% of runs, or a 5-point bias in under 80%.
"""

import sys

from simulated_checks import watched
from simulated_markets import Market

RUNS = 200


def main(seed: int = 0) -> int:
    fair = watched(Market("independent", 3 * 730, "common", days=730, seed=seed), RUNS, late=0.3)
    year = Market("independent", 10 * 365, "common", days=365, seed=seed, swing=0)
    # Reading less often can only miss an alarm, so these two are at least what nightly reading gives.
    fresh, older = (watched(year, RUNS, lean=0.05, age_hours=age, every=5) for age in (0, 1))
    print(f"| market at 1d | alarm, of {RUNS} runs |\n|---|---|")
    print(f"| fair, 730 nights of 3 events with a shared swing, 30% of NOs up to 60 days late | {fair:.1%} |")
    print(f"| 5 points too high, 365 nights of 10 events | {fresh:.1%} |")
    print(f"| the same with quotes an hour old, so that every other day is bet on | {older:.1%} |")
    return int(fair > 0.05 or fresh < 0.8)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
