"""A draft for a table that is none of the usual exports, from its names and values."""

from pathlib import Path

import polars as pl

from oddsaudit.drafting import outcomes, timing
from oddsaudit.drafting.draft import Draft
from oddsaudit.drafting.identity import Search, horizon_labels
from oddsaudit.drafting.prices import find_prices
from oddsaudit.drafting.sample import Column, Sample, names_of, read_sample, table
from oddsaudit.transforms.names import plain
from oddsaudit.warehouse.connections import quoted

# Roles that change a figure, and that a column takes by its name alone.
BY_NAME = ("time", "horizon", "volume", "scheduled", "opened", "resolved_at", "probability", "last", "bid", "ask")


def infer(file: Path, sample: Sample, draft: Draft) -> None:
    sample = _priced_rows(_with_history_as_rows(file, sample, draft))
    prices = find_prices(sample, draft, has_outcome=bool(outcomes.result_columns(sample)))
    if prices.sides:
        outcome = outcomes.find_winner(sample, draft, list(next(iter(prices.sides.values()))))
    else:
        outcome = outcomes.find_outcome(sample, draft, prices.columns)
    facts = [*filter(None, [outcome]), *timing.dated(sample, "scheduled")[:1]]
    search = Search(sample, draft, prices.columns, facts)
    found = search.find()
    search.find_groups(found)
    timing.find_times(sample, draft, found)
    timing.find_volume(sample, draft, found)
    timing.doubt_candles(sample, draft, found)
    if outcome and "outcome" in draft.columns:
        outcomes.doubt_answers(sample, draft, outcome, found.question)
    if outcome and "outcome" in draft.columns and "probability" in draft.columns:
        outcomes.doubt_subject(draft, prices.columns[0], outcome)
    if outcome and not found.time and not horizon_labels(sample):
        timing.doubt_hindsight(sample, draft, prices, outcome)
    if not outcome and not draft.asks("outcome", "winner"):
        beside = outcomes.tables_beside(file, found.question[0]) if len(found.question) == 1 else []
        # Forecasts that await their results are a whole study, so this alone holds nothing up.
        if beside or draft.choices:
            outcomes.ask_outcome(draft, beside)
        else:
            draft.notes.append("The file has no outcomes, so all is pending until a `questions` table gives them.")
    _set_aside_false_roles(sample, draft, prices.columns + horizon_labels(sample), has_outcome=outcome is not None)


def _set_aside_false_roles(sample: Sample, draft: Draft, read: list[Column], has_outcome: bool) -> None:
    mappings = [draft.columns, *(keys.get("columns", {}) for choice in draft.choices for keys in choice.candidates)]
    unplayed = {*BY_NAME, *("outcome", "winner") * has_outcome} - {name for roles in mappings for name in roles}
    mapped = [name for roles in mappings for name in roles.values()] + names_of(read)
    draft.set_aside([c.name for c in sample if plain(c.name) in unplayed and c.name not in mapped])


def _priced_rows(sample: Sample) -> Sample:
    """Rows with no price may be of another kind, such as a question whose outcome is a number."""
    prices = find_prices(sample, Draft(), has_outcome=False).columns
    return (
        sample.where(table(prices).select(pl.any_horizontal(pl.all().is_not_null())).to_series()) if prices else sample
    )


def _with_history_as_rows(file: Path, sample: Sample, draft: Draft) -> Sample:
    """A row may hold its market's whole history, as a list of [time, price] or of objects."""
    # A JSON file's lists are text, except to `sql`.
    is_spelled = any(column.text.head(100).str.contains(r"^\[\s*[\[{]").any() for column in sample)
    nested = (read_sample(file, draft.source | {"sql": draft.query()}) if is_spelled else sample).nested
    lists = [column for column in nested if isinstance(column.raw.dtype, pl.List)]
    histories = [column for column in lists if column.raw.explode(empty_as_null=False).dtype.is_nested()]
    if len(histories) != 1:
        return sample
    name, points = quoted(histories[0].name), histories[0].raw.explode(empty_as_null=False)
    if isinstance(points.dtype, pl.Struct):
        parts = f"unnest({name}, max_depth := 2)"
    elif (
        isinstance(points.dtype, pl.List)
        and (points.list.len() == 2).all()
        and (points.list.first().cast(pl.Float64, strict=False) > 1e8).all()
    ):
        parts = f"unnest({name})[1] AS time, unnest({name})[2] AS probability"
    else:
        return sample
    draft.source["sql"] = draft.query(f"* EXCLUDE ({name}), {parts}, generate_subscripts({name}, 1) AS sequence")
    return read_sample(file, draft.source)
