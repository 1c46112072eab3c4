"""The shipped study us-elections, against a second reading of its files with pandas; and those files' check figures.

The check figures that a recipe reproduces are in test_recipes.py.
"""

import json
import re
from zipfile import ZipFile

import duckdb
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from support import PROJECT, Lab, by_question, one

import oddsaudit

ELECTIONS = {"2008": "11-04", "2012": "11-06", "2018": "11-06", "2020": "11-03", "2022": "11-08", "2024": "11-05"}
DAYS = {"14d": 14, "7d": 7, "1d": 1}
SIDES = {"D": "Democratic", "R": "Republican"}
KEY = ["cycle", "forecaster", "horizon", "event", "side"]
DEMOCRATS = {"side": "Democratic", "horizon": "1d"}


@pytest.fixture(scope="module")
def data(shared):
    return shared / "data"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("us-elections"))


@pytest.fixture(scope="module")
def study(home, data):
    return oddsaudit.backfill("us-elections", cycles=[*ELECTIONS], mirror=data, offline=True, workspace=home.workspace)


def picked(quotes, cycle):
    """The last quote up to each horizon's day, if its `end` is no older than a day or a tenth of the horizon."""
    for horizon, days in DAYS.items():
        midnight = pd.Timestamp(f"{cycle}-{ELECTIONS[cycle]}") - pd.Timedelta(days=days - 1)
        cutoff = midnight.tz_localize("America/New_York")
        last = quotes[quotes.end <= cutoff].sort_values("end").groupby(["forecaster", "event", "side"]).tail(1)
        day_before = (midnight - pd.Timedelta(days=1)).tz_localize("America/New_York")
        fresh = last.end >= min(day_before, cutoff - pd.Timedelta(hours=2.4 * days))
        yield last[fresh].assign(cycle=cycle, horizon=horizon)


def end_of(days):
    return (pd.to_datetime(days) + pd.Timedelta(days=1)).dt.tz_localize("America/New_York")


def intrade(data, cycle, name, rival):
    table = pd.read_csv(data / "intrade_2008_2012" / name)
    votes = pd.read_csv(data / f"intrade_2008_2012/pres{cycle[2:]}.csv", index_col="state")
    obama = table.state.map(votes.Obama > votes[rival])
    table = table.assign(forecaster="Intrade", event=table.state, end=end_of(table.day))
    sides = [
        table.assign(side=side, p=table[f"Price{code}"] / 100, y=obama == (code == "D"))[table[f"Volume{code}"] > 0]
        for code, side in SIDES.items()
    ]
    return picked(pd.concat(sides).query("p > 0"), cycle)


def midterms_2018(data):
    table = pd.read_csv(data / "models_markets_2018/compare.csv")
    winners = pd.read_csv(data / "models_markets_2018/results.csv", index_col="race").winner
    names = table.method.map({"market": "PredictIt", "model": "FiveThirtyEight"})
    table = table.assign(forecaster=names, event=table.race, side="Democratic", p=table.prob)
    return picked(table.assign(end=end_of(table.date), y=table.race.map(winners)), "2018")


def winners(data, office, cycle):
    """The winners by candidate, which for 2020 are other files than the study's."""
    [path] = (data / "fte_election_results").glob(f"election_results_{office}.*")
    rows = pd.read_csv(path).query("cycle == @cycle and winner == True and ballot_party in ['DEM', 'REP']")
    return rows[rows.stage.isin(["general", "jungle primary", "runoff"])].sort_values("stage")


def predictit_2020(data):
    with ZipFile(data / "predictit_hourly_2020/bet2020.zip") as archive:
        table = pd.read_csv(archive.open("race_markets_2020.tsv"), sep="\t").query("volume > 0 and party in @SIDES")
    districts = {"M1": "ME-P1", "M2": "ME-P2", "N1": "NE-P1", "N2": "NE-P2", "N3": "NE-P3"}
    won = {
        districts.get(row.state_abbrev, f"{row.state_abbrev}-P0"): row.ballot_party
        for row in winners(data, "presidential", 2020).itertuples()
    }
    for row in winners(data, "senate", 2020).itertuples():  # a runoff sorts last
        won[f"{row.state_abbrev}-S{row.office_seat_name.count('I')}"] = row.ballot_party
    races = pd.read_csv(data / "fte_election_results/races.csv.gz").query("type == 'HouseRace' and date == '11/3/20'")
    for state, seat, party in races[["state_abbrev", "office_seat_name", "Winning party"]].to_numpy():
        won[f"{state}-{seat.split()[-1]:0>2}"] = party
    table = table.assign(forecaster="PredictIt", event=table.race, side=table.party.map(SIDES), p=table.close)
    table = table.assign(end=pd.to_datetime(table.time) + pd.Timedelta(hours=1))
    two_weeks, one_week, _ = picked(table.assign(y=table.race.map(won).str[0] == table.party), "2020")
    return two_weeks, one_week


def midterms_2022(data):
    table = pd.read_csv(data / "midterms_2022/midterm_data.csv")
    sides = table.answer.replace("Democrat/Independent", "Democratic")
    table = table.assign(cycle="2022", event=table.question.str.lstrip("*"), side=sides, y=table.outcome)
    for stem, name in (("predictit", "PredictIt"), ("538", "FiveThirtyEight"), ("manifold", "Manifold")):
        for horizon, suffix in zip(DAYS, ("2_weeks_out", "1_week_out", "day_before"), strict=True):
            yield table.assign(forecaster=name, horizon=horizon, p=table[f"{stem}_{suffix}"]).dropna(subset="p")


def forecasts_2024(data):
    won = winners(data, "presidential", 2024).set_index("state_abbrev").ballot_party
    states = []
    for path in (data / "polymarket_2024/csv_day").iterdir():
        table, state = pd.read_csv(path), path.name[:2]
        table = table.assign(event=f"PRES_{state}", end=pd.to_datetime(table["Timestamp (UTC)"], unit="s", utc=True))
        for code, name in (("D", "Kamala Harris"), ("R", "Donald Trump")):
            states.append(table.assign(side=SIDES[code], p=table[name], y=won[state][0] == code))
    states = pd.concat(states).assign(forecaster="Polymarket")
    yield from picked(states, "2024")

    folder = data / "election_2024/forecasts"
    outcomes = pd.read_csv(folder / "outcomes.csv", index_col="question").prob
    for name in ("Manifold", "Nate Silver", "Polymarket"):
        for horizon, path in zip(DAYS, sorted(folder.glob(f"{name.lower().replace(' ', '_')}_*")), strict=True):
            table = pd.read_csv(path).query("prob >= 0")
            table = table.assign(event=table.question.str[9:], p=table.prob, y=table.question.map(outcomes))
            table = table[~table.event.isin(states.event)] if name == "Polymarket" else table
            yield table.assign(cycle="2024", forecaster=name, horizon=horizon, side="Democratic")


@pytest.fixture(scope="module")
def expected(data):
    frames = [
        *intrade(data, "2008", "intrade08.csv.gz", "McCain"),
        *intrade(data, "2012", "intrade12.csv", "Romney"),
        *midterms_2018(data),
        *predictit_2020(data),
        *midterms_2022(data),
        *forecasts_2024(data),
    ]
    pairs = pd.concat(frame[[*KEY, "p", "y"]] for frame in frames).astype({"y": int})
    return pairs.assign(gap=100 * (pairs.p - pairs.y)).sort_values(KEY)


def test_every_pair_is_what_pandas_finds(study, expected):
    pairs = study.pairs.sort(KEY)
    assert pairs.select(*KEY, "y").rows() == list(expected[[*KEY, "y"]].itertuples(index=False, name=None))
    assert pairs["p"].to_list() == approx(expected.p.to_list(), abs=1e-9)
    assert study.rejects.is_empty()
    assert set(study.ledger["status"]) == {"scored", "stale", "no_quote", "no_price", "excluded"}


def test_bias_by_side_for_each_cycle(study, expected):
    rows = study.bias_by_segment.filter(pl.col("n") > 0, split="cycle | side", weighting="equal")
    found = {
        row[:3]: row[3:] for row in rows.select("forecaster", "horizon", "segment", "n", "events", "bias_pp").rows()
    }
    groups = expected.groupby(["forecaster", "horizon", expected.cycle + " | " + expected.side]).gap
    assert found == {key: (len(gaps), len(gaps), approx(gaps.mean(), abs=1e-6)) for key, gaps in groups}
    assert {segment[:4] for _, _, segment in found} == set(ELECTIONS)


def test_range_across_cycles(study, expected):
    means = expected.groupby(["forecaster", "horizon", "side", "cycle"]).gap.mean()
    ranges = {
        key: (len(gaps), gaps.idxmin()[-1], approx(gaps.min()), gaps.idxmax()[-1], approx(gaps.max()))
        for key, gaps in means.groupby(level=[0, 1, 2])
        if len(gaps) > 1
    }
    figures = ("cycles", "lowest_cycle", "lowest_bias_pp", "highest_cycle", "highest_bias_pp")
    rows = study.bias_across_cycles.select("forecaster", "horizon", "side", *figures).rows()
    assert {row[:3]: row[3:] for row in rows} == ranges


def test_so_few_cycles_allow_no_pooled_verdict(study):
    pooled = [study.bias, study.bias_by_segment.filter(split="side")]
    assert [set(table["verdict"]) for table in pooled] == [{"too_few_events"}] * 2


def test_the_findings_follow_the_lean_from_cycle_to_cycle(study, expected):
    own = expected.query("forecaster == 'PredictIt' and horizon == '7d' and side == 'Democratic'")
    first, second, third = own.groupby("cycle").gap.mean()
    assert study.findings.filter(kind="cycles", forecaster="PredictIt")["text"].item() == (
        f"The lean of PredictIt changed sides every time: it priced the Democratic side {-first:.1f} points too low in "
        f"2018, then {second:.1f} points too high in 2020, then {-third:.1f} points too low in 2022."
    )
    assert not study.findings["is_claim"].any()


def test_ids_that_recur_stay_apart(study):
    rows = study.ledger.filter(horizon="7d", question="IN | Democratic").select("cycle", "y").sort("cycle").rows()
    assert rows == [("2008", 1), ("2012", 0)]
    rows = study.ledger.filter(horizon="7d", question="CA-21 | Democratic", forecaster="PredictIt")
    assert rows.select("cycle", "y").sort("cycle").rows() == [("2018", 1), ("2020", 0)]


def test_nothing_is_counted_twice_and_every_question_has_a_forecaster(study):
    assert study.ledger.select(KEY).is_unique().all()
    assert set(study.ledger["side"]) == set(SIDES.values())
    assert set(study.ledger["forecaster"]) == {
        "FiveThirtyEight", "Intrade", "Manifold", "Nate Silver", "Polymarket", "PredictIt",
    }  # fmt: skip


def test_forecasters_of_a_cycle_are_compared(study):
    rows = study.comparison.filter(horizon="1d").select("forecaster_a", "forecaster_b", "n").rows()
    assert {("FiveThirtyEight", "PredictIt", 111 + 80), ("Manifold", "Polymarket", 50)} <= set(rows)


def test_runoffs_count(study):
    georgia = study.pairs.filter(pl.col("event").str.starts_with("GA-S"), cycle="2020", horizon="7d")
    assert by_question(georgia, "y") == {
        "GA-S2 | Democratic": 1,
        "GA-S2 | Republican": 0,
        "GA-S3 | Democratic": 1,
        "GA-S3 | Republican": 0,
    }
    assert set(georgia["resolved_at"].dt.convert_time_zone("America/New_York").dt.to_string("%F")) == {"2021-01-05"}


def test_2020_is_stale_at_one_day(study):
    rows = study.ledger.filter(cycle="2020", horizon="1d").group_by("category", "status").len()
    assert set(rows.rows()) == {("President", "stale", 112), ("Senate", "stale", 70), ("House", "excluded", 60)}


def test_the_command_gives_one_report_with_every_cycle(study, home, data):
    answer = home.json("backfill", "us-elections", "--mirror", data, "--offline")
    assert (answer["version"], answer["report"]) == (study.version, str(study.report))
    page = study.report.read_text()
    for words in (*ELECTIONS, "endorsed by the Democrats", "would stand for the whole cycle"):
        assert words in page


def test_one_cycle_alone_has_the_same_pairs(study, home, data):
    alone = oddsaudit.backfill("us-elections", cycles=[2018], mirror=data, offline=True, workspace=home.workspace)
    assert (
        alone.pairs.select(*KEY, "p", "y")
        .sort(KEY)
        .equals(study.pairs.filter(cycle="2018").select(*KEY, "p", "y").sort(KEY))
    )


def test_the_page_shows_the_current_figures(study):
    page = (PROJECT / "docs/us-elections.md").read_text()
    printed = {
        (cycle, name, horizon): cell.strip()
        for cycle, name, cells in re.findall(r"^\| (\d{4}) \| ([\w ]+) \| ([-+].*) \|$", page, re.MULTILINE)
        for horizon, cell in zip(DAYS, cells.split("|"), strict=True)
        if cell.strip() != "none"
    }
    with duckdb.connect(study.database, read_only=True) as database:
        rows = database.sql(re.search(r'us-elections "(.*?)"', page, re.DOTALL)[1]).fetchall()
    assert printed == {(segment[:4], name, horizon): f"{bias:+.1f} ({n})" for segment, name, horizon, n, bias in rows}


def test_polymarket_check_figure(study):
    rows = study.pairs.filter(source="polymarket-2024", **DEMOCRATS)
    gaps = rows["p"] - rows["y"]
    assert (len(rows), rows["y"].sum()) == (50, 19)
    assert [(gaps**2).mean(), gaps.mean()] == approx([0.030475, 0.059150], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "rival", "day", "n", "brier"),
    [("08.csv.gz", "McCain", "2008-11-03", 51, 0.027539), ("12.csv", "Romney", "2012-11-05", 44, 0.030654)],
)
def test_intrade_check_figures(lab, data, name, rival, day, n, brier):
    """Every close of that day, traded or not."""
    results = lab.run(
        top=f'horizons = ["{day}"]\nmax_age = "1h"',
        path=str(data / f"intrade_2008_2012/intrade{name}"),
        source=f"""
        columns = {{ question = "state", time = "day", probability = "PriceD" }}
        scale = 100
        missing = ["NA"]
        [[sources.questions]]
        path = {json.dumps(str(data / f"intrade_2008_2012/pres{name[:2]}.csv"))}
        sql = "SELECT state AS question, Obama > {rival} AS outcome FROM file"
        """,
    )
    row = one(results.bias, weighting="equal")
    assert (row["n"], row["brier"]) == (n, approx(brier, abs=1e-6))


def test_predictit_2020_check_figure(lab, data):
    """The last close of any age, traded or not."""
    results = lab.run(
        top='horizons = ["2020-11-02T23:59:59Z"]\nmax_age = "none"',
        path=str(data / "predictit_hourly_2020/bet2020.zip"),
        source=f"""
        member = "race_markets_2020.tsv"
        sql = "SELECT race[:2] AS question, time, close AS last FROM file WHERE party = 'D' AND race LIKE '%-P0'"
        [[sources.questions]]
        path = {json.dumps(str(data / "fte_election_results/election_results_presidential.csv.gz"))}
        sql = '''SELECT state_abbrev AS question, winner AS outcome FROM file
                 WHERE cycle = 2020 AND stage = 'general' AND ballot_party = 'DEM' AND state_abbrev <> '' '''
        """,
    )
    row = one(results.bias, weighting="equal")
    assert (row["n"], row["brier"]) == (51, approx(0.037504, abs=1e-6))


def test_2018_pooled_check_figures(data):
    results = oddsaudit.score(
        data / "models_markets_2018/compare.csv", "prob", "winner", event="race", forecaster="method"
    )
    pooled, by_race = (results.bias.filter(weighting=name).sort("forecaster") for name in ("equal", "event"))
    assert pooled.select("forecaster", "n", "events").rows() == [("market", 8750, 111), ("model", 8750, 111)]
    assert pooled["brier"].to_list() == approx([0.108363, 0.109105], abs=1e-6)
    assert pooled["bias_pp"].to_list() == approx([-5.9322, -4.6184], abs=1e-4)
    assert by_race["brier"].to_list() == approx([0.117179, 0.121067], abs=1e-6)


def test_governors_check_figures(data):
    results = oddsaudit.score(
        data / "fte_checking_our_work/governors_elections.csv.gz",
        "probwin",
        "probwin_outcome",
        by="model",
        sql="SELECT probwin, probwin_outcome, year || ' ' || forecast_type AS model FROM file",
    )
    overall = one(results.bias, weighting="equal")
    assert (overall["n"], overall["brier"]) == (19831, approx(0.039541, abs=1e-6))
    for model, n, brier in [
        ("2018 classic", 2000, 0.067962),
        ("2022 classic", 4583, 0.025627),
        ("2022 deluxe", 4583, 0.027207),
        ("2022 lite", 4583, 0.028589),
    ]:
        row = one(results.bias_by_segment, weighting="equal", segment=model)
        assert (row["n"], row["brier"]) == (n, approx(brier, abs=1e-6))
