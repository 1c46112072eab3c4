"""From a table's parsed rows to its ledger. Each row is a forecast, so there is nothing to store, sort or search."""

from dataclasses import replace

import numpy as np
import polars as pl

from oddsaudit.schemas.checks import validate
from oddsaudit.schemas.lake import LAKE
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.stages import QUESTIONS, Facts, filled_out
from oddsaudit.schemas.study import Study
from oddsaudit.transforms.arrays import rows_at
from oddsaudit.transforms.caveats import rule_notes
from oddsaudit.transforms.groups import Groups, group_questions
from oddsaudit.transforms.hindsight import mark_prices_that_are_results
from oddsaudit.transforms.ledger import Ledger, build_ledger
from oddsaudit.transforms.matching import with_items
from oddsaudit.transforms.overrides import apply_overrides, columns_named, with_numbers, with_one_spelling
from oddsaudit.transforms.picks import Picks
from oddsaudit.transforms.plan import Plan, make_plan
from oddsaudit.transforms.prices import QuoteType
from oddsaudit.transforms.questions import ID, QUOTES_TABLE, describe_questions, resolve_questions
from oddsaudit.warehouse.chunks import rows_of_type
from oddsaudit.warehouse.numbering import number_afresh
from oddsaudit.warehouse.workers import thread_pool


def ledger_of_forecasts(facts: Facts, study: Study, now: int) -> tuple[Ledger, Groups, list[Note]]:
    validate(LAKE["resolutions"], facts.resolutions)
    origin = {"source": pl.lit(0, pl.UInt16), "precedence": pl.lit(QUOTES_TABLE, pl.UInt8)}
    frames = (facts.quotes, filled_out(facts.questions, QUESTIONS), facts.resolutions)
    ids, (quotes, said, claims) = _numbered([frame.with_columns(**origin) for frame in frames], study)
    said = with_one_spelling(said, study)
    questions, doubts = describe_questions(ids, said, columns_named(study))
    questions, claims, overridden = apply_overrides(questions, claims, study)
    questions, _ = with_items(resolve_questions(questions, claims, now), None)

    unnamed = [pl.lit(None, pl.Categorical).alias(name) for name in ("forecaster", "label") if name not in quotes]
    with thread_pool() as pool:
        grouping = pool.submit(group_questions, questions, study)
        plan = make_plan(study, questions, quotes.with_columns(*unnamed, last_time="time"))
        ledger, too_good = mark_prices_that_are_results(build_ledger(study, plan, _picks(plan), now), study)
        groups = grouping.result()
    ledger = replace(ledger, questions=with_numbers(questions, study))
    return ledger, groups, [*rule_notes(ledger, study, overridden), *doubts, *too_good, *groups.notes(study)]


def _numbered(frames: list[pl.DataFrame], study: Study) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """Where each line has one forecast, the quotes' numbers serve the other frames, and no name is hashed again."""
    quotes, *others = frames
    lines = quotes["line"]
    if not study.sources[0].sides and len(lines) > 1 and (lines.diff() > 0).sum() == len(lines) - 1:
        ids, (quotes,) = _with_numbers([quotes], study)
        of_line = pl.repeat(None, lines[-1] + 2, dtype=pl.UInt32, eager=True).scatter(lines, quotes[ID])
        found = [of_line.gather(frame["line"].clip(upper_bound=lines[-1] + 1)) for frame in others]
        if not any(numbers.has_nulls() for numbers in found):
            numbered = zip(others, found, strict=True)
            return ids, [quotes, *(frame.drop("question").with_columns(own.alias(ID)) for frame, own in numbered)]
    return _with_numbers(frames, study)


def _with_numbers(frames: list[pl.DataFrame], study: Study) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    names, numbers = number_afresh([frame["question"] for frame in frames])
    namespace = study.sources[0].question_namespace
    ids = pl.select(namespace=pl.lit(namespace, pl.Enum([namespace])), question=names, source=pl.lit(0, pl.UInt16))
    numbered = zip(frames, numbers, strict=True)
    return ids, [frame.drop("question").with_columns(pl.Series(ID, own)) for frame, own in numbered]


def _picks(plan: Plan) -> Picks:
    """Each row is a timeline of one quote, which is picked wherever it is in time."""
    timeline, horizon = np.nonzero(plan.index["time"].to_numpy()[:, None] <= plan.cutoffs_for(plan.index))
    offers = rows_at(plan.index.select("^(entry|time|last|bid|ask|volume|file|line)$"), pl.Series(timeline))
    pick_id = plan.pick_ids(plan.index, timeline, horizon)
    has_quote = np.zeros(plan.pick_count, dtype=bool)
    has_quote[pick_id[rows_of_type(offers, "quote").to_numpy()]] = True
    volume = None
    if "volume" in offers.columns:
        volume = pl.repeat(None, plan.pick_count, dtype=pl.Int64, eager=True).scatter(pick_id, offers["volume"])

    prices = offers.drop("volume", strict=False)  # a row with a volume of 0 is a forecast too

    def offers_at(number: int, quote_type: QuoteType) -> pl.DataFrame:
        return offers.filter(rows_of_type(prices, quote_type) & pl.Series(horizon == number))

    return Picks(has_quote, volume, pl.Series([0], dtype=pl.UInt16), offers_at)
