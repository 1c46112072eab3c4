"""`init` on small files of many shapes: what it settles, and what it must ask."""

import json
import tomllib

import polars as pl
import pytest
from init_support import answer, draft, scores

from oddsaudit import AuditError
from oddsaudit.drafting.sample import knowledge
from oddsaudit.flows.studies import load_study

# In each of these, 0.8 came true and 0.3 did not.
BRIER = (0.2**2 + 0.3**2) / 2
SETTLED = {
    "percent signs": "Statement;Chance;Happened\nrain;80%;Y\nsnow;30%;N",
    "cents": "ticker,yes_price,no_price,result\nA,80,20,yes\nB,30,70,no",
    "own words": "bet,prob,result\nfirst,0.8,Won\nsecond,0.3,Lost\nthird,0.5,Push",
    "no ids": "p,y\n0.8,1\n0.3,0",
    "a blank marker": "id,forecast,obs\n1,0.8,1\n2,0.3,0\n3,-1,1\n4,NA,0",
    "a compound id": "state,party,prob,won\nAZ,D,0.8,1\nAZ,R,0.3,0",
    "a named winner": "race,horse,probability,winner\nr1,Ace,0.8,Ace\nr1,Bay,0.3,Ace",
    "an outcome that names a side": "qid,option,prob,outcome\n1,a,0.3,b\n1,b,0.8,b",
    "a date in the id": "city,date,pop,observed\nOslo,2024-01-01,0.8,1\nOslo,2024-01-02,0.3,0",
    "sides": "match,p_home,p_away,result\nm1,0.8,0.3,H",
    "a book": "contract,best_bid,best_ask,resolution\nA,0.78,0.82,yes\nB,0.29,0.31,no",
    "a time that is no quote's": "question,time,probability,outcome\nA,19:30,0.8,1\nB,20:00,0.3,0",
    "a lifetime volume": "question,probability,volume,outcome\nA,0.8,0,1\nB,0.3,5,0",
    "rows of another kind": "question_id,probability_yes,resolution\n1,0.8,yes\n2,0.3,no\n3,,1250.0\n4,,Blue",
    "revisions with row ids": """
        id,title,timestamp,probability,deadline,outcome
        1,A,2024-01-01 10:00,0.5,2024-01-09 12:00,yes
        2,A,2024-01-05 10:00,0.8,2024-01-09 12:00,yes
        3,A,2024-01-09 10:00,0.99,2024-01-09 12:00,yes
        4,B,2024-01-06 10:00,0.3,2024-01-09 12:00,no
        5,B,2024-01-09 11:00,0.01,2024-01-09 12:00,no""",
    "an id with an unusual name": """
        thing,date,prob,due,outcome
        A,2024-01-01,0.5,2024-01-06,1
        A,2024-01-04,0.8,2024-01-06,1
        B,2024-01-02,0.5,2024-01-06,0
        B,2024-01-05,0.3,2024-01-06,0
        C,2024-01-03,0.5,2024-01-06,void""",
}


@pytest.mark.parametrize("shape", SETTLED)
def test_a_file_that_tells_all_runs_as_drafted(lab, shape):
    assert draft(lab, lab.write("f.csv", SETTLED[shape])) == []
    assert scores(lab, **({"horizon": "1d"} if "due" in SETTLED[shape] or "deadline" in SETTLED[shape] else {})) == (
        2,
        BRIER,
    )


HISTORY = "\n".join(
    f"{name},2024-01-0{day} 00:00,{price},2024-01-05 00:00,{outcome}"
    for name, outcome, prices in [("A", 1, (0.5, 0.8, 0.9)), ("B", 0, (0.5, 0.3, 0.1))]
    for day, price in zip((3, 4, 5), prices, strict=True)
)
ASKED = {
    "two prices": ("id,price,fair_price,size,result\nA,80,60,5,1\nB,30,50,7,0", {"probability": 0}),
    "confidence": ("claim,confidence,correct\nA,80,1\nB,30,0", {"probability": 0, "outcome": 0}),
    "a scale of ten": ("claim,likelihood,outcome\nA,8,1\nB,3,0", {"unit": "scale = 10"}),
    "codes": ("id,prob,outcome\nA,0.8,2\nB,0.3,1", {"outcome": 1}),
    "two results": ("id,prob,result,won\nA,0.8,1,0\nB,0.3,0,0", {"outcome": 0}),
    "unresolved rows": ("id,prob,outcome,resolved\nA,0.8,1,true\nB,0.3,0,true\nC,0.9,0,false", {"unresolved": 0}),
    "a price for each answer": ("market,side,price,result\nM,Yes,0.3,no\nM,No,0.8,no", {"outcome": 0}),
    "a row's creation": ("question,created_at,prob,deadline,outcome\n" + HISTORY, {"time": 0}),
    "a late forecast": (
        "id,date,prob,deadline,outcome\nA,2024-01-01,0.8,2024-01-05,1\nB,2024-01-01,0.3,2024-01-05,0\nC,2024-01-09,1,2024-01-05,1",
        {"hindsight": 0},
    ),
    "swappable dates": ("city,date,prob,obs\nOslo,01/02/2024,0.8,1\nOslo,02/02/2024,0.3,0", {"dates": 1}),
    "teams as winners": ("date,home,away,prob_home,prob_away,winner\n2024-01-01,Ayr,Bo,0.8,0.3,Ayr", {"winner": 0}),
    "a flag for one side": ("game,home_prob,away_prob,home_win\ng,0.3,0.8,0", {"winner": 0}),
    "the other side's result": ("game,away_prob,outcome\nA,0.8,0\nB,0.3,1", {"outcome": 1}),
    "fractions that need not be forecasts": ("id,ours,cloud,outcome\nA,0.8,0.1,1\nB,0.3,0.2,0", {"probability": 0}),
    "a mixture of units": (
        "id,prob,outcome\nA,80,1\nB,0.3,0",
        {"unit": 'sql = "SELECT id, outcome, prob::DOUBLE / if(prob::DOUBLE > 1, 100, 1) AS prob FROM file"'},
    ),
    "horizons with no unit": ("id,horizon,prob,outcome\nA,7,0.8,1\nB,7,0.3,0", {"horizon": 0}),
    "one market's history": (
        "date,price\n2024-01-01,0.5\n2024-01-02,0.6",
        {"question": 0, "scheduled": 'set.scheduled = "2024-01-03"', "outcome": 'set.outcome = "yes"'},
    ),
}


@pytest.mark.parametrize("shape", ASKED)
def test_what_a_file_does_not_tell_is_asked(lab, shape):
    text, answers = ASKED[shape]
    assert sorted(draft(lab, lab.write("f.csv", text))) == sorted(answers)
    answer(lab, **answers)
    assert scores(lab) == ((1, 0.4**2) if shape == "one market's history" else (2, BRIER))


@pytest.mark.parametrize(
    ("odds", "chances"), [(("1.25", "4"), (0.8, 0.25)), (("-400", "+300"), (0.8, 0.25)), (("1/4", "Evens"), (0.8, 0.5))]
)
def test_odds_are_known_by_their_values(lab, odds, chances):
    assert draft(lab, lab.write("f.csv", f"match,odds,won\nA,{odds[0]},1\nB,{odds[1]},0")) == []
    assert lab.picks().sort("question")["p"].to_list() == pytest.approx(chances)


def test_a_price_that_could_be_odds_or_cents_is_asked(lab):
    assert draft(lab, lab.write("f.csv", "runner,price,won\nA,2,1\nB,4,0\nC,5,0")) == ["unit"]


def test_a_token_name_is_no_result(lab):
    rows = [(1, "Yes", 0.1, "false"), (1, "No", 0.9, "true"), (2, "Yes", 0.7, "true"), (2, "No", 0.3, "false")]
    tokens = pl.DataFrame(rows, ["market_id", "outcome", "price", "winner"], orient="row").with_row_index("token_id")
    assert draft(lab, lab.write("won.csv", tokens.write_csv())) == []
    assert scores(lab) == (4, (0.1**2 + 0.3**2) / 2)
    for dropped in (["winner"], ["winner", "token_id"]):
        lab.study_path.unlink()
        assert "outcome" in draft(lab, lab.write("bare.csv", tokens.drop(dropped).write_csv()))


def test_the_answer_that_a_trade_bought_is_no_result(lab):
    rows = [f"t{n},c{n // 4},{['Yes', 'No'][n % 2]},0.4,{1700000000 + n * 60}" for n in range(8)]
    file = lab.write("f.csv", "\n".join(["transactionHash,conditionId,outcome,price,timestamp", *rows]))
    assert draft(lab, file) == ["outcome", "scheduled"]
    assert 'columns.question = ["conditionId", "outcome"]' in lab.study_path.read_text()


def test_a_row_number_is_not_the_id_where_another_column_could_be(lab):
    rows = [f"{case * 2 + n},{model},0.6,{case % 2},{case}" for case in range(4) for n, model in enumerate("ab")]
    assert draft(lab, lab.write("f.csv", "\n".join(["id,model,prob,outcome,case", *rows]))) == ["question"]
    assert '# columns.question = "case"' in lab.study_path.read_text()


def test_a_listing_of_settled_markets_has_no_quote_times(lab):
    rows = "\n".join(f"T{n},2025-01-02T10:00Z,2025-03-01T18:00Z,2025-03-05T08:00Z,{n % 2},0.{n + 3}" for n in range(4))
    file = lab.write("f.csv", "ticker,created_time,close_time,updated_time,result,last_price\n" + rows)
    assert draft(lab, file) == ["hindsight"]
    assert not {"time", "scheduled"} & tomllib.loads(lab.study_path.read_text())["sources"][0]["columns"].keys()


def test_a_close_is_not_offered_as_the_schedule(lab):
    assert draft(lab, lab.write("f.csv", "question,time,price,close_time,outcome\n" + HISTORY)) == ["scheduled"]
    assert 'scheduled = "close_time"' not in lab.study_path.read_text()


def test_the_id_is_the_contract_and_not_its_name(lab):
    text = """
        MarketId|MarketSymbol|ContractName|ContractSymbol|Date|ClosePrice|Volume
        7|XX|Democratic|DEM.XX|2018-11-05|0.55|3
        7|XX|Republican|GOP.XX|2018-11-05|0.45|3
        8|YY|Democratic|DEM.YY|2018-11-05|0.1|3
        8|YY|Republican|GOP.YY|2018-11-05|0.9|3"""
    assert draft(lab, lab.write("f.csv", text)) == []
    assert lab.run().ledger.select(pl.n_unique("question", "event")).row(0) == (4, 2)


def test_models_are_kept_apart(lab):
    assert (
        draft(lab, lab.write("f.csv", "model,target,predicted,observed\nA,x,0.9,1\nA,y,0.2,0\nB,x,0.4,1\nB,y,0.7,0"))
        == []
    )
    assert (scores(lab, forecaster="A"), scores(lab, forecaster="B")) == ((2, 0.025), (2, 0.425))


def test_distinct_times_do_not_hide_an_unnamed_forecaster(lab):
    rows = [
        f"{q},{who},2024-01-04 0{n}:00,0.{n + 1},2024-01-05 12:00,1" for q in "AB" for n, who in enumerate(["al", "bo"])
    ]
    assert draft(lab, lab.write("f.csv", "\n".join(["question,handle,time,prob,deadline,outcome", *rows]))) == [
        "question"
    ]
    answer(lab, question=0)
    assert scores(lab, forecaster="al") == (2, 0.81)


@pytest.mark.parametrize(("slips", "asked"), [(1, []), (6, ["question"])])
def test_slips_in_the_outcome_do_not_make_each_day_a_question(lab, slips, asked):
    rows = [f"q{n},2024-01-0{day},0.6,2024-01-04,{int(n < slips and day == 1)}" for n in range(40) for day in (1, 2, 3)]
    assert draft(lab, lab.write("f.csv", "\n".join(["race,date,prob,deadline,outcome", *rows]))) == asked
    if not asked:
        assert scores(lab) == (39, 0.36)


def test_a_fatebook_journal(lab):
    text = """
        Question title,Multiple choice option,Forecast created by,Forecast (scale = 0-1),Forecast created at,Question created at,Question resolve by,Resolution,Resolved at
        Run?,,me,0.5,2025-03-01 09:00:00,2025-03-01 09:00:00,2025-03-31 00:00:00,YES,2025-04-01 10:00:00
        Run?,,me,0.8,2025-03-09 09:00:00,2025-03-01 09:00:00,2025-03-31 00:00:00,YES,2025-04-01 10:00:00
        Run?,,me,0.3,2025-04-02 09:00:00,2025-04-02 09:00:00,2025-04-09 00:00:00,NO,2025-04-10 10:00:00
        Post?,,me,0.6,2025-03-02 09:00:00,2025-03-02 09:00:00,2025-03-09 00:00:00,AMBIGUOUS,2025-03-10 10:00:00
        Cup?,Reds,me,0.3,2025-03-02 09:00:00,2025-03-02 09:00:00,2025-03-09 00:00:00,NO,2025-03-10 10:00:00
        Cup?,Blues,me,0.8,2025-03-02 09:00:00,2025-03-02 09:00:00,2025-03-09 00:00:00,YES,2025-03-10 10:00:00"""  # noqa: E501
    assert draft(lab, lab.write("f.csv", text)) == []
    assert scores(lab) == (4, BRIER)


def test_a_history_of_objects(lab):
    markets = [
        {
            "slug": slug,
            "deadline": "2024-01-05T00:00Z",
            "result": result,
            "history": [{"t": 1704240000, "p": 0.5}, {"t": 1704326400, "p": p}],
        }
        for slug, result, p in [("a", "yes", 0.8), ("b", "no", 0.3)]
    ]
    assert draft(lab, lab.write("f.json", json.dumps(markets))) == []
    assert scores(lab) == (2, BRIER)


def test_a_saved_predictit_feed_is_read_as_one(lab):
    contract = {"id": 11, "name": "Yes", "lastTradePrice": 0.8}
    feed = {"markets": [{"id": 1, "name": "M", "timeStamp": "2024-01-04T12:00:00", "contracts": [contract]}]}
    assert draft(lab, lab.write("feed.json", json.dumps(feed))) == ["scheduled", "outcome"]
    lab.write("RESULTS.csv", "question,outcome\n11,yes")
    answer(lab, scheduled='set.scheduled = "2024-01-05"', outcome=0)
    assert scores(lab) == (1, 0.04)


@pytest.mark.parametrize("export", knowledge("exports")["exports"], ids=lambda export: export["name"])
def test_each_known_export_is_reached_and_gives_a_valid_study(lab, export):
    table = pl.DataFrame({name: ["2"] for name in [*export["has"], "BookH", "BookD", "BookA"]})
    table.write_parquet(file := lab.folder / "f.parquet")
    answer(lab, **dict.fromkeys(draft(lab, file), ""))
    assert export["name"] in lab.study_path.read_text()
    assert load_study(lab.study_path).study.sources[0].kind == export["source"].get("kind", "table")


def test_names_stay_text(lab):
    names = ['a"\n[[sources]]\nname = "x', "b\\'\x7f {{ 7 * 7 }} [*]"]
    table = pl.DataFrame({"id": ["A", "B"], names[0]: [0.8, 0.3], names[1]: [0.6, 0.1], "what": [1, 0]})
    assert draft(lab, lab.write("it's [a] file.csv", table.write_csv().encode())) == ["probability", "outcome"]
    answer(lab, probability=0, outcome=0)
    assert scores(lab) == (2, BRIER)


def test_what_opens_a_file_is_asked_for_and_kept(lab):
    file = lab.write("f.csv", "question,prob,outcome\ncafé,0.8,1\nthé,0.3,0".encode("cp1252"))
    with pytest.raises(AuditError, match="--encoding"):
        draft(lab, file)
    assert not lab.study_path.exists()
    assert draft(lab, file, encoding="cp1252") == []
    assert scores(lab) == (2, BRIER)


def test_the_command_ends_with_a_dry_run_and_leaves_only_the_study(lab):
    lab.write("f.csv", SETTLED["cents"])
    done = lab.cli("init", "f.csv", "--json")
    assert "Sample picks" in done.stderr
    assert sorted(row["p"] for row in json.loads(done.stdout)["sample"]) == [0.3, 0.8]
    assert {path.name for path in lab.folder.iterdir()} == {"f.csv", "study.toml"}


def test_the_command_lists_open_choices(lab):
    lab.write("f.csv", ASKED["codes"][0])
    said = lab.cli("init", "f.csv").stdout
    assert 'outcomes = { 2 = "yes", 1 = "no" }' in said and "Sample picks" not in said


def test_with_no_file_the_study_expects_the_roles_own_names(lab):
    assert draft(lab, None) == []
    lab.write("forecasts.csv", "question,time,probability,scheduled,outcome\n" + HISTORY)
    assert scores(lab) == (2, BRIER)
