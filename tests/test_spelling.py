"""Labels as people type them."""

import polars as pl
import pytest
from support import by_question

import oddsaudit
from oddsaudit import AuditError
from oddsaudit.transforms.spelling import as_numbers


def test_a_label_typed_in_two_cases_is_one_and_ids_stay_apart(lab):
    quotes = """
        question,forecaster,side,category,league,probability,outcome
        a,Ann Lee,yes,Sport,NBA,0.4,1
        A,ann  lee,Yes,sport,nba,0.4,1
        b,ANN LEE,YES,SPORT,Nba,0.4,0
        c,Bob,Yes,Film,NFL,0.4,0
    """
    exclusion = '[[exclusions]]\nwhere = { category = "film", forecaster = "BOB" }\nreason = "Not sport."'
    results = lab.run(quotes, top='splits = ["league"]', tail=exclusion)
    assert by_question(results.pairs, "forecaster", "side", "category", "league") == dict.fromkeys(
        "aAb", ("Ann Lee", "Yes", "Sport", "Nba")
    )
    assert lab.json("sql", "s", "SELECT count(*) AS n FROM quotes WHERE forecaster = 'Ann Lee'") == [{"n": 3}]


def test_score_splits_a_label_typed_in_two_cases_once():
    table = pl.DataFrame({"category": ["Sport", "sport"], "probability": 0.4, "outcome": [0, 1]})
    segments = oddsaudit.score(table, by="category").bias_by_segment.filter(weighting="equal")
    assert segments.select("segment", "n").rows() == [("Sport", 2)]


def test_a_sources_numbers_sort_as_numbers_and_its_ids_stay_as_typed(lab):
    lab.run("question,size,zone,probability,outcome\na,100,007,.4,1\nb,9,7,.4,0\nc,10,8,.4,0", top="")
    query = "SELECT zone, ntile(3) OVER (ORDER BY size) AS third FROM pairs ORDER BY question"
    assert [tuple(row.values()) for row in lab.json("sql", "s", query)] == [("007", 3), ("7", 1), ("8", 2)]


@pytest.mark.parametrize(
    ("name", "typed", "expected"),
    [
        ("size", ["1", "−2", None, "NA"], [1, -2, None, None]),
        ("size", ["1,5", "2"], [1.5, 2]),
        ("size", ["1,200.5", "1,300"], [1200.5, 1300]),
        ("size", ["1,200", "3"], None),
        ("size", ["1", "1.0", "1e3"], [1, 1, 1000]),
        ("section", ["1.1", "1.10"], None),
        ("market_id", ["1", "2"], None),
        ("token", ["12345678901234567890"], None),
    ],
)
def test_which_columns_are_numbers(name, typed, expected):
    assert as_numbers(pl.Series(name, typed), ["NA"]).to_list() == (expected or typed)


TWO_TITLES = "id,title,probability,outcome\nS1,Will Red win?,0.8,yes\nS1,Will turnout pass 60%?,0.8,yes\n"


def test_two_titles_under_one_id_stop_the_run_and_each_mend_works(lab):
    with pytest.raises(AuditError, match=r"two titles.*compound.*unmapped"):
        lab.picks(TWO_TITLES, top="", source='columns = { question = "id" }')
    assert len(lab.picks(top="", source='columns = { question = ["id", "title"] }')) == 2
    assert len(lab.picks(top="", source='columns = { question = "id" }\nset = { title = "" }')) == 1


def test_a_title_typed_with_other_capitals_is_the_same_title(lab):
    quotes = "question,title,probability,outcome\nS1,Will Red win?,0.8,yes\nS1,will red win,0.8,yes\n"
    assert len(lab.picks(quotes, top="")) == 1


@pytest.mark.parametrize("name", ["place", "series", "anchor", "typed", "control", "pick_id", "status"])
def test_a_sources_column_may_have_any_name(lab, name):
    picks = lab.picks(f"question,{name},probability,outcome\na,home,0.4,1\n", top="")
    assert "home" in picks.row(0)
