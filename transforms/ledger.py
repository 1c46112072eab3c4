"""The rules: a price and a status for every forecaster, question, horizon and price rule."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.schemas.checks import CheckError, check
from oddsaudit.schemas.columns import ADJUSTMENT, STATUS
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.horizons import Horizon, span
from oddsaudit.schemas.stages import COMPACT_LEDGER
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import ALWAYS, CERTAIN, NEVER, NO_TIME, STATUSES, PriceRule
from oddsaudit.transforms import cells
from oddsaudit.transforms.cutoffs import days_before, due_times, max_age
from oddsaudit.transforms.overrides import ROW_COLUMNS, column_called, matches
from oddsaudit.transforms.picks import KIND_OF_RULE, Kind
from oddsaudit.transforms.plan import Plan
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.sides import adjust_sides

SCORED = pl.col("status") == "scored"
LEDGER_RULES = {
    "a pair has a price and an outcome": ~SCORED | (pl.col("p").is_not_null() & pl.col("y").is_not_null()),
    "a pending row has a price and no outcome": (pl.col("status") != "pending")
    | (pl.col("p").is_not_null() & pl.col("y").is_null()),
    "no quote is later than its cutoff": pl.col("quoted_at") <= pl.col("cutoff"),
}
QUESTION_STATE = ("scheduled", "scheduled_zone", "outcome", "resolved_at", "schedule_conflict", "outcome_conflict")


@dataclass(frozen=True)
class Picks:
    """What the lake answered, by slot."""

    rows: dict[Kind, pl.DataFrame]  # a row for each slot that has a pick
    has_quote: NDArray[np.bool_]
    volume: pl.Series | None
    source_of_file: pl.Series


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
        sizes = np.bincount(self.rows["series"].to_numpy(), minlength=len(self.series))
        return [0, *np.cumsum(sizes).tolist()]

    def of_series(self, first: int, last: int | None = None) -> pl.DataFrame:
        return self.rows[self.starts[first] : self.starts[(first if last is None else last) + 1]]


def build_ledger(study: Study, plan: Plan, picks: Picks, as_of: int) -> Ledger:
    forecasters = [*plan.forecasters, *study.controls]
    if clash := set(plan.forecasters) & study.controls.keys():
        raise AuditError(f"controls: '{min(clash)}' is also a forecaster's name. Call the control something else.")
    entries = pl.concat([plan.entries, *_control_entries(study, plan)], how="diagonal")
    entries = entries.hstack(plan.questions.select(QUESTION_STATE)[entries[ID]])
    exclusions = _Exclusions(study, plan.questions, entries, forecasters)
    places = {kind: _places(rows, plan.slots) for kind, rows in picks.rows.items()}

    blocks: list[pl.DataFrame] = []
    for number, horizon in enumerate(plan.horizons):
        slots = slice(number * len(plan.entries), (number + 1) * len(plan.entries))
        cutoff = pl.Series(plan.cutoffs[:, number]).replace(NEVER, None)
        before_halt = None if plan.before_halt is None else pl.Series(plan.before_halt[:, number])
        at_horizon = entries.with_columns(
            before_halt=pl.lit(ALWAYS) if before_halt is None else _padded(before_halt, len(entries)),
            cutoff=cutoff.gather(entries[ID]),
            due_at=due_times(plan.questions, cutoff, horizon, study).gather(entries[ID]),
            has_quote=_padded(pl.Series(picks.has_quote[slots]), len(entries)),
            volume=pl.lit(None, pl.Int64) if picks.volume is None else _padded(picks.volume[slots], len(entries)),
        )
        for rule in study.price:
            kind = KIND_OF_RULE[rule]
            picked = picks.rows[kind].select("time", "last", "bid", "ask", "file", "line", "conflict")
            block = at_horizon.hstack(picked.select(pl.all().gather(_padded(places[kind][slots], len(entries)))))
            block = block.with_columns(
                series=pl.col("forecaster") + len(blocks) * len(forecasters),
                source=pl.coalesce(picks.source_of_file.gather(block["file"]), "source"),
            )
            block = block.with_columns(exclusion=exclusions.first(block, horizon, rule))
            blocks.append(adjust_sides(_judge(block, study, horizon, rule, as_of), plan.questions, study))

    rows = check(pl.concat(blocks), "the ledger", COMPACT_LEDGER, rules=LEDGER_RULES)
    if len(rows) != len(entries) * len(plan.horizons) * len(study.price):
        raise CheckError("the ledger", "it lacks a row for some question, horizon or price rule")
    labels = product([horizon.label for horizon in plan.horizons], study.price, forecasters)
    series = pl.DataFrame(list(labels), schema=["horizon", "price_rule", "forecaster"], orient="row")
    series = series.with_row_index("series")
    closed = [horizon.label for horizon in plan.horizons if horizon.anchor == "closed"]
    from_close = frozenset(series.filter(pl.col("horizon").is_in(closed))["series"])
    return Ledger(rows, series, plan.questions, list(study.controls), from_close)


def _places(picked: pl.DataFrame, slots: int) -> pl.Series:
    nowhere = pl.repeat(None, slots, dtype=pl.UInt32, eager=True)
    return nowhere.scatter(picked["slot"], pl.int_range(len(picked), dtype=pl.UInt32, eager=True))


def _padded(values: pl.Series, length: int) -> pl.Series:
    """The controls' entries come last, and the lake has nothing for them."""
    return values.extend_constant(None, length - len(values))


def _control_entries(study: Study, plan: Plan) -> list[pl.DataFrame]:
    ids = plan.questions.select(pl.int_range(pl.len(), dtype=pl.UInt32).alias(ID))
    entries = [ids.clear().with_columns(control=pl.lit(None, pl.Int32), is_control=True)]
    for place, (name, value) in enumerate(study.controls.items(), len(plan.forecasters)):
        if isinstance(value, str):
            raw = plan.questions[column_called(value, study, plan.questions, f"controls.{name}")]
            p = cells.outcomes(raw)["payout"]
            markers = [marker for source in study.sources for marker in source.missing]
            if not (unread := raw.filter(p.is_null() & ~cells.is_marker(raw, markers)).drop_nulls()).is_empty():
                raise AuditError(
                    f"controls.{name}: column '{value}' holds '{unread[0]}', not a probability from 0 to 1."
                )
        else:
            p = pl.Series([round(value * CERTAIN)], dtype=pl.Int32).new_from_index(0, len(ids))
        entries.append(ids.with_columns(forecaster=pl.lit(place, pl.UInt32), control=p, is_control=True))
    return entries


class _Exclusions:
    """Finds the first of the study's exclusions that each row matches."""

    def __init__(self, study: Study, questions: pl.DataFrame, entries: pl.DataFrame, forecasters: list[str]) -> None:
        self.wheres = [
            {
                column_called(name, study, questions, f"exclusions[{number}]", ROW_COLUMNS): values
                for name, values in exclusion.where.items()
            }
            for number, exclusion in enumerate(study.exclusions, 1)
        ]
        used = {name for where in self.wheres for name in where}
        self.sources = pl.Series([source.name for source in study.sources])
        self.entries = questions.select("namespace", *used - {"namespace", *ROW_COLUMNS})[entries[ID]].with_columns(
            forecaster=pl.Series(forecasters, dtype=pl.Enum(forecasters)).gather(entries["forecaster"])
        )

    def first(self, block: pl.DataFrame, horizon: Horizon, rule: PriceRule) -> pl.Expr:
        if not self.wheres:
            return pl.lit(None, pl.UInt16)
        rows = self.entries.with_columns(
            horizon=pl.lit(horizon.label), price_rule=pl.lit(rule), source=self.sources.gather(block["source"])
        )
        first = pl.coalesce(pl.when(matches(where)).then(number) for number, where in enumerate(self.wheres))
        return pl.lit(rows.select(first.cast(pl.UInt16)).to_series())


def _judge(block: pl.DataFrame, study: Study, horizon: Horizon, rule: PriceRule, as_of: int) -> pl.DataFrame:
    bid, ask, cutoff, outcome = pl.col("bid"), pl.col("ask"), pl.col("cutoff"), pl.col("outcome")
    # Until a cutoff comes, the quote before it is not final.
    has_come = (cutoff <= as_of).fill_null(True)
    is_open = (outcome == "pending") & (horizon.anchor == "closed")
    readable = has_come & ~pl.col("conflict").fill_null(False)
    prices = {"last": pl.col("last"), "mid": (bid + ask) // 2, "bid": bid, "ask": ask}
    spreads = [study.max_spread if source.max_spread is None else source.max_spread for source in study.sources]
    max_spread = pl.lit(pl.Series([round(spread * CERTAIN) for spread in spreads])).gather(pl.col("source"))
    conditions = {
        "excluded": pl.col("exclusion").is_not_null(),
        "conflict": pl.col("schedule_conflict") | pl.col("outcome_conflict") | (has_come & pl.col("conflict")),
        "no_schedule": cutoff.is_null() & pl.col("needs_cutoff") & ~is_open,
        "not_due": (pl.col("due_at") > as_of) | ~has_come | is_open,
        "void": outcome == "void",
        "partial": outcome == "partial",
        # An outcome with no time counts from its scheduled time, which a horizon of 0m is taken to precede.
        "already_known": pl.coalesce(
            pl.col("resolved_at") <= cutoff,
            (outcome != "pending") & (pl.col("scheduled") <= cutoff) & (horizon.anchor != "scheduled"),
        ),
        "no_quote": ~pl.coalesce("has_quote", pl.col("control").is_not_null()),
        "no_price": pl.col("p").is_null(),
        "stale": (pl.col("quoted_at") < _oldest_fresh(block, study, horizon, rule)) | (pl.col("before_halt") == NEVER),
        "wide_spread": ~(ask - bid).is_between(0, max_spread) & (rule != "last"),
        "pending": outcome == "pending",
        "scored": pl.lit(True),
    }
    # A row that came with its horizon needs no schedule, and nor does a control on such a question.
    picked_without = (pl.col("has_quote") & cutoff.is_null()).fill_null(False)
    excused = pl.when("is_control").then(picked_without.any().over(ID)).otherwise(picked_without)
    needs_cutoff = ~excused & (horizon.anchor != "given") if block["cutoff"].has_nulls() else pl.lit(False)
    return (
        block.lazy()
        .with_columns(
            pl.when(has_come).then(pl.col("file", "line", "volume")),
            quoted_at=pl.when(has_come & (pl.col("time") != NO_TIME)).then("time"),
            last=pl.when(readable).then("last"),
            bid=pl.when(readable & (bid > 0)).then(bid),
            ask=pl.when(readable & (ask < CERTAIN)).then(ask),
            y=pl.when(outcome.is_in(["yes", "no"]) & ~pl.col("outcome_conflict")).then(outcome == "yes").cast(pl.Int8),
            needs_cutoff=needs_cutoff,
            adjustment=pl.when(has_come, pl.col("before_halt").is_between(NEVER, ALWAYS, "none")).then(
                pl.lit("before_halt", ADJUSTMENT)
            ),
        )
        .with_columns(p=pl.coalesce(prices[rule], "control"))
        .with_columns(status=pl.coalesce(pl.when(conditions[name]).then(pl.lit(name, STATUS)) for name in STATUSES))
        .select(COMPACT_LEDGER.keys())
        .collect()
    )


def _oldest_fresh(block: pl.DataFrame, study: Study, horizon: Horizon, rule: PriceRule) -> pl.Expr:
    """The earliest quote that is not stale. Across a change of clocks, the day before is still a day old."""
    oldest = pl.lit(None, pl.Int64)
    for place, source in enumerate(study.sources):
        if (age := max_age(study, source, horizon, KIND_OF_RULE[rule])) is not None:
            earliest = pl.col("cutoff") - age
            if age % span("1d") == 0:
                earliest = pl.min_horizontal(earliest, days_before(block, pl.col("cutoff"), age))
            oldest = pl.when(pl.col("source") == place).then(earliest).otherwise(oldest)
    return oldest
