"""Do the intervals cover the truth, and are fair markets left in peace? `python bench/interval_coverage.py [SEED]`

Prints Markdown tables. Exits with 1 if a regime falls significantly short, if a control does not, or if the intervals
are too wide.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from statistics import mean, median

import simulated_checks as checks
from simulated_checks import Count
from simulated_markets import PRICE_RANGES, SHAPES, TRUE_LINES, Market

# A bin that few runs fill says little: it is tested, but is not shown as the worst.
RUNS_TO_SHOW = 100
EVENTS, WIDEST = (10, 30, 70, 300), 1.1


def simulate(seed: int) -> tuple[list[Count], list[Count]]:
    """The product's counts, and those of the controls."""

    def markets(
        events: Iterable[int], outcomes: Iterable[str] = PRICE_RANGES, pricing: Iterable[str] = ("fair",)
    ) -> list[Market]:
        return [Market(*choice, seed=seed) for choice in product(SHAPES, events, outcomes, pricing)]

    counts, controls = checks.deadlines(questions=300, runs=200)
    for market in markets(EVENTS, pricing=TRUE_LINES):
        counts += checks.means(market, 1000 if market.events < 70 else 500)
    for shape, outcomes, days in product(("independent", "ladders"), PRICE_RANGES, (1, 5, 20, 100)):
        counts += checks.swings(Market(shape, 300, outcomes, days=days, seed=seed), 500)
    for market in markets([10, 30, 300], pricing=["overconfident"]):
        if market.shape != "one winner":  # its chances are rescaled, so they lie on no line
            counts += checks.slopes(market, 300)
    for market in markets([30, 100]):
        counts += checks.segments(market, 100)
    for market, share in product(markets([100]), [0.05, 0.3, 0.9]):
        counts += checks.late_noes(market, 300, share)
    for market in markets([300], ["common"]):
        counts += checks.corrections(market, 100) + checks.corrections(market, 100, late_share=0.6)
    controls += checks.rows_as_independent(Market("ladders", 100, "common", seed=seed), 1000)
    controls += checks.swings(Market("independent", 300, "common", days=1, seed=seed), 500, guarded=False)
    controls += checks.late_noes(Market("independent", 100, "common", seed=seed), 500, 0.9, guarded=False)[:1]
    return counts, controls


def evenly_weighted(counts: list[Count], events: int) -> list[Count]:
    """The means in which each of so many independent events counts once."""
    return [
        count
        for count in counts
        if count.width and count.market.events == events and not count.market.days
        if count.variant == ("event" if count.market.shape == "uneven" else "equal")
    ]


def sharpness(counts: list[Count]) -> Iterator[list[str]]:
    for events in EVENTS:
        own = evenly_weighted(counts, events)
        widths, powers = [count.width for count in own], [count.power for count in own if count.power is not None]
        yield [str(events), str(len(own)), f"{median(widths):.2f}", f"{max(widths):.2f}", f"{mean(powers):.0%}"]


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


def main(seed: int = 0) -> int:
    counts, controls = simulate(seed)
    short = [count for count in counts if count.falls_short]
    columns = ["regimes", "all runs", *SHAPES, "fall short"]
    tables = [
        table(["coverage (lowest by shape)", *columns], summary([one for one in counts if not one.alarm], min)),
        table(["false alarms (highest by shape)", *columns], summary([one for one in counts if one.alarm], max)),
        table(["equally weighted events", "regimes", "median width", "widest", "power"], sharpness(counts)),
        listed("falls short", short) if short else "No regime falls short.",
        listed("control, which must fail", controls),
    ]
    print("\n\n".join(tables))
    is_blunt = median(count.width for count in evenly_weighted(counts, EVENTS[-1])) > WIDEST
    return int(bool(short) or is_blunt or not all(control.falls_short for control in controls))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
