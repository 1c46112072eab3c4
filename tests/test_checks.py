"""Each named pandera check passes a sound row, and fails one that breaks its rule."""

import polars as pl
import pytest

from oddsaudit.schemas.checks import validate
from oddsaudit.schemas.errors import CheckError
from oddsaudit.schemas.lake import LAKE
from oddsaudit.schemas.published import LEDGER_QUESTIONS, LEDGER_SERIES, PUBLISHED_LEDGER, schema_of
from oddsaudit.schemas.stages import COMPACT_LEDGER
from oddsaudit.transforms.horizons import HORIZONS
from oddsaudit.transforms.pairs import PAIRS
from oddsaudit.transforms.prices import PRICES
from oddsaudit.transforms.voids import VOIDS

PAIR = {
    "series": 0,
    "status": "scored",
    "exclusion": None,
    "price_rule": "mid",
    "p": 50,
    "bid": 40,
    "ask": 60,
    "anchor": "scheduled",
    "oldest_fresh": 1,
    "quoted_at": 2,
    "cutoff": 3,
    "due_at": 4,
    "resolved_at": 5,
    "as_of": 6,
    "outcome": "yes",
    "outcome_conflict": False,
    "y": 1,
}
BREACHES = {
    "a cutoff that counts back is never after the schedule": {"due_at": 2},
    "a question is never scored before it is due": {"due_at": 7},
    "an answer known at the cutoff is never scored": {"resolved_at": 3},
    "no quote is later than its cutoff": {"quoted_at": 4},
    "a price lies between 0 and 1": {"p": -1, "price_rule": "last"},
    "a stale quote is never scored": {"quoted_at": 0},
    "a price from the book lies within it": {"p": 70},
    "a void is never scored": {"outcome": "void", "y": None},
    "a partial payout is never scored": {"outcome": "partial", "y": None},
    "a disputed outcome is never scored": {"outcome_conflict": True, "y": None},
    "only a YES or a NO has a y": {"outcome": "pending"},
    "a required value is never blank": {"series": None},
    "every number is within its range": {"y": 2},
    "a pair has a price and an outcome": {"p": None},
    "a pending row has a price and no outcome": {"status": "pending"},
    "an excluded row is never scored": {"exclusion": 0},
    "a series has one row for each question": {"question_id": 0},
}


def ledger(**breach):
    rows = pl.DataFrame([PAIR | {"question_id": 0}, PAIR | {"question_id": 1} | breach])
    return rows.cast({name: column.dtype for name, column in COMPACT_LEDGER.items() if name in rows.columns})


def fails(schema, frame, name):
    with pytest.raises(CheckError) as raised:
        validate(schema, frame)
    assert raised.value.args == (schema.name, name)


@pytest.mark.parametrize(
    ("schema", "name"),
    [(schema, check.name) for schema in (HORIZONS, PRICES, VOIDS, PAIRS) for check in schema.checks],
    ids=lambda value: value if isinstance(value, str) else value.name,
)
def test_each_check_of_the_rules_can_fail(schema, name):
    validate(schema, ledger())
    fails(schema, ledger(**BREACHES[name]).lazy(), name)


@pytest.mark.parametrize(
    ("step", "name"),
    [("horizons", "never scored before it is due"), ("prices", "a stale quote"), ("voids", "a void is never scored")],
)
def test_a_rule_that_forgets_a_status_stops_the_run(lab, monkeypatch, step, name):
    quotes = """
        question,time,last,scheduled,outcome
        early,2024-03-19T02:00Z,.4,2999-01-01T00:00Z,1
        old,2024-01-01T00:00Z,.4,2024-03-20T12:00Z,1
        off,2024-03-19T02:00Z,.4,2024-03-20T12:00Z,void
    """
    monkeypatch.setattr(f"oddsaudit.transforms.{step}.set_aside", lambda **_: pl.col("status"))
    with pytest.raises(CheckError, match=name):
        lab.run(quotes)
    assert not (lab.workspace / "reports").exists()


def test_the_published_ledger_and_its_key_are_checked(lab):
    row = lab.picks("question,probability,outcome\na,0.5,yes", top="")
    validate(PUBLISHED_LEDGER, row)
    fails(PUBLISHED_LEDGER, row.with_columns(outcome=pl.lit("no")), "a pair's y is its question's outcome")
    fails(PUBLISHED_LEDGER, row.with_columns(payout=0.5), "a pair's y is what its question paid")
    fails(PUBLISHED_LEDGER, row.with_columns(p=50.0), "every number is within its range")
    twins = pl.DataFrame({"namespace": pl.Series(["a", "a"], dtype=pl.Enum(["a"])), "question": "q"})
    fails(LEDGER_QUESTIONS, twins, "each question stands once")
    with pytest.raises(CheckError, match="not unique"):
        validate(LEDGER_SERIES, pl.DataFrame({"forecaster": ["a", "a"], "horizon": "1d", "price_rule": "last"}))


def test_the_lake_and_the_tables_are_checked():
    fails(LAKE["chunks"], pl.DataFrame({"timeline": 0, "time": [2, 1]}), "a timeline is in time order")
    counts = {"forecaster": "a", "horizon": "1d", "price_rule": "best", "status": "scored", "rows": [1]}
    fails(schema_of("status_counts"), pl.DataFrame(counts), "every label is a known word")
