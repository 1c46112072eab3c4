"""The report: its words and charts against published figures and arithmetic, and its page in a real browser."""

import html
import re
import shutil
from datetime import UTC, date, datetime, timedelta
from xml.etree import ElementTree

import polars as pl
import pytest
from scipy.stats import binom
from support import Lab, sheet_study

import oddsaudit
from oddsaudit.flows.studies import study_of
from oddsaudit.report import words
from oddsaudit.report.blocks import Plot, PlotRow
from oddsaudit.report.charts import CHART_NAMES, draw_chart
from oddsaudit.report.drawing import strips
from oddsaudit.report.notebook import summary_html
from oddsaudit.report.page import render_report
from oddsaudit.report.sections.accuracy import explain_gap
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Cause, Changes, Counts, Manifest, SeriesChange
from oddsaudit.warehouse.connections import connect
from oddsaudit.warehouse.database import reading
from oddsaudit.warehouse.statistics.consistency import consistency_bands

MARKUP = "\"'><script>document.title='ran'</script><img src=x></svg>"
QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def words_of(page, section=None):
    page = page if isinstance(page, str) else page.report.read_text(encoding="utf-8")
    part = re.search(rf'<section id="{section}">(.*?)</section>' if section else "<body>(.*)<script>", page, re.S)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", part)).split())


def says_in_order(text, *phrases):
    return re.search(".*".join(map(re.escape, phrases)), text)


def manifest_of(results, **keys):
    return Manifest.model_validate_json(results.report.with_name("manifest.json").read_bytes()).model_copy(update=keys)


def rendered_again(results, folder, sql="SELECT 1", changes=None, **manifest_keys):
    """The report of a copy of the results, changed by some SQL."""
    manifest = manifest_of(results, **manifest_keys)
    with connect(shutil.copyfile(results.database, folder / "copy.duckdb")) as connection:
        connection.execute(sql)
        return render_report(connection, study_of(manifest), manifest, lambda: changes)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return oddsaudit.demo(workspace=tmp_path_factory.mktemp("demo"))


@pytest.fixture(scope="module")
def midterms(tmp_path_factory, shared):
    return oddsaudit.run("midterms-2022", mirror=shared / "data/midterms_2022", workspace=tmp_path_factory.mktemp("m"))


@pytest.fixture(scope="module")
def contest(tmp_path_factory, shared):
    path = shared / "data/election_2024/forecasts/anonymized_contest_entries.csv"
    source = 'wide = ["entrant*"]\ncolumns.question = "event"'
    return Lab(tmp_path_factory.mktemp("contest")).run(top="", source=source, path=str(path))


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Markup in every text, 200 categories, long words, narrow bins and a bad row."""
    rows = [
        {
            "forecaster": forecaster,
            "question": f"q{number}",
            "title": MARKUP if number == 0 else "<&" * 2000,
            "rules": f"rules {MARKUP}" + "<&" * 2000 * (number > 0),
            "note": f"note {MARKUP}",
            "category": MARKUP if number % 200 == 0 else f"category {number % 200}",
            "scheduled": date(2020, 1, 1) + timedelta(2 * number),
            "probability": "0" if number == 0 else "0.7",
            "outcome": int(number % 3 == 0),
        }
        for forecaster in (MARKUP, "y" * 200)
        for number in range(700)
    ]
    rows.append(rows[1] | {"question": "bad", "probability": MARKUP})
    top = f'title = """{MARKUP}"""\nevent_noun = "<img>"\nbins = 40\nsplits = ["category", "month"]'
    tail = f'[[exclusions]]\nwhere.question = "q7"\nreason = """because {MARKUP}"""'
    lab = Lab(tmp_path_factory.mktemp("awkward"))
    return lab.run(pl.DataFrame(rows).write_csv(), top=top, source=f'credit = """by {MARKUP}"""', tail=tail)


def test_2022_opens_with_what_was_studied_a_ranking_and_each_doubt(midterms):
    # The figures are those of INTERVALS.txt.
    assert says_in_order(
        words_of(midterms),
        "240 forecasts by FiveThirtyEight, Manifold and PredictIt, on questions due on 8 November 2022",
        "FiveThirtyEight had the least error The same 80 questions in 40 races FiveThirtyEight 0.0680 Manifold 0.0824",
        "PredictIt 0.0960 gap to the leader: could be one shared swing incumbent (baseline) 0.1500",
        "no-skill (always 50%) 0.2500",
        "All 80 forecasts by Election Betting Odds: Election Betting Odds is mostly derived from PredictIt",
        "In 2022, FiveThirtyEight was more accurate than PredictIt, with 29% less error on 80 shared questions",
        "all three forecasters priced the Democratic side too low on average: PredictIt by 14.7 points",
        "one shared swing could explain that",
    )
    findings = words_of(midterms, "findings")
    assert all(text in findings for text in midterms.findings["text"][1:])
    assert "0.1237" not in findings  # PredictIt's score on another set of questions


def test_2022_gives_every_reason_and_no_empty_section_or_setting(midterms):
    page = words_of(midterms)
    for rule in (*midterms.study.overrides, *midterms.study.exclusions):
        assert rule.reason in page
    assert midterms.study.sources[0].credit in page and "the outcome has no time" in page
    assert says_in_order(words_of(midterms, "left-out"), "not a separate forecast. (Election Betting Odds) 80 25.0%")
    assert not re.search("corrected\\?|Running check|How fresh|price =|Since the last|up to date", page)


def test_a_line_joins_horizons_only_on_the_same_questions(midterms):
    section = re.search('<section id="time">(.*?)</section>', midterms.report.read_text(), re.S)[1]
    fixed, changing = section.split("On all questions")
    assert "the same 62 questions in 31 races" in fixed
    assert ["L" in path for path in re.findall('d="(M[^"]*)" class="line"', fixed)].count(True) == 4
    assert 'class="line"' not in changing


def test_on_11_november_nothing_is_claimed_that_pending_races_could_undo(lab, shared):
    lab.write("study.toml", sheet_study(shared / "data/midterms_2022/2022-11-11/midterm_data.csv"))
    findings = words_of(lab.run(), "findings")
    # The races called first were the safe ones.
    assert all("pending could undo" in sentence for sentence in re.findall(r"(?:was|were) too timid.*?\. ", findings))
    bounds = re.search(
        r"PredictIt priced the Democratic .*? 8 pending .*? from (\S+) points too low to (\S+)", findings
    )
    assert float(bounds[1]) >= 14.725 >= float(bounds[2])
    assert "the result is not known yet" in findings


@pytest.mark.parametrize(
    ("better", "worse", "expected"),
    [
        ((0.01, 0.20), (0.02, 0.17), "what would not: that is 75% of the gap"),
        ((0.01, 0.20), (0.05, 0.19), "meant what they said: that is 80% of the gap"),
        ((0.03, 0.20), (0.01, 0.10), "which outweighed its worse calibration"),
        ((0.01, 0.10), (0.09, 0.12), "which outweighed its worse discrimination"),
        ((0.01, 0.10), (0.09, 0.10), "In discrimination the two were level"),
    ],
)
def test_a_gap_is_explained_by_whichever_part_makes_it(better, worse, expected):
    rows = [{"forecaster": "A", "miscalibration": one, "discrimination": two} for one, two in (better, worse)]
    assert expected in explain_gap(*rows)


def test_the_demo_names_what_was_planted_and_accuses_nobody_else(demo):
    findings = words_of(demo, "findings")
    claims = demo.findings.filter("is_claim", pl.col("kind") != "comparison").select("forecaster", "kind", "verdict")
    assert {("yes-biased", "bias", "too_high"), ("overconfident", "overconfidence", "too_extreme")} <= {*claims.rows()}
    assert "fair" not in claims["forecaster"]
    assert "“yes-biased” prices YES 8.0 points too high" in findings
    assert "The prices of “overconfident” can be improved" in findings
    assert "swing" not in findings
    assert "These are the 300 most telling of 3,000" in words_of(demo, "questions")


def test_the_scoreboard_is_on_the_questions_that_all_share(demo):
    pairs = demo.pairs.filter(horizon="1d", price_rule="last").filter(pl.len().over("question") == 4)
    scores = pairs.group_by("forecaster").agg(((pl.col("p") - pl.col("y")) ** 2).mean()).sort("p")
    board = words_of(demo, "findings")
    assert says_in_order(board, f"The same {len(pairs) // 4:,} questions", *(f"{score:.4f}" for score in scores["p"]))


def test_returns_slopes_and_event_scores_are_shown_where_they_apply(demo, midterms):
    longshots = demo.pairs.filter(pl.col("p") < 0.1, forecaster="overconfident", horizon="1d", price_rule="last")
    gain = 100 * (longshots["y"] / longshots["p"] - 1).mean()
    assert f'data-tip="0–10%: {gain:+.1f}%' in demo.report.read_text(encoding="utf-8")
    assert says_in_order(words_of(demo, "segments"), "Head to head by category", "The calibration slope by category")
    # With two answers, a race's score is twice that of its questions.
    assert says_in_order(words_of(midterms, "accuracy"), "each race as a whole", "PredictIt 40 0.192")
    assert "averaged over time" not in words_of(midterms)


def test_prices_that_were_results_are_not_ranked(lab):
    for name, prices in (("honest", ("0.4", "0.6")), ("rival", ("0.3", "0.7")), ("settled", ("0", "1"))):
        rows = "".join(f"q{number},{prices[number % 2]},{number % 2}\n" for number in range(20))
        lab.write(f"{name}.csv", "question,probability,outcome\n" + rows)
    tail = "".join(
        f'[[sources]]\nname = "{name}"\nnamespace = "m"\npath = "{name}.csv"\n' for name in ("rival", "settled")
    )
    results = lab.run(top="", path="honest.csv", tail=tail)
    board = words_of(results, "findings").partition("What we found")[0]
    assert "“rival” had the least error" in board and "settled" not in board
    assert "Some prices are not forecasts." in words_of(results)


def test_a_contest_is_summed_up_and_infinite_log_loss_has_its_cause(contest):
    assert re.search("entrant23.{1,60}0.0934", words_of(contest, "findings"))  # SOURCE.txt
    assert not contest.findings["is_claim"].any()
    assert re.search(r"infinite \(\d+ certain misses\)", words_of(contest, "accuracy"))


def test_several_cycles_are_scored_and_told_one_by_one(lab):
    rows = "".join(
        f"{who},{cycle}-{race}-{side},{cycle}-{race},{side},{cycle},{cycle}-11-05,{p},{int(won)}\n"
        for cycle, wins, rival, lean in ((2018, 10, "B", 0.5), (2020, 4, "C", 0.2))
        for who, chance in (("A", 0.4), (rival, lean))
        for race in range(20)
        for side, p, won in (("D", chance, race < wins), ("R", 1 - chance, race >= wins))
    )
    top = 'cluster = "cycle"\nevent_noun = "match"\nsplits = ["side", "cycle", ["cycle", "side"]]'
    results = lab.run("forecaster,question,event,side,cycle,scheduled,probability,outcome\n" + rows, top=top)
    assert says_in_order(
        words_of(results, "findings"),
        "2020: the same 40 questions in 20 matches C 0.1600 A 0.2000",
        "2018: the same 40 questions in 20 matches B 0.2500",
        "changed sides: it priced the D side 10.0 points too low in 2018, then 20.0 points too high in 2020",
        "too few to show a lasting lean",
    )
    assert says_in_order(words_of(results, "accuracy"), "2020 C over A 0.0400", "too few cycles to tell")


def test_too_few_events_give_no_verdict_and_no_dot(lab):
    results = lab.run("forecaster,question,probability,outcome\na,q,0.99,0\nb,q,0.01,0\n", top="")
    assert "“a” by 99.0 points and “b” by 1.0, but there are too few" in words_of(results, "findings")
    assert set(results.findings["verdict"].drop_nulls()) == {"too_few_events"}
    assert "too little data for an interval" in words_of(results, "lean")
    assert "<circle" not in results.report.read_text()


def test_a_study_with_no_pair_yet_says_what_it_waits_for(lab):
    results = lab.run("question,scheduled,horizon,probability,outcome\na,2020-01-01,1d,0.5,\nb,2199-01-01,1d,0.5,\n")
    page = words_of(results)
    assert "No question has been scored yet." in page
    assert "1 of 2 forecasts: the result is not known yet." in page and "the question is not due yet." in page


def path_of(page):
    """The heights of a price path's points: 116 is 0%, and 16 is 100%."""
    path = re.search(r'class="line c0" d="M([^h]*)h0', page)[1]
    return [int(y) for y in re.findall(r"\d+", path)[1::2]]


def test_a_path_has_the_lakes_quotes_but_none_after_as_of(lab, tmp_path):
    prices = {"01": 0.1, "05": 0.2, "12": 0.3, "19": 0.4, "20": 0.9}
    quotes = "".join(f"q,2024-03-{day}T12:00Z,2024-03-20,{p},yes\n" for day, p in prices.items())
    lab.write("quotes.csv", "question,time,scheduled,probability,outcome\n" + quotes)
    top = 'horizons = ["14d", "1d"]\nmax_age = "30d"'
    whole, early = (lab.run(top=top, options=options) for options in ({}, {"as_of": "2024-03-13"}))
    assert path_of(whole.report.read_text()) == [116 - round(100 * p) for p in prices.values()]
    assert path_of(early.report.read_text()) == [106, 96, 86]

    def never(questions):
        raise AssertionError("a large lake was read")

    with reading(whole.database) as connection:
        page = render_report(
            connection, whole.study, manifest_of(whole, counts={"m": Counts(stored=10**8)}), None, never
        )
        assert path_of(page) == path_of(render_report(connection, whole.study, None, None)) == [96, 76]
    assert "too many quotes to draw" in page


def test_any_study_fits_in_two_megabytes(awkward, lab, tmp_path):
    assert "Showing 48 of 400" in words_of(awkward, "segments")
    assert "most telling of 700" in words_of(awkward, "questions")
    assert awkward.report.stat().st_size < 2_000_000
    quotes = "".join(f"q{n},2024-01-01,2024-06-{n + 1:02},0.{n + 10},{n % 2},c\n" for n in range(12))
    top = 'horizons = ["90d..1d"]\nmax_age = "200d"'
    small = lab.run("question,time,scheduled,probability,outcome,category\n" + quotes, top=top)
    copies = {"status_counts": 5000, "bias": 60, "calibration": 60, "decomposition": 60, "calibration_slope": 60}
    name = "REPLACE (i || repeat('<&', 99) AS forecaster)"
    sql = "".join(
        f"CREATE OR REPLACE TABLE {table} AS SELECT t.* {name} FROM {table} t, range({count}) r(i) ORDER BY i, t.rowid;"
        for table, count in copies.items()
    )
    sql += """
        CREATE TABLE copied AS SELECT t.* REPLACE (50 * state + i AS state) FROM stored.quoted t, range(50) r(i);
        CREATE OR REPLACE VIEW stored.quoted AS FROM copied;
        CREATE OR REPLACE TABLE stored.states AS
        SELECT t.* REPLACE (50 * state + i AS state, series + 90 * i AS series, i || repeat('<&', 99) AS forecaster)
        FROM stored.states t, range(50) r(i);
        CREATE OR REPLACE TABLE stored.series AS
        SELECT t.* REPLACE (series + 90 * i AS series, i || repeat('<&', 99) AS forecaster)
        FROM stored.series t, range(50) r(i);
        CREATE OR REPLACE TABLE bias_by_segment AS
        SELECT t.* REPLACE (0 || repeat('<&', 99) AS forecaster, i % 8 || 's' AS split, i || repeat('<', 99) AS segment)
        FROM bias_by_segment t, range(10000) r(i) WHERE horizon IN ('1d', '90d') AND weighting = 'equal';
        INSERT INTO notes SELECT 'venue', i || repeat('<', 5000) FROM range(500) r(i)
    """
    page = rendered_again(small, tmp_path, sql)
    assert len(page.encode()) < 2_000_000
    assert "Error averaged over time" in words_of(small, "time")
    assert "of 90 horizons can be chosen here" in page and "of 5,000" in page and 'id="list"' in page


def test_stale_data_as_of_and_heavy_losses_head_the_page(demo, tmp_path):
    sql = "INSERT INTO notes VALUES ('out_of_date', 'Kalshi did not answer.'), ('brand_new', 'Something else.');"
    sql += "INSERT INTO sources VALUES ('Kalshi', 'kalshi', NULL, -3, 8, 0.75, 'It did not answer.')"
    keys = {"as_of_given": True, "as_of": datetime(2024, 3, 1, 12, tzinfo=UTC)}
    page = rendered_again(demo, tmp_path, sql, counts={"Sheet": Counts(stored=60, rejected=40)}, **keys)
    header = page[page.index("<header>") : page.index("</header>")]
    assert "Kalshi did not answer." in header and "As of 1 March 2024, 12:00 UTC" in header
    assert "40 of 100 rows of the source Sheet could not be read." in words_of(page, "findings")
    assert says_in_order(words_of(page, "sources"), "Kalshi Out of date: It did not answer.", "−3 8 75%")
    assert says_in_order(words_of(page, "monitor"), "yes-biased Alarm: priced too high", "fair No alarm")
    assert "Brand new Something else." in words_of(page, "method")


def test_changes_are_told_with_their_causes(midterms, tmp_path):
    cause = Cause(cause="newly resolved", questions=2, bias_pp=-0.5, brier=0.01, examples=["Will it rain?"])
    moved = {"forecaster": "PredictIt", "horizon": "1d", "price_rule": "last", "n": (8, 10), "causes": [cause]}
    series = SeriesChange(**moved, bias_pp=(2, 1.5), brier=(None, 0.2))
    changes = Changes(before="abc", after="def", series=[series], other=["A category changed."])
    told = words_of(rendered_again(midterms, tmp_path, changes=changes), "changes")
    assert "Forecasts 8 → 10; lean +2.0 → +1.5 points" in told
    assert "Newly resolved: 2 questions, moving the lean by −0.50 and the error by +0.0100 (Will it rain?)." in told
    assert "A category changed." in told


def test_the_page_does_not_depend_on_the_order_of_the_ledger(midterms, tmp_path):
    shuffle = "CREATE TABLE t AS FROM stored.quoted ORDER BY hash(question_id, p);"
    shuffle += "CREATE OR REPLACE VIEW stored.quoted AS FROM t"
    assert rendered_again(midterms, tmp_path, shuffle) == midterms.report.read_text(encoding="utf-8")


def test_right_prices_land_between_binomial_quantiles():
    cases = [(p, n) for p in (0.001, 0.04, 0.31, 0.52, 0.9, 0.999) for n in (1, 2, 7, 40, 5000)]
    expected = [tuple(binom.ppf([0.025, 0.975], n, p) / n) for p, n in cases]
    assert consistency_bands(*zip(*cases, strict=True)) == expected
    assert consistency_bands([0, 1], [9, 9]) == [(0, 0), (1, 1)]


def test_an_interval_that_holds_zero_is_seen_to():
    rows = [PlotRow("firm", 8, 6, 10, "firm"), PlotRow("vast", 9, -90, 95, "open", sets_scale=False)]
    scale, _, (_, vast) = strips(Plot("", "", rows, ("", "", "")))
    assert scale.ticks[0] < 0 < scale.ticks[-1] < 95
    assert vast.count('class="firm"') == 2  # an arrow at each end


@pytest.mark.parametrize(
    ("counts", "noun", "expected"),
    [((9, 9), "event", "9 questions"), ((9, 9), "lottery", "9 lotteries"), ((3, 1), "match", "3 questions in 1 match")],
)
def test_a_sample_is_told_in_the_studys_noun(counts, noun, expected):
    assert words.sample(*counts, noun) == expected


def test_a_chart_is_drawn_for_any_forecaster_and_horizon(demo, tmp_path):
    bias = demo.bias.filter(forecaster="yes-biased", horizon="14d", price_rule="mid", weighting="equal")[
        "bias_pp"
    ].item()
    with reading(demo.database) as connection:
        chart = draw_chart(connection, demo.study, "bias", "yes-biased", "14d", "mid")
        said = " ".join(ElementTree.parse(chart.save(tmp_path / "bias.svg")).getroot().itertext())
        assert f"yes-biased {bias:+.1f}" in said and "Midpoint prices 14 days ahead" in said and "fair" not in said
        for name in set(CHART_NAMES) - {"sides", "cycles", "average_brier"}:
            assert ElementTree.fromstring(draw_chart(connection, demo.study, name)._repr_svg_()).tag.endswith("svg")
        for asked, message in [
            (("sides",), "nothing to draw.*scoreboard"),
            (("bias", "fiar"), "no forecaster 'fiar'.*fair"),
            (("bias", None, "3d"), "no horizon '3d'"),
        ]:
            with pytest.raises(AuditError, match=message):
                draw_chart(connection, demo.study, *asked)
    with pytest.raises(AuditError, match="saved as"):
        chart.save(tmp_path / "bias.pdf")


def test_a_notebook_gets_the_findings_and_charts_with_markup_as_text(awkward):
    with reading(awkward.database) as connection:
        fragment = summary_html(connection, awkward.study)
    assert all(text in html.unescape(fragment) for text in awkward.findings["text"])
    assert fragment.count("<svg xmlns") == 3 and "<script" not in fragment and "<img" not in fragment


@pytest.fixture(scope="module")
def browser():
    if not (chromium := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)


@pytest.fixture
def page(browser):
    """A desktop's screen. The test fails if the page logs anything, or asks for any other file."""
    problems = []
    with browser.new_page(viewport={"width": 1280, "height": 800}) as page:
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda sent: sent.url.endswith("/report.html") or problems.append(sent.url))
        yield page
    assert not problems


def test_in_a_browser_the_controls_drive_the_page_and_a_link_keeps_them(page, midterms):
    page.goto(midterms.report.as_uri())
    assert page.evaluate("document.documentElement.scrollHeight") <= 6 * 800
    page.select_option("#horizon", "14d")
    page.get_by_label("Manifold", exact=True).press("Space")
    page.click("nav >> text=Lean")
    link = page.url
    assert link.endswith("#lean&horizon=14d&hide=Manifold")
    page.goto("about:blank")
    page.goto(link)
    lean = midterms.bias_by_segment.filter(
        forecaster="PredictIt", horizon="14d", segment="Democratic", weighting="equal"
    )
    figure = words.points(lean["bias_pp"].item())
    assert figure in page.inner_text("#lean") and "Manifold" not in page.inner_text("#lean")
    assert page.locator("#lean").bounding_box()["y"] < 50 > page.locator("nav").bounding_box()["y"] >= 0
    assert page.is_visible("#elsewhere")

    page.locator("#lean .row:visible", has_text="PredictIt").hover()
    assert page.inner_text("#tip").startswith(f"{figure}, 95% interval")
    page.locator("#calibration svg[role]:visible").first.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    assert "Right prices would give" in page.inner_text("#tip")


def test_in_a_browser_the_price_rule_switches_every_section(page, demo):
    page.goto(f"{demo.report.as_uri()}#price=mid&horizon=nonsense")
    assert (page.input_value("#price"), page.input_value("#horizon")) == ("mid", "1d")
    assert "Midpoint prices 1 day ahead" in page.inner_text("#lean") and page.is_visible("[data-rule=mid]")
    page.select_option("#price", "last")
    assert "Midpoint" not in page.inner_text("main") and not page.is_visible("[data-rule=mid]")


def test_in_print_no_finding_stays_folded(page, demo):
    page.goto(demo.report.as_uri())
    assert not all(text in page.inner_text("body") for text in demo.findings["text"])
    page.emulate_media(media="print")
    printed = page.inner_text("body")
    assert all(text in printed for text in demo.findings["text"])


def test_in_a_browser_a_race_is_found_with_every_price(page, midterms):
    page.goto(midterms.report.as_uri())
    page.fill("#search", "georgia SENATE democratic")
    [race] = page.locator("#list > details:visible").all()
    race.locator("summary").click()
    own = midterms.pairs.filter(pl.col("question").str.contains("Senate.*Georgia.*Democratic"), forecaster="PredictIt")
    prices = [f"{round(100 * own.filter(horizon=horizon)['p'].item(), 1):g}%" for horizon in ("14d", "7d", "1d")]
    told = " ".join(race.inner_text().split())
    assert says_in_order(told, f"PredictIt {prices[-1]} Yes", f"PredictIt {' '.join(prices)}", "excluded", "14d")
    page.fill("#search", "")
    page.select_option("#sort", "name")
    page.click("#more")
    names = page.locator("#list > details:visible > summary > span").all_inner_texts()
    assert len(names) == 48 and names[0] < names[-1] and "Arizona" in "".join(names[:12])
    page.fill("#search", "no such race")
    assert page.inner_text("#found") == "No question on this page matches"


@pytest.mark.parametrize("study", ["demo", "contest", "awkward"])
def test_in_a_browser_the_page_fits_a_phone_and_follows_dark_mode_and_print(page, request, study):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(request.getfixturevalue(study).report.as_uri())
    page.evaluate("document.querySelectorAll('main details:not([hidden])').forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    paper = "getComputedStyle(document.body).backgroundColor"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(paper) == "rgb(20, 24, 29)"
    page.emulate_media(media="print")
    assert page.evaluate(paper) == "rgb(255, 255, 255)"
    if study == "awkward":
        assert page.title() == page.inner_text("h1") == MARKUP
        assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
        text = page.inner_text("body")
        assert all(f"{start} {MARKUP}" in text for start in ("Rules: rules", "Note: note", "because", "by"))
        assert f"{MARKUP} 0%" in page.locator("#list output").first.inner_text()


def test_without_scripts_the_page_has_the_findings_and_the_leads_charts(browser, midterms):
    with browser.new_page(java_script_enabled=False) as page:
        page.goto(midterms.report.as_uri())
        text = page.inner_text("body")
        assert page.locator("#calibration .panel:visible").count() == 3 and not page.is_visible("#horizon")
    assert all(finding in text for finding in midterms.findings["text"])
    assert "Prices 1 day ahead" in text and "14 days ahead" not in text
