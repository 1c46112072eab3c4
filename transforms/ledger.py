"""The ledger: a row for every forecaster, question, horizon and price rule, put through the rules in turn."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.schemas.checks import validate
from oddsaudit.schemas.columns import STATUS
from oddsaudit.schemas.errors import CheckError
from oddsaudit.schemas.horizons import Anchor
from oddsaudit.schemas.published import LEDGER_QUESTIONS, LEDGER_SERIES
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import ALWAYS, NEVER, PRICE_RULES
from oddsaudit.transforms.arrays import rows_at
from oddsaudit.transforms.controls import control_entries
from oddsaudit.transforms.exclusions import Exclusions
from oddsaudit.transforms.horizons import apply_horizon_rules, due_times
from oddsaudit.transforms.pairs import keep_complete_pairs
from oddsaudit.transforms.picks import Picks, latest_quotes
from oddsaudit.transforms.plan import Plan
from oddsaudit.transforms.prices import QUOTE_TYPE_OF_RULE, oldest_fresh, read_prices
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.voids import set_voids_aside

QUESTION_STATE = ("scheduled", "scheduled_zone", "outcome", "resolved_at", "schedule_conflict", "outcome_conflict")
BATCH_ROWS = 200_000  # each check has a fixed cost, so small horizons go through the rules together
Ahead = Callable[[Iterator[pl.DataFrame]], Iterator[pl.DataFrame]]


@dataclass(frozen=True)
class Ledger:
    """The ledger in compact form. Rows are in order of `series`, then `question_id`."""

    rows: pl.DataFrame
    series: pl.DataFrame  # series, forecaster, horizon, price_rule
    questions: pl.DataFrame
    controls: list[str]
    from_close: frozenset[int] = frozenset()  # the series whose horizon counts from the close: they get no verdict
    knew_results: frozenset[int] = frozenset()  # those whose prices are results: no verdict, and never compared

    @cached_property
    def starts(self) -> list[int]:
        """Where each series' rows begin, and where the last one's end."""
        return self.rows["series"].search_sorted(pl.Series(range(len(self.series) + 1), dtype=pl.UInt32)).to_list()

    @cached_property
    def status_counts(self) -> pl.DataFrame:
        # Eagerly, polars would take as much memory again as the ledger has.
        counts = self.rows.lazy().group_by("series", "status").len("rows")
        return counts.sort("series", "status").collect(engine="streaming")

    def has_rows(self, condition: pl.Expr | None = None) -> NDArray[np.bool_]:
        """For each question, whether it has a row, or one that meets a condition."""
        found, rows = np.zeros(len(self.questions), bool), self.rows.lazy()
        for ids in (rows if condition is None else rows.filter(condition)).select(ID).collect()[ID].get_chunks():
            found[ids.to_numpy()] = True
        return found

    def of_questions(self, wanted: pl.Series) -> "Ledger":
        return self if wanted.all() else replace(self, rows=self.rows.filter(wanted.gather(self.rows[ID])))

    def of_series(self, first: int, last: int | None = None) -> pl.DataFrame:
        return self.rows[self.starts[first] : self.starts[(first if last is None else last) + 1]]


def apply_rules(rows: pl.DataFrame, questions: pl.DataFrame, study: Study) -> pl.DataFrame:
    rows = apply_horizon_rules(rows)
    rows = read_prices(rows, study)
    rows = set_voids_aside(rows)
    return keep_complete_pairs(rows, questions, study)


def build_ledger(study: Study, plan: Plan, picks: Picks, as_of: int, ahead: Ahead = iter) -> Ledger:
    """`ahead` may have each batch of rows made while the rules run on the one before."""
    forecasters = [*plan.forecasters, *study.controls]
    entries = pl.concat([plan.entries, *control_entries(study, plan)], how="diagonal")
    batches = ahead(_in_batches(_candidates(study, plan, picks, entries, as_of)))
    rows = pl.concat(apply_rules(batch, plan.questions, study) for batch in batches)
    if len(rows) != len(entries) * len(plan.horizons) * len(study.price):
        raise CheckError("the ledger", "it lacks a row for some question, horizon or price rule")
    labels = product([horizon.label for horizon in plan.horizons], study.price, forecasters)
    series = pl.DataFrame(list(labels), schema=["horizon", "price_rule", "forecaster"], orient="row")
    series = validate(LEDGER_SERIES, series.with_row_index("series"))
    closed = [horizon.label for horizon in plan.horizons if horizon.anchor == "closed"]
    from_close = frozenset(series.filter(pl.col("horizon").is_in(closed))["series"])
    return Ledger(rows, series, validate(LEDGER_QUESTIONS, plan.questions), list(study.controls), from_close)


def _candidates(study: Study, plan: Plan, picks: Picks, entries: pl.DataFrame, as_of: int) -> Iterator[pl.DataFrame]:
    """For each horizon and price rule, every entry with its cutoff and its pick: all that the rules read."""
    forecasters = [*plan.forecasters, *study.controls]
    entries = entries.hstack(rows_at(plan.questions.select(QUESTION_STATE), entries[ID]))
    exclusions = Exclusions(study, plan.questions, entries, forecasters)

    def padded(values: pl.Series) -> pl.Series:
        # The controls' entries come last, and the lake has nothing for them.
        return values.extend_constant(None, len(entries) - len(values))

    for number, horizon in enumerate(plan.horizons):
        own = slice(number * len(plan.entries), (number + 1) * len(plan.entries))
        cutoff = pl.Series(plan.cutoffs[:, number])
        cutoff = cutoff.set(is_never, None) if (is_never := cutoff == NEVER).any() else cutoff
        times = pl.DataFrame({"cutoff": cutoff, "due_at": due_times(plan.questions, cutoff, horizon, study)})
        at_horizon = (
            entries.hstack(rows_at(times, entries[ID]))
            .with_columns(
                as_of=pl.lit(as_of, pl.Int64),
                anchor=pl.lit(horizon.anchor, pl.Enum(get_args(Anchor))),
                has_quote=padded(pl.Series(picks.has_quote[own])),
                volume=pl.lit(None, pl.Int64) if picks.volume is None else padded(picks.volume[own]),
                before_halt=pl.lit(ALWAYS)
                if plan.before_halt is None
                else padded(pl.Series(plan.before_halt[:, number])),
                status=pl.lit("scored", STATUS),
            )
            .with_columns(lacks_cutoff=_lacks_cutoff() if cutoff.has_nulls() and horizon.anchor != "given" else False)
        )
        for place, rule in enumerate(study.price, number * len(study.price)):
            quote_type = QUOTE_TYPE_OF_RULE[rule]
            rows = at_horizon.hstack(latest_quotes(picks.offers(number, quote_type), len(entries), quote_type))
            rows = rows.with_columns(
                series=pl.col("forecaster") + place * len(forecasters),
                price_rule=pl.lit(rule, pl.Enum(PRICE_RULES)),
                source=pl.coalesce(picks.source_of_file.gather(rows["file"]), "source"),
            )
            yield rows.with_columns(
                exclusion=exclusions.first(rows["source"], horizon, rule),
                oldest_fresh=oldest_fresh(rows, study, horizon, rule),
            )


def _lacks_cutoff() -> pl.Expr:
    """A row that came with its horizon needs no cutoff, and nor does a control on such a question."""
    came_picked = pl.col("has_quote").fill_null(False)
    is_excused = pl.when("is_control").then(came_picked.any().over(ID)).otherwise(came_picked)
    return pl.col("cutoff").is_null() & ~is_excused


def _in_batches(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    batch: list[pl.DataFrame] = []
    for frame in frames:
        batch.append(frame)
        if sum(map(len, batch)) >= BATCH_ROWS:
            yield pl.concat(batch)
            batch = []
    if batch:
        yield pl.concat(batch)
