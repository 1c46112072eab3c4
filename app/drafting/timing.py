"""A question's times, the horizons that its quotes reach, and prices that may have come too late."""

import polars as pl

from oddsaudit.drafting.draft import Draft, Keys, role, toml
from oddsaudit.drafting.identity import Identity, horizon_labels
from oddsaudit.drafting.outcomes import results
from oddsaudit.drafting.prices import Prices
from oddsaudit.drafting.sample import SLIPS, Column, Sample, share, table
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.horizons import span
from oddsaudit.schemas.units import DAY, MINUTE
from oddsaudit.warehouse.connections import quoted

HORIZONS = ["14d", "7d", "1d"]
SHORT_HORIZONS = ["6h", "1h", "5m"]


def dated(sample: Sample, *kinds: str) -> list[Column]:
    return [column for column in sample.named(*kinds) if column.instants is not None]


def _instants(column: Column) -> pl.Series:
    assert column.instants is not None
    return column.instants


def find_times(sample: Sample, draft: Draft, found: Identity) -> None:
    def of_questions(kind: str) -> list[Column]:
        columns = [column for column in dated(sample, kind) if column is not found.time]
        return [column for column in columns if not found.question or sample.varies(found.question, column) <= SLIPS]

    schedules = of_questions("scheduled") or [day for day in dated(sample, "date") if day in found.question]
    if "sides" in draft.source and not found.time:
        schedules = schedules or of_questions("date")[:1]
    mapped = {name: columns[0] for name in ("opened", "resolved_at") if (columns := of_questions(name))}
    if len(schedules) > 1 and found.time:
        draft.ask(
            "scheduled", "Which column says when each answer was due?", [role("scheduled", c.name) for c in schedules]
        )
    elif len(schedules) == 1:
        mapped["scheduled"] = schedules[0]
    draft.columns.update({name: column.name for name, column in mapped.items()})
    _settle_spelling(draft, [*mapped.values(), *filter(None, [found.time])])
    for column in horizon_labels(sample):
        if column.is_numeric:
            name = quoted(column.name)
            spans = [{"sql": draft.query(f"* REPLACE ({name} || '{unit}' AS {name})")} for unit in "dh"]
            draft.ask("horizon", "Is `horizon` in days or in hours?", spans)
    if not found.time or horizon_labels(sample):
        return
    if schedules:
        _choose_horizons(draft, found, _instants(schedules[0]) - _instants(found.time), schedules[0].is_bare)
    elif "opened" in mapped:
        draft.ask(
            "horizons",
            "No column says when each answer was due, as known in advance; a close or a resolution depends on the "
            "outcome. Count from each question's opening, or give the source a `scheduled` and spans such as 7d.",
            [{"horizons": ["open+1d", "open+7d"]}],
            of_study=True,
        )
    else:
        draft.study["horizons"] = HORIZONS
        planned = [c for c in of_questions("closed") + of_questions("date") if c.words[0] in ("end", "date", "day")]
        ask_scheduled(draft, [role("scheduled", column.name) for column in planned])
    if _typical_gap(found) > DAY and not sample.named("volume", "bid", "traded_price"):
        draft.study["max_age"] = "none"
        draft.notes.append('Forecasts are days apart, so each stands until it is revised: max_age = "none".')


def ask_scheduled(draft: Draft, candidates: list[Keys]) -> None:
    draft.ask(
        "scheduled",
        "When was each answer due, as known in advance? Never give the actual close, which depends on the outcome. "
        "If the days differ, put `scheduled` in a `questions` table.",
        [*candidates, {"set": {"scheduled": "YYYY-MM-DD"}}],
    )


def _series(found: Identity, **values: pl.Series) -> pl.DataFrame:
    """The values, beside a number for each forecaster's quotes on one question."""
    return pl.DataFrame(values).with_columns(series=table(found.series).hash_rows() if found.series else 0)


def _typical_gap(found: Identity) -> int:
    assert found.time
    times = _series(found, time=_instants(found.time)).unique().sort("time")
    return int(times.select(pl.col("time").diff().over("series").median()).item() or 0)


def _choose_horizons(draft: Draft, found: Identity, lead: pl.Series, by_day: bool) -> None:
    """Those at which half of the questions already have a quote."""
    first = _series(found, lead=lead).group_by("series").max()["lead"]
    for labels in [HORIZONS] + [SHORT_HORIZONS] * (not by_day):
        if reached := [label for label in labels if share(first >= span(label)) >= 0.5]:
            draft.study["horizons"] = reached
            return
    question = "Most questions have no quote until just before they are due. When should their prices be taken?"
    draft.ask("horizons", question, [{"horizons": ["1d" if by_day else "1m"]}], of_study=True)


def _settle_spelling(draft: Draft, times: list[Column]) -> None:
    for column in times:
        if column.blanks:
            draft.source["missing"] = sorted({*draft.source.get("missing", []), *column.blanks})
        if not _reads(column):
            orders: list[Keys] = [{"day_first": False}, {"day_first": True}]
            if not any(_reads(column, **order) for order in orders):
                orders = [*(order | {"year_first": False} for order in orders), {"year_first": True}]
            example = toml(column.filled.drop_nulls()[0])
            draft.ask("dates", f"In which order are the parts of a date such as {example}?", orders)
    # Times that all lack a zone keep their distances, whichever it is.
    clocked = [column for column in times if not column.is_bare]
    keys = {"day_first": False, "year_first": False}
    if len({c.times(**keys).equals(c.times(**keys, timezone="Asia/Tokyo")) for c in clocked}) > 1:
        zones = [{"timezone": zone} for zone in ("UTC", "America/New_York")]
        draft.ask("timezone", "Some times carry a zone and others none. Which zone are the others in?", zones)


def _reads(column: Column, **keys: bool) -> bool:
    try:
        column.times(**keys)
    except AuditError:
        return False
    return True


def find_volume(sample: Sample, draft: Draft, found: Identity) -> None:
    """A volume is what traded in its row's period. A running or a lifetime total is not."""
    for column in sample.named("volume") if found.time and "sides" not in draft.source else []:
        assert found.time
        if column.is_numeric and (column.numbers >= 0).all():
            rows = _series(found, time=_instants(found.time), volume=column.numbers).sort("time", "volume")
            falls = rows.select((pl.col("volume").diff().over("series") < 0).any()).item()
            if falls or column.rank("volume") or sample.named("trade_id"):
                draft.columns["volume"] = column.name
                return


def doubt_candles(sample: Sample, draft: Draft, found: Identity) -> None:
    time = found.time
    if time and len(sample.named("candle")) > 1 and not time.is_bare:
        name, minutes = quoted(time.name), max(1, _typical_gap(found) // MINUTE)
        start = f"to_timestamp({name}::DOUBLE)" if time.is_numeric else f"{name}::TIMESTAMPTZ"
        end = f"{start} + INTERVAL {minutes} MINUTE - INTERVAL 1 MICROSECOND"
        draft.ask(
            "candles",
            f"A candle's close is known only at its end. "
            f"If {toml(time.name)} is its start, move it, or prices look ahead.",
            [{"sql": draft.query(f"* REPLACE ({end} AS {name})")}],
        )


def doubt_hindsight(sample: Sample, draft: Draft, prices: Prices, outcome: Column) -> None:
    """For rows that are taken as already picked, no cutoff keeps out a price that knew the answer."""
    ends = dated(sample, "resolved_at", "scheduled")
    changed = [column for column in dated(sample, "maybe_time") if not column.is_named("opened")]
    for made in dated(sample, "time", "date") or changed:
        for end in ends:
            if made is not end and (_instants(made) > _instants(end)).any():
                name, limit = quoted(made.name), quoted(end.name)
                draft.ask(
                    "hindsight",
                    f"On some rows {toml(made.name)} is later than {toml(end.name)}. Were they made too late?",
                    [{"sql": f"{draft.query()} WHERE ({name}::TIMESTAMPTZ > {limit}::TIMESTAMPTZ) IS NOT TRUE"}],
                )
    read = results(outcome).replace_strict({"yes": 1.0, "no": 0.0}, default=None, return_dtype=pl.Float64)
    look_settled = prices.chance is not None and share((prices.chance - read).abs() < 0.0201) > 0.8
    is_traded = any(column.is_named("traded_price") for column in prices.columns)
    is_listing = dated(sample, "closed", "resolved_at") and not dated(sample, "time")
    if look_settled or (is_listing and (is_traded or dated(sample, "closed"))):
        draft.ask(
            "hindsight",
            "These look like the last prices of settled markets, which knew the results. An audit needs prices from "
            "before the close: a history, or a venue as the source. Were these taken while the answers were unknown?",
            [{"prices_are_forecasts": True}],
        )
