"""Are fair markets left in peace by a whole run? `python bench/false_claims.py [SEEDS] [FIRST_SEED]`

Runs each market of ../shared/cases/fair_markets.py with default settings, and prints a Markdown table. Exits with 1 if
a market draws claims in significantly over 10% of runs, or if a 5-point bias is found in under 90%.
"""

import random
import runpy
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from scipy.stats import binom

import oddsaudit
from oddsaudit.schemas.errors import AuditError

CASES = Path(__file__).resolve().parents[2] / "shared/cases/fair_markets.py"
MOST_CLAIMS, LEAST_POWER = 0.10, 0.90


def audit(name: str, seeds: Iterable[int], shift: float = 0) -> Counter[str]:
    """In how many runs a market `stops`, draws a `claim`, or is called `too_high`; and the `doubt` words seen."""
    cases, counts = runpy.run_path(str(CASES)), Counter[str]()
    for seed in seeds:
        with TemporaryDirectory() as folder:
            cases["write"](Path(folder, name), list(cases[name](random.Random(seed))), shift)
            try:
                findings = oddsaudit.run(Path(folder, name, "study.toml"), workspace=Path(folder, "ws")).findings
            except AuditError:
                counts["stops"] += 1
                continue
        counts["claim"] += findings["is_claim"].any()
        counts["too_high"] += "too_high" in findings.filter(kind="bias")["verdict"]
        counts.update(findings["doubt"].drop_nulls().unique())
    return counts


def main(count: int = 50, first: int = 1) -> int:
    seeds, fails = range(first, first + count), False
    print("| market | runs that stop | runs with a claim |\n|---|---|---|")
    for market in runpy.run_path(str(CASES))["MARKETS"]:
        counts = audit(market.__name__, seeds)
        ran = count - counts["stops"]
        fails |= binom.sf(counts["claim"] - 1, ran, MOST_CLAIMS) < 0.05
        print(f"| `{market.__name__}` | {counts['stops']} | {counts['claim']} of {ran} |", flush=True)
    found = audit("plain", seeds, shift=0.05)["too_high"]
    print(f"\nWith every price 5 points too high, `plain` is called too_high in {found} of {count} runs.")
    return int(fails or found < LEAST_POWER * count)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
