"""The studies of docs/recipes.md, as printed, on the public files as published.

Expected values are cells of those files, pandas' reading of them, or the figures in their SOURCE.txt.
"""

import re
import tomllib
from functools import cache
from zipfile import ZipFile

import pandas as pd
import polars as pl
import pytest
from pytest import approx
from support import PROJECT, at, by_question, one

import oddsaudit

PAGE = (PROJECT / "docs/recipes.md").read_text()
RECIPES = {tomllib.loads(block)["name"]: block for block in re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)}
NOT_FORECASTS = re.compile(
    r"SOURCE.txt|INTERVALS.txt|LICENSE|fte_election_results/|election_2024/results/|_summary.csv|_check.csv"
)
HORIZONS = ["14d", "7d", "1d"]


def public_files(shared):
    return [path for folder in ("data", "samples") for path in (shared / folder).rglob("*") if path.is_file()]


@pytest.fixture(scope="module")
def files(shared, tmp_path_factory):
    """One folder with every file in it. Of the three midterm sheets it has the final one."""
    folder = tmp_path_factory.mktemp("recipes")
    for path in sorted(public_files(shared), key=lambda path: len(path.parts)):
        if not (folder / path.name).exists():
            (folder / path.name).symlink_to(path)
    return folder


@pytest.fixture(scope="module")
def cook(files):
    @cache
    def run(name):
        (files / f"{name}.toml").write_text(RECIPES[name])
        results = oddsaudit.run(files / f"{name}.toml", workspace=files / "workspace", offline=True)
        assert results.rejects.is_empty()
        assert "conflict" not in results.ledger["status"]
        return results

    return run


def equal(results, **where):
    return results.bias.filter(weighting="equal", **where)


def statuses(ledger):
    return dict(ledger["status"].value_counts().rows())


def brier(rows):
    return ((rows["p"] - rows["payout"]) ** 2).mean()


def test_every_forecast_file_has_a_recipe(shared, files):
    sources = [source for block in RECIPES.values() for source in tomllib.loads(block)["sources"]]
    paths = [table["path"] for source in sources for table in (source, *source.get("questions", []))]
    patterns = [pattern for path in paths for pattern in ([path] if isinstance(path, str) else path)]
    read = {path.name for pattern in patterns for path in files.glob(pattern)}
    assert {path.name for path in public_files(shared) if not NOT_FORECASTS.search(path.as_posix())} == read


def test_every_recipe_is_listed_and_tested():
    for name in RECIPES:
        assert f"[{name}](#{name})" in PAGE
        assert f"\n## {name}\n" in PAGE
        assert f"test_{name.replace('-', '_')}" in globals()


def test_long(cook):
    results = cook("long")
    rows = equal(results, horizon="1d").filter(pl.col("n") > 0).select("forecaster", "n", "brier").rows()
    assert rows == [("market", 111, approx(0.092249, abs=1e-6)), ("model", 111, approx(0.095588, abs=1e-6))]
    assert statuses(results.ledger.filter(forecaster="races", horizon="1d")) == {"no_quote": 358}


def test_people(cook):
    scores = equal(cook("people"))
    assert scores["n"].to_list() == [50] * 44
    assert scores["brier"].sort()[:3].to_list() == approx([0.093404, 0.107404, 0.122951], abs=1e-6)


def test_models(cook):
    scores = dict(equal(cook("models")).select("forecaster", "brier").rows())
    assert scores == approx({"Logistic": 0.205746, "EMOS": 0.232025, "ENS": 0.266168, "EPC": 0.234282}, abs=1e-6)


@pytest.mark.parametrize(
    ("version", "n", "scores", "manifold"),
    [
        (".", 80, [0.096262, 0.102283, 0.096032], 0.082355),
        ("2022-11-20", 78, [0.092310, 0.096412, 0.089401], 0.076989),
        ("2022-11-11", 64, [0.057725, 0.057702, 0.050772], 0.046034),
    ],
)
def test_horizons(lab, shared, version, n, scores, manifold):
    (lab.folder / "midterm_data.csv").symlink_to(shared / "data/midterms_2022" / version / "midterm_data.csv")
    lab.write("study.toml", RECIPES["horizons"])
    results = lab.run()
    rows = equal(results, forecaster="PredictIt")
    assert rows.select("horizon", "n", "pending").rows() == [(horizon, n, 80 - n) for horizon in HORIZONS]
    assert rows["brier"].to_list() == approx(scores, abs=1e-6)
    assert one(equal(results, forecaster="Manifold", horizon="1d"))["brier"] == approx(manifold, abs=1e-6)


def assert_figures_of_2024(shared, cook, pairs, name):
    """The file's line in SOURCE.txt: Brier and bias on all 50 questions, then on Nate Silver's 20."""
    text = (shared / "data/election_2024/SOURCE.txt").read_text()
    figures = re.search(rf"^  {name}\.csv(.*)", text, re.MULTILINE)[1].split()
    silvers = cook("dated-files").pairs.filter(forecaster="nate_silver", horizon="1d")["question"].to_list()
    subset = pairs.filter(pl.col("question").is_in(silvers))
    assert (len(pairs), len(subset)) == (20 if figures[0] == "-" else 50, 20)
    for rows, expected in ((pairs, figures[:2]), (subset, figures[2:])):
        if expected[0] != "-":
            assert [brier(rows), (rows["p"] - rows["y"]).mean()] == approx([*map(float, expected)], abs=1e-6)


@pytest.mark.parametrize(
    ("forecaster", "days"),
    [
        ("manifold", ["10-22", "10-29", "11-04"]),
        ("polymarket", ["10-22", "10-29", "11-04"]),
        ("nate_silver", ["10-21", "10-28", "11-03"]),
    ],
)
def test_dated_files(shared, cook, forecaster, days):
    for horizon, day in zip(HORIZONS, days, strict=True):
        pairs = cook("dated-files").pairs.filter(forecaster=forecaster, horizon=horizon)
        assert_figures_of_2024(shared, cook, pairs, f"{forecaster}_2024-{day}")


@pytest.mark.parametrize("name", ["mike_forecast", "crowdsourced_weighted_average"])
def test_undated_files(shared, cook, name):
    assert_figures_of_2024(shared, cook, cook("undated-files").pairs.filter(forecaster=name), name)


def test_candidates(cook, files):
    table = pd.read_csv(files / "governors_elections.csv.gz")
    eve = table[table.forecast_date.isin(["2018-11-05", "2022-11-07"])]
    errors = ((eve.probwin - eve.probwin_outcome) ** 2).groupby(eve.forecast_type)
    results = cook("candidates")
    rows = equal(results, horizon="1d").filter(pl.col("n") > 0).select("forecaster", "n", "brier").rows()
    assert rows == [(model, len(values), approx(values.mean())) for model, values in errors]
    assert statuses(results.ledger.filter(cycle="2010", horizon="1d")) == {"no_quote": 82}


def test_parties(cook):
    classic = cook("parties").ledger.filter(forecaster="classic")
    assert statuses(classic) == {"scored": 70}
    assert one(classic, question="AZ-S1", horizon="2018-08-01")["p"] == 0.738
    eve = by_question(classic.filter(horizon="1d"), "p", "y")
    # Two Democrats; an independent and a Democrat; a special election with two Democrats.
    assert [eve[race] for race in ("CA-S1", "ME-S1", "MS-S2")] == [(1, 1), (0.9903, 1), (0.2525, 0)]


def test_two_sides(cook):
    rows = by_question(cook("two-sides").ledger, "status", "p", "y")
    assert len(rows) == 2 * 2 * 51
    assert rows["2008 | UT | Democratic"] == ("scored", 0.046, 0)
    assert rows["2012 | FL | Democratic"] == ("scored", 0.338, 1)
    assert rows["2012 | FL | Republican"] == ("scored", 0.714, 0)
    assert rows["2012 | WY | Republican"] == ("stale", 0.85, 1)
    assert rows["2012 | AL | Democratic"] == ("no_quote", None, 0)


def test_final_calls(cook, files):
    called = pd.read_csv(files / "forecast_results_2018.csv").query("version == 'deluxe' and uncalled == 0")
    ledger = cook("final-calls").ledger.filter(forecaster="deluxe")
    assert set(ledger.filter(status="pending")["event"]) == {"CA-21", "NC-9"}
    for side, party in (("Democratic", "Democrat"), ("Republican", "Republican")):
        errors = (called[f"{party}_WinProbability"] - called[f"{party}_Won"]) ** 2
        rows = ledger.filter(status="scored", side=side)
        assert (len(rows), brier(rows)) == (504, approx(errors.mean()))


def test_games(cook):
    ledger = cook("games").ledger
    nfl = ledger.filter(forecaster="NFL", side="team1")
    assert statuses(nfl) == {"scored": 1882, "partial": 7}
    assert [brier(nfl), brier(nfl.filter(status="scored"))] == approx([0.220106, 0.220826], abs=1e-6)
    cup = ledger.filter(forecaster="World Cup", status="scored")
    assert len(cup) == 3 * 176
    scores = [brier(cup.filter(side=side)) for side in ("team1", "tie", "team2")]
    assert scores == approx([0.200976, 0.129503, 0.207053], abs=1e-6)


def summed_brier(pairs):
    """Over an event's answers, and then the mean of the events."""
    return ((pairs["p"] - pairs["y"]) ** 2).sum() / pairs["event"].n_unique()


def test_football(cook):
    pairs = cook("football").pairs
    seasons = {"0203": 0.586271, "0506": 0.555391, "1819": 0.522107, "2223": 0.573499}
    for season, expected in seasons.items():
        rows = pairs.filter(forecaster="Bet365", file=f"epl{season}.csv")
        assert (len(rows), summed_brier(rows)) == (3 * 380, approx(expected, abs=1e-6))
    scores = [summed_brier(pairs.filter(forecaster=f"Pinnacle {when}")) for when in ("opening", "closing")]
    assert scores == approx([0.547897, 0.545974], abs=1e-6)
    assert one(pairs, forecaster="Bet365", question="05/08/2022 | Crystal Palace | A")["p"] == approx(
        0.511675, abs=1e-6
    )


def test_football_as_quoted_has_its_margin(files):
    sides = {side: f"B365{side}" for side in "HDA"}
    results = oddsaudit.score(files / "epl2223.csv", odds="decimal", sides=sides, winner="FTR")
    assert one(equal(results))["bias_pp"] * 3 == approx(5.3707, abs=1e-4)


def test_moneylines(cook, files):
    published = pd.read_csv(files / "calibration_check.csv")
    bins = cook("moneylines").calibration.filter(weighting="equal")
    assert bins["n"].to_list() == published.n.tolist()
    assert bins["mean_p"].to_list() == approx(published.predicted.tolist(), abs=1e-8)
    assert bins["yes_rate"].to_list() == approx(published.actual.tolist(), abs=1e-8)
    assert brier(cook("moneylines").pairs.filter(side="home")) == approx(0.202362, abs=1e-6)


def test_trades(cook, files):
    tape = pd.read_csv(files / "trade_level_data_core_cpi_releases.csv")
    tape = tape.assign(time=pd.to_datetime(tape.created_time, format="ISO8601"), paid=tape.yes_price * tape["count"])
    for horizon, end in (("2024-01-01", "2024-01-02"), ("2025-06-12", "2025-06-13")):
        known = tape[tape.time < end]
        last = known[known.time == known.groupby("ticker").time.transform("max")].groupby("ticker")
        rows = cook("trades").ledger.filter(pl.col("p").is_not_null(), horizon=horizon)
        assert by_question(rows, "p") == approx((last.paid.sum() / last["count"].sum() / 100).to_dict(), abs=1e-8)
        assert by_question(rows, "volume") == known.groupby("ticker")["count"].sum().to_dict()
    assert (len(rows), rows["volume"].sum()) == (161, 719_782)


def test_documents(cook):
    results = cook("documents")
    assert statuses(results.ledger) == {"scored": 57, "pending": 33}
    assert one(equal(results))["brier"] == approx(0.128614, abs=1e-6)


@pytest.mark.parametrize(
    ("span", "n", "expected"), [("30d", 163, 0.132285), ("7d", 161, 0.132102), ("1d", 129, 0.086171)]
)
def test_histories(files, span, n, expected):
    (files / "histories.toml").write_text(RECIPES["histories"].replace("7d", span))
    row = one(equal(oddsaudit.run(files / "histories.toml", workspace=files / "workspace")))
    assert (row["n"], row["brier"]) == (n, approx(expected, abs=1e-6))


def test_metaculus(cook):
    pairs = cook("metaculus").pairs
    figures = {"alder": (0.222143, 0.243026), "birch": (0.129414, 0.347161), "hazel": (0.246281, 0.407388)}
    for name, expected in figures.items():
        own = [pairs.filter(forecaster=f"made_up_{name}", source=source) for source in ("binary", "multiple choice")]
        assert [*map(summed_brier, own)] == approx(expected, abs=1e-6)
    binary = pairs.filter(source="binary")
    assert (len(binary), brier(binary)) == (12, approx(0.209077, abs=1e-6))


@pytest.mark.parametrize(("source", "member"), [("races", "race"), ("margins", "extra")])
def test_candles(cook, files, source, member):
    with ZipFile(files / "bet2020.zip") as archive:
        table = pd.read_csv(archive.open(f"{member}_markets_2020.tsv"), sep="\t", dtype={"cid": str})
    # 27 October ends at 04:00 UTC, and the candle that starts then is too late.
    closes = table.query("volume > 0 and time < '2020-10-28T04'").sort_values("time").groupby("cid").close.last()
    ledger = cook("candles").ledger.filter(source=source)
    assert by_question(ledger, "p") == approx(closes.to_dict())


def test_polymarket(cook, files):
    ledger = cook("polymarket").ledger.filter(horizon="1d")
    assert statuses(ledger) == {"pending": 50 * 3 + 17}
    prices = by_question(ledger, "p")
    for path in files.glob("??_daily.csv"):
        last = pd.read_csv(path).iloc[-1]
        for name in ("Donald Trump", "Kamala Harris", "Other"):
            assert prices[f"{path.name[:2]} | {name}"] == approx(last[name])
    assert prices["US | Kamala Harris"] == 0.4145  # not the row of election night
    hourly = one(cook("polymarket").ledger, horizon="7d", question="PA | Kamala Harris")
    assert (hourly["file"], hourly["quoted_at"].isoformat()[:16]) == ("PA_hourly.csv", "2024-10-30T03:00")


def test_predictit_chart(cook, files):
    ledger = cook("predictit-chart").ledger
    row = one(ledger, horizon="2019-12-22", side="D House, R Senate")
    assert (row["status"], row["p"], row["quoted_at"]) == ("pending", 0.57, at("2019-12-23T04:59:59.999999"))
    day = pd.read_csv(files / "predictIT.csv").query("Date == '8/24/2024 0:00' and ContractName == 'Harris'")
    assert one(ledger, horizon="2024-08-24", side="Harris")["p"] == float(day.CloseSharePrice.item().strip("$ "))


def test_predictit_market(cook):
    assert by_question(cook("predictit-market").ledger, "status", "p") == {
        "12819": ("pending", 0.65),
        "12820": ("pending", 0.35),
    }


def test_stacked(cook):
    assert by_question(cook("stacked").ledger, "status", "p") == {"11900": ("pending", 0.75)}


def test_stacked_tables_without_lines_name_the_key(lab, files):
    (lab.folder / "Contract_NY27.csv").symlink_to(files / "Contract_NY27.csv")
    lab.write("study.toml", re.sub(r"lines = .*", "", RECIPES["stacked"]))
    with pytest.raises(oddsaudit.AuditError, match=r"(?s)Contract_NY27\.csv.*lines"):
        lab.run()
