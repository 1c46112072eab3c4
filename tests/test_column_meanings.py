"""What a column means: odds, sides, winners, outcome words and the marks of a trade. Expected values are arithmetic."""

import re
import shlex

import polars as pl
import pytest
from pytest import approx
from support import Lab, by_question, one

import oddsaudit
from oddsaudit import AuditError
from oddsaudit.schemas.sources import Parsing
from oddsaudit.sources.tables.mapping import FILE, LINE, Shape
from oddsaudit.sources.tables.parsing import parse_table
from oddsaudit.sources.tables.price_columns import implied_chances

GAMES = "day,home,h,d,a,h2,a2,result\nSat,X,2,4,5,2.5,4,H\nSat,Y,2,4,4,2,2,d\n"
SIDES = 'odds = "decimal"\ncolumns = { event = ["day", "home"], winner = "result" }\n'
THREE = 'sides = { H = "h", D = "d", A = "a" }\n'


def facts_of(keys=None, **columns):
    rows = pl.DataFrame(columns).with_row_index(LINE, 2).with_columns(pl.lit(0, pl.UInt32).alias(FILE))
    defaults = {name: pl.lit(value) for name, value in {"question": "q", "last": 0.5}.items() if name not in columns}
    return parse_table(rows.with_columns(**defaults), Shape(Parsing(**keys or {})), ["f.csv"])


def score(lab, text, *roles, **keys):
    return oddsaudit.score(lab.write("f.csv", text), *roles, **keys)


def figures(results, *names, **where):
    row = one(results.bias, weighting="equal", **where)
    return approx([row[name] for name in names], abs=1e-6)


def ledger(lab, quotes, source="", top=""):
    return lab.run(quotes, top=top, source=source).ledger


@pytest.mark.parametrize(
    "cells",
    [
        ["10", "9", "9007199254740993", "9007199254740992"],
        [2, 1, 4, 3],
        [2.0, 1.0, 4.0, 3.0],
        ["1700000001", "1700000000.5", "1700000002.5", "1700000002"],
        ["2024-01-02T00:00Z", "2024-01-01T00:00Z", "2024-01-02T00:00:01.5Z", "2024-01-02T00:00:01.25Z"],
    ],
)
def test_a_sequence_is_numbers_or_times(cells):
    assert facts_of(sequence=cells).quotes["sequence"].arg_sort().to_list() == [1, 0, 3, 2]


def test_fills_are_told_apart_by_their_ids_and_other_cells():
    quotes = facts_of(volume=[5] * 4, trade_id=["a", " a", "b", None], taker=["x", "y", "x", "x"]).quotes
    assert quotes["trade_id"].is_first_distinct().to_list() == [True, False, True, True]
    assert quotes["trade_id"][3] is None
    assert quotes["other_cells"].is_first_distinct().to_list() == [True, True, False, False]
    assert "other_cells" not in facts_of(taker=["x", "y"]).quotes.columns


@pytest.mark.parametrize(
    ("odds", "good", "bad"),
    [
        ("decimal", {"1.25": 0.8, "2,5": 0.4, "$4.00": 0.25, "Evens": 0.5}, ["1", "0", "-2", "inf", "nan", "50%"]),
        ("american", {"-150": 0.6, "+300": 0.25, "−400": 0.8, "+1,900": 0.05, "EVEN": 0.5}, ["8", "-99", "inf", "0"]),
        ("fractional", {"1/4": 0.8, "3-1": 0.25, "6/4F": 0.4, "evs": 0.5}, ["0/1", "1/0", "45292", "2.5", "01-Feb"]),
    ],
)
def test_odds_give_their_implied_chance_and_impossible_ones_none(odds, good, bad):
    assert implied_chances(pl.Series([*good, *bad]), odds).to_list() == approx([*good.values(), *[None] * len(bad)])


@pytest.mark.parametrize(
    ("odds", "rows", "brier"),
    [
        ("decimal", "1.25,1 2.00,1 2.00,0 4.00,0 1.60,1 5.00,0", 0.130521),
        ("american", "-150,1 +130,0 -200,1 +170,0 -110,0 -110,1", 0.183076),
        ("fractional", "1/2,1 5/2,0 4/6,1 10/1,0 Evens,0", 0.122202),
    ],
)
def test_odds_are_recognised_and_scored(lab, odds, rows, brier):
    text = "odds,won\n" + rows.replace(" ", "\n")
    for keys in ({}, {"scale": 100}, {"odds": "american" if odds == "decimal" else "decimal"}):
        with pytest.raises(AuditError, match=f"--odds {odds}") as stop:
            score(lab, text, "odds", "won", **keys)
        assert not re.search("--scale|missing", str(stop.value))
    assert figures(score(lab, text, "odds", "won", odds=odds), "brier") == [brier]


@pytest.mark.parametrize("rows", ["80,1 30,0 55,1", "2,0 3,0 1.5,0 5,0 12,0", "0.5,0 2,1 3,1", "100,1 100,1 100,1 5,0"])
def test_percentages_are_not_taken_for_odds(lab, rows):
    with pytest.raises(AuditError, match="--scale 100") as stop:
        score(lab, "odds,won\n" + rows.replace(" ", "\n"), "odds", "won")
    assert "--odds" not in str(stop.value)


def test_each_side_is_a_question_of_its_event(lab):
    assert by_question(ledger(lab, GAMES, SIDES + THREE), "event", "side", "p", "y") == {
        "Sat | X | H": ("Sat | X", "H", 0.5, 1),
        "Sat | X | D": ("Sat | X", "D", 0.25, 0),
        "Sat | X | A": ("Sat | X", "A", 0.2, 0),
        "Sat | Y | H": ("Sat | Y", "H", 0.5, 0),
        "Sat | Y | D": ("Sat | Y", "D", 0.25, 1),
        "Sat | Y | A": ("Sat | Y", "A", 0.25, 0),
    }


def test_forecasters_have_sides_of_their_own_and_a_winner_may_be_translated_or_void(lab):
    source = 'sides.one = { Home = "h", Away = "a" }\nsides.two = { Home = "h2", Away = "a2" }\n'
    rows = ledger(lab, GAMES, SIDES + source + 'outcomes = { H = "Home", D = "void" }')
    assert by_question(rows.filter(forecaster="two"), "status", "p", "y") == {
        "Sat | X | Home": ("scored", 0.4, 1),
        "Sat | X | Away": ("scored", 0.25, 0),
        "Sat | Y | Home": ("void", 0.5, None),
        "Sat | Y | Away": ("void", 0.5, None),
    }


def test_a_winner_that_names_no_side_is_pending_and_stops_the_run_if_it_recurs(lab):
    source = SIDES + 'sides = { H = "h", A = "a" }'
    results = lab.run(GAMES, top="", source=source)
    assert results.ledger.filter(event="Sat | Y")["status"].to_list() == ["pending"] * 2
    assert one(results.rejects, line=3)["reason"].startswith("winner 'd' names no side")
    with pytest.raises(AuditError, match=r'line 3.*outcomes = \{ "d" = "pending" \}'):
        Lab(lab.folder / "fresh").run(GAMES + "Sun,Z,2,4,4,2,2,D\n", top="", source=source)


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        ("day,home,result\nSat,X,A\n", ', columns = { winner = "result" }'),
        (
            "day,home,pick,won\nSat,X,A,W\nSat,X,H,L\nSat,X,D,L\n",
            ', columns = { question = ["day", "home", "pick"], outcome = "won" }, outcomes = { W = "yes", L = "no" }',
        ),
    ],
)
def test_a_questions_table_settles_sides(lab, table, keys):
    lab.write("results.csv", table)
    source = SIDES.replace(', winner = "result"', "") + THREE + f'questions = {{ path = "results.csv"{keys} }}'
    rows = ledger(lab, "day,home,h,d,a\nSat,X,2,4,5\n", source)
    assert by_question(rows, "y") == {"Sat | X | H": 0, "Sat | X | D": 0, "Sat | X | A": 1}


def test_a_marker_of_blank_odds_may_be_a_side_and_a_kickoff_is_no_quote_time(lab):
    source = 'odds = "decimal"\nmissing = [0, "-"]\nsides = { 1 = "h", 0 = "d" }'
    rows = ledger(lab, "event,Time,h,d,winner\na,20:00,0,4,0.0\nb,15:00,2,4,-\nc,,2,4,-\n", source)
    assert by_question(rows.filter(event="a"), "status", "y") == {"a | 0": ("scored", 1), "a | 1": ("no_quote", 0)}
    assert rows["status"].to_list().count("pending") == 4


def test_a_winner_settles_a_row_for_each_side(lab):
    quotes = "event,side,last,won\nr,Ann,.6,\nr,Bo,.4,Bo\ns,Cy,.5,Zed\ns,Di,.4,Zed\n"
    source = 'columns = { question = ["event", "side"], winner = "won" }\n'
    assert ledger(lab, quotes, source)["y"].to_list() == [0, 1, None, None]
    assert ledger(lab, quotes, source + 'outcomes = { Zed = "no" }')["y"].to_list() == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (THREE, "no column is its id"),
        (THREE + 'columns = { question = "home" }', "drop `question`"),
        (SIDES + THREE + "scale = 100", "odds have no `scale`"),
        ('sides = { H = "h", B = { H = "h2" } }', "not a mixture"),
        ('columns = { question = "home", last = "h", winner = "result" }', "needs `sides`"),
        ('columns = { question = "home", last = "h", outcome = "result" }\noutcomes = { H = "won" }', "Write yes, no"),
    ],
)
def test_keys_that_cannot_work_together_say_so(lab, source, message):
    with pytest.raises(AuditError, match=message):
        lab.picks(GAMES, top="", source=source)


def test_score_takes_sides_on_the_command_line(lab):
    lab.write("f.csv", "junk\n" + GAMES)
    words = "score f.csv --odds decimal --sides H=h,A=a --winner result --outcomes D=void --lines 2,4"
    assert [(row["n"], row["brier"]) for row in lab.json(*words.split())["bias"]] == [(2, approx(0.145))]


@pytest.mark.parametrize("rival", ["token_id", "Winner", "resolution"])
def test_an_outcome_that_may_name_a_token_must_be_chosen_on_purpose(lab, rival):
    frame = pl.DataFrame({"question": ["a", "b"], "probability": [0.1, 0.9], "outcome": ["Yes", "No"], rival: [0, 1]})
    with pytest.raises(AuditError, match="--outcome outcome"):
        oddsaudit.score(frame)
    with pytest.raises(AuditError, match='outcome = "outcome"'):
        lab.picks(frame.write_csv(), top="")
    assert figures(oddsaudit.score(frame, outcome=rival), "brier") == [0.01]


def test_codes_stop_the_run_and_the_advice_works(lab):
    text = "probability,outcome\n" + "0.1,1\n" * 16 + "0.2,1\n" * 2 + "0.7,2\n" * 2
    lab.write("f.csv", text)
    advice = re.search(r"`score`: (.*?)\)", " ".join(lab.cli("score", "f.csv", check=False).stderr.split()))[1]
    [bias] = lab.json("score", "f.csv", *shlex.split(advice))["bias"]
    assert [bias["bias_pp"], bias["brier"]] == approx([7, 0.021])
    # One 2 is enough where nothing says NO, and once 2 is a code, so is 1.
    for rows, keys in ((text.removesuffix("0.7,2\n"), {}), (text, {"outcomes": {2: "yes"}})):
        with pytest.raises(AuditError, match="--outcomes"):
            score(lab, rows, **keys)


def test_usual_outcome_words_need_no_key(lab):
    results = score(lab, "probability,outcome\n.8,yes\n.3,no\n.5,annulled\n.6,AMBIGUOUS\n.4,CANCEL\n.2,NA\n.9,Y\n")
    assert results.ledger["status"].to_list() == ["scored"] * 2 + ["void"] * 3 + ["pending", "scored"]
    assert (figures(results, "brier"), len(results.rejects)) == ([0.046667], 0)


def test_nan_is_a_blank_outcome():
    results = oddsaudit.score(pl.DataFrame({"probability": [0.2, 0.3], "outcome": [0, float("nan")]}, strict=False))
    assert (results.ledger["status"].to_list(), len(results.rejects)) == (["scored", "pending"], 0)


def test_a_question_with_no_price_may_have_any_outcome(lab):
    results = score(lab, "p,resolution\n.8,yes\n.3,no\n,1250.0\n,Blue\n,Blue\n", "p", "resolution")
    assert (figures(results, "n", "brier"), len(results.rejects)) == ([2, 0.065], 0)


def test_an_unreadable_outcome_or_time_leaves_its_question_pending(lab):
    rows = ["a,.2,no,2024-01-01", "b,.3,yse,2024-01-01", "b,,yse,", "c,.4,yes,that evening", "d,.5,void,later"]
    results = lab.run("question,last,outcome,resolved_at\n" + "\n".join(rows), top="")
    assert by_question(results.ledger, "status") == {"a": "scored", "b": "pending", "c": "pending", "d": "void"}
    assert figures(results, "n", "pending", "bias_min_pp", "bias_max_pp") == [1, 2, -110 / 3, 30]
    assert results.rejects["line"].to_list() == [3, 4, 5, 6]


def test_yeses_whose_time_is_unreadable_do_not_make_longshots_look_dear():
    frame = pl.DataFrame({"probability": [0.04] * 1000, "outcome": [1] * 40 + [0] * 960})
    frame = frame.with_columns(noted=pl.when(outcome=1).then(pl.lit("that evening")).otherwise(pl.lit("2024-01-01")))
    row = one(oddsaudit.score(frame, columns={"resolved_at": "noted"}).bias, weighting="equal")
    assert (row["pending"], row["bias_min_pp"], row["verdict"]) == (40, approx(0, abs=1e-9), "awaiting_outcomes")


def test_score_does_not_pool_models_unasked(lab):
    text = "model,target,predicted,observed\nA,x,0.9,1\nA,y,0.2,0\nB,x,0.4,1\nB,y,0.7,0\n"
    with pytest.raises(AuditError, match=r"--forecaster model.*--set forecaster=all"):
        score(lab, text, "predicted", "observed")
    apart = score(lab, text, "predicted", "observed", forecaster="model")
    assert [figures(apart, "brier", forecaster=name) for name in "AB"] == [[0.025], [0.425]]
    assert figures(score(lab, text, "predicted", "observed", set={"forecaster": "all"}), "brier") == [0.225]


@pytest.mark.parametrize("more", ["", "q1,a,0.9,1\n"])
def test_score_sets_aside_a_question_with_two_outcomes(lab, more):
    results = score(lab, "question,forecaster,probability,outcome\nq1,a,.8,1\nq1,b,.7,0\nq2,a,.3,0\nq2,b,.4,0\n" + more)
    assert set(results.ledger.filter(pl.col("question").str.starts_with("q1"))["status"]) == {"conflict"}
    assert [figures(results, "brier", forecaster=name) for name in "ab"] == [[0.09], [0.16]]


def test_score_keeps_each_revision_and_asks_about_a_heading(lab):
    assert figures(score(lab, "question,probability,outcome\nq,.8,1\nq,.8,1\nr,.3,0\n,.1,0\n"), "n", "events") == [4, 3]
    text = "question,answer,probability,outcome\nrace,D,.8,1\nrace,R,.3,0\n"
    with pytest.raises(AuditError, match="--question question --question answer"):
        score(lab, text)
    for keys in ({"question": ["question", "answer"]}, {"event": "question"}):
        assert figures(score(lab, text, **keys), "n", "brier") == [2, 0.065]


def test_accents_are_one_word_however_typed_but_ids_stay(lab):
    whole, parts = "caf\u00e9", "cafe\u0301"
    rows = "".join(f"{word},{word},{word},{word},.5,1\n" for word in (whole, parts))
    found = ledger(lab, "question,forecaster,category,town,last,outcome\n" + rows)
    assert sorted(found.select("question", "forecaster", "category", "town").rows()) == [
        (parts, whole, whole, whole),
        (whole, whole, whole, whole),
    ]


def test_escape_codes_reach_no_reason_or_message(lab):
    code = "\x1b[2J\x9b"
    results = score(lab, f"p{code},outcome\n.2,no\n{code},no\n.3,{code}\n", f"p{code}")
    with pytest.raises(AuditError) as word:
        score(lab, f"probability,outcome\n.2,{code}\n.3,{code}\n")
    with pytest.raises(AuditError) as header:
        score(lab, f"{code},outcome\n.2,1\n")
    said = [*results.rejects["reason"], str(word.value), str(header.value)]
    assert [text.isprintable() and "[2" in text for text in said] == [True] * 4
