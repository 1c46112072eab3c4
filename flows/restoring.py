"""From a cut of a published ledger back to the compact one that the statistics read. No rule is applied again."""

from itertools import product
from typing import Any

import polars as pl

from oddsaudit.schemas.checks import validate
from oddsaudit.schemas.columns import ADJUSTMENT, OUTCOME, STATUS
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.horizons import Horizon
from oddsaudit.schemas.stages import COMPACT_LEDGER, filled_out
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.tables import LEDGER, SERIES
from oddsaudit.schemas.units import CERTAIN, DAY, HOUR, PRICE_RULES, QUESTION_TEXTS, VOLUME_UNIT
from oddsaudit.transforms import cells
from oddsaudit.transforms.groups import QUOTE_NUMBERS
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.names import extra_name, plain
from oddsaudit.transforms.overrides import columns_named
from oddsaudit.transforms.pairs import PAIRS
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.statuses import SCORED
from oddsaudit.transforms.times import is_bare_date

QUESTION = ("namespace", "question")
OF_QUESTIONS = (*QUESTION_TEXTS, "scheduled", "scheduled_date", "opened", "outcome", "payout", "resolved_at")
MARKS = ("item", "flipped", "knew_result", "clustered_by")
ZONE_AHEAD_BY = {hours: f"Etc/GMT{-hours:+d}" for hours in range(-12, 15)}


def keys_of_cut(cut: pl.DataFrame) -> dict[str, Any]:
    """As much of the run's study as its rows show."""
    series = cut.group_by("forecaster").agg(
        is_control=pl.col("source").is_null().all(), low=pl.min("p"), high=pl.max("p")
    )
    controls = series.filter("is_control").drop("is_control").sort("forecaster").rows()
    adjusted = cut.filter(pl.col("adjustment").is_in(["filled", "rescaled"]))["source"].unique().to_list()
    sources = [
        {"name": name, "path": "cut", "covers_all_answers": name in adjusted or None}
        for name in sorted(cut["source"].drop_nulls().unique()) or ["controls"]
    ]
    clusters = cut["clustered_by"].fill_null("event").unique().sort() if "clustered_by" in cut else ["event"]
    if len(clusters) > 1:
        raise AuditError(
            f"The cut's runs cluster by {' and '.join(clusters)}. Drop `clustered_by`, and give `cluster`."
        )
    return {
        "cluster": clusters[0],
        "horizons": sorted(cut["horizon"].unique(), key=_earliest_first),
        "price": [rule for rule in PRICE_RULES if rule in cut["price_rule"].unique()],
        "controls": {name: low if low is not None and low == high else "p" for name, low, high in controls},
        "sources": sources,
    }


def _earliest_first(label: str) -> tuple[bool, int, float, str]:
    horizon = Horizon.parse(label)
    return horizon.anchor == "closed", horizon.length * (1 if horizon.anchor == "opened" else -1), horizon.share, label


def questions_of(cut: pl.DataFrame, needed: set[str]) -> pl.DataFrame:
    """A row for each question, in published form. Of the other columns, those that vary within one are left out."""
    names = {name: name for name in (*OF_QUESTIONS, "item", "flipped") if name in cut.columns}
    for name in cut.columns:
        if name not in (*LEDGER.columns, *MARKS) or extra_name(name) in needed:
            names.setdefault(extra_name(name), name)
    rows = cut.select(*QUESTION, "source", **names)
    rows = rows.sort(*QUESTION, "source", nulls_last=True)
    is_first = rows.select(pl.any_horizontal(pl.col(QUESTION).ne_missing(pl.col(QUESTION).shift()))).to_series()
    for own, name in names.items():
        if (varies := rows[own].ne_missing(rows[own].shift()) & ~is_first).any():
            if own in needed or own in (*OF_QUESTIONS, *MARKS):
                raise AuditError(
                    f"The column '{plain(name)}' has several values for question '{rows['question'].filter(varies)[0]}'"
                    ", so it cannot describe or split questions. Every table is already by forecaster, horizon and "
                    "price rule; split a number with `bands`, or score each part of the cut apart."
                )
            rows = rows.drop(own)
    return rows.filter(is_first)


def needed_columns(study: Study) -> set[str]:
    """The columns that must hold one value for each question. A quote's numbers can be banded row by row."""
    named = columns_named(study.model_copy(update={"controls": {}, "overrides": [], "exclusions": []}))
    of_quotes = {extra_name(name) for name in study.bands if plain(name) in (*QUOTE_NUMBERS, "probability")}
    return (named | {extra_name(name) for name in study.bands}) - of_quotes


def compact_ledger(
    cut: pl.DataFrame, described: pl.DataFrame, study: Study, may_have_days: bool = True
) -> tuple[Ledger, list[str]]:
    """The ledger, and the files that its rows name. `described` has each question of the cut, and may have more.

    `may_have_days` is false where the run is known to have let no day stand in for an event.
    """
    questions = _compact_questions(described, study, may_have_days)
    forecasters = sorted({*cut["forecaster"].unique()} - {*study.controls})
    forecasters += [name for name in study.controls if name in cut["forecaster"]]
    present = {name: cut[name].unique().to_list() for name in ("horizon", "price_rule")}
    horizons = [
        label for label in dict.fromkeys([*study.horizon_labels, *present["horizon"]]) if label in present["horizon"]
    ]
    rules = [rule for rule in study.price if rule in present["price_rule"]]
    labels = list(product(horizons, rules, forecasters))
    series = pl.DataFrame(labels, schema=["horizon", "price_rule", "forecaster"], orient="row").with_row_index("series")

    files = sorted(cut["file"].drop_nulls().unique()) or [""]
    reasons = [exclusion.reason for exclusion in study.exclusions]
    rows = cut.join(series, on=SERIES).join(described.select(QUESTION).with_row_index(ID), on=QUESTION)
    rows = rows.select(
        "series",
        ID,
        pl.col("cutoff", "due_at", "quoted_at").to_physical(),
        (pl.col("bid", "ask", "p") * CERTAIN).round().cast(pl.Int32),
        (pl.col("volume") * VOLUME_UNIT).round().cast(pl.Int64),
        pl.when(pl.col("status") != "pending").then(pl.col("y").cast(pl.Int8)),
        pl.col("status").cast(STATUS),
        pl.col("adjustment").cast(ADJUSTMENT),
        pl.col("line").cast(pl.UInt32),
        _place("source", [source.name for source in study.sources]).cast(pl.UInt16),
        _place("file", files).cast(pl.UInt32),
        exclusion=pl.when(status="excluded").then(_place("reason", reasons)).cast(pl.UInt16),
    ).sort("series", ID)
    for (question,) in rows.filter(pl.col("series").diff() == 0, pl.col(ID) == pl.col(ID).shift())[:1, [ID]].rows():
        raise AuditError(
            f"The cut has question '{questions['question'][question]}' twice for one forecaster, horizon and price "
            f"rule. Keep the columns {', '.join(LEDGER.key)}; and if it was joined, look for repeats in the other side."
        )
    rows = validate(PAIRS, filled_out(rows, COMPACT_LEDGER))
    questions = _with_outcomes(questions, rows)

    closed = series.filter(pl.col("horizon").is_in([h for h in horizons if Horizon.parse(h).anchor == "closed"]))
    knew = series.join(cut.filter("knew_result"), on=SERIES, how="semi") if "knew_result" in cut else series.clear()
    controls = [name for name in forecasters if name in study.controls]
    return Ledger(rows, series, questions, controls, frozenset(closed["series"]), frozenset(knew["series"])), files


def _place(column: str, names: list[str]) -> pl.Expr:
    places = {name: place for place, name in enumerate(names)}
    return pl.col(column).replace_strict(places, default=None, return_dtype=pl.Int64)


def _compact_questions(described: pl.DataFrame, study: Study, may_have_days: bool) -> pl.DataFrame:
    question, event, own, item = map(pl.col, ("question", "event", ID, "item"))
    # The ledger names a question that has no event after itself.
    has_event = ((event != question) & (event != question + " (alone)")) | event.is_duplicated().over("namespace")
    if not may_have_days:
        named = [place for place, source in enumerate(study.sources) if "event" in source.columns]
        is_dated = pl.coalesce("scheduled", "resolved_at").is_not_null().all().over("source")
        has_event |= is_dated | pl.col("source").is_in(named)
    questions = described.with_row_index(ID).with_columns(
        pl.col("namespace").cast(pl.Enum(described["namespace"].unique().sort())),
        pl.col("scheduled", "opened", "resolved_at").to_physical(),
        pl.col("outcome").cast(OUTCOME),
        cells.billionths(described["payout"]),
        _place("source", [source.name for source in study.sources]).fill_null(0).cast(pl.UInt16),
        event.fill_null(question),
    )
    return questions.with_columns(
        reason=pl.lit(None, pl.String),
        has_event=has_event,
        scheduled_zone=_zone_of_bare_dates(),
        item=own.min().over(item, pl.when(item.is_null()).then(own)) if "item" in described.columns else own,
        flipped=pl.col("flipped").fill_null(False) if "flipped" in described.columns else False,
        outcome_conflict=False,
        schedule_conflict=False,
        schedule_seen_at=pl.lit(None, pl.Int64),
    ).drop(ID, "scheduled_date")


def _zone_of_bare_dates() -> pl.Expr:
    """One in which the day is the one that was typed. Without `scheduled_date`, Hawaii's does for nearly all."""
    scheduled, day = pl.col("scheduled"), pl.col("scheduled_date").cast(pl.Int64)
    ahead = (((day + 1) * DAY - 1 - scheduled) // HOUR).fill_null(-10)
    return pl.when(is_bare_date(scheduled)).then(ahead.replace_strict(ZONE_AHEAD_BY, default=None))


def _with_outcomes(questions: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """A pair's `y` is its question's outcome, also where the cut lacks that column or has changed `y`."""
    pairs = rows.filter(SCORED)
    y = pl.repeat(None, len(questions), dtype=pl.Int8, eager=True).scatter(pairs[ID], pairs["y"])
    for question in pairs[ID].filter(y.gather(pairs[ID]) != pairs["y"]).head(1):
        raise AuditError(
            f"The cut has both y = 0 and y = 1 for question '{questions['question'][question]}'. If they are two "
            "questions, keep `namespace`, or give each an id of its own."
        )
    said = pl.when(y == 1).then(pl.lit("yes", OUTCOME)).when(y == 0).then(pl.lit("no", OUTCOME))
    return questions.with_columns(
        outcome=pl.coalesce(said, "outcome", pl.lit("pending", OUTCOME)),
        payout=pl.coalesce(y.cast(pl.Int32) * CERTAIN, "payout"),
    )
