"""Do the intervals cover the truth, and are fair markets left in peace? `python bench/interval_coverage.py`

Prints Markdown tables. Exits with 1 if a regime falls significantly short, or if a control does not.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import product

import simulated_checks as checks
from simulated_checks import Count
from simulated_markets import PRICE_RANGES, SHAPES, TRUE_LINES, Market

# A bin that few runs fill says little: it is tested, but is not shown as the worst.
RUNS_TO_SHOW = 100


def markets(
    events: Iterable[int], outcomes: Iterable[str] = PRICE_RANGES, pricing: Iterable[str] = ("fair",)
) -> list[Market]:
    return [Market(*choice) for choice in product(SHAPES, events, outcomes, pricing)]


def simulate() -> tuple[list[Count], list[Count]]:
    """The product's counts, and those of the controls."""
    counts, controls = checks.deadlines(questions=300, runs=200)
    for market in markets([10, 30, 70, 300], pricing=TRUE_LINES):
        counts += checks.means(market, 1000 if market.events < 300 else 500)
    for market in markets([10, 30, 300], pricing=["overconfident"]):
        counts += checks.slopes(market, 300)
    for market in markets([30, 100, 300], ["rare"]):
        counts += checks.segments(market, 200)
    for market, share in product(markets([100]), [0.05, 0.3, 0.9]):
        counts += checks.late_noes(market, 500, share)
    for market in markets([300], ["common"]):
        counts += checks.corrections(market, 100) + checks.corrections(market, 50, late_share=0.6)
    counts += checks.corrections(Market("ladders", 300, "rare"), 100)
    controls += checks.rows_as_independent(Market("ladders", 100, "common"), 1000)
    controls += checks.late_noes(Market("independent", 100, "common"), 500, 0.9, guarded=False)[:1]
    return counts, controls


def table(heads: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def summary(counts: list[Count], worst: Callable[[Iterable[float]], float]) -> Iterator[list[str]]:
    by_measure = defaultdict(list)
    for count in counts:
        by_measure[count.measure].append(count)
    for measure, own in by_measure.items():
        shown = [count for count in own if count.runs >= RUNS_TO_SHOW] or own
        rates = ([count.rate for count in shown if count.market.shape == shape] for shape in SHAPES)
        yield [
            measure,
            f"{len(own):,}",
            f"{sum(count.hits for count in own) / sum(count.runs for count in own):.1%}",
            *(f"{worst(some):.1%}" if some else "" for some in rates),
            str(sum(count.falls_short for count in own)),
        ]


def listed(head: str, counts: list[Count]) -> str:
    rows = ([one.measure, str(one.market), one.variant, f"{one.rate:.1%}", f"{one.runs:,}"] for one in counts)
    return table([head, "market", "weighting", "share of runs", "runs"], rows)


def main() -> int:
    counts, controls = simulate()
    short = [count for count in counts if count.falls_short]
    columns = ["regimes", "all runs", *SHAPES, "fall short"]
    tables = [
        table(["coverage (lowest by shape)", *columns], summary([one for one in counts if not one.alarm], min)),
        table(["false alarms (highest by shape)", *columns], summary([one for one in counts if one.alarm], max)),
        listed("falls short", short) if short else "No regime falls short.",
        listed("control, which must fail", controls),
    ]
    print("\n\n".join(tables))
    return int(bool(short) or not all(control.falls_short for control in controls))


if __name__ == "__main__":
    sys.exit(main())
