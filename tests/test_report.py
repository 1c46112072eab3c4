"""The report, read as a reader would: its words against published figures, and its page in a real browser."""

import html
import re
import shutil
import tarfile
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from support import PROJECT, Lab

import oddsaudit
from oddsaudit.flows.studies import study_of
from oddsaudit.report.comparing import explain_gap
from oddsaudit.report.page import render_report
from oddsaudit.schemas.records import Cause, Changes, Manifest, SeriesChange
from oddsaudit.warehouse.connections import connect

MARKUP = "<script>document.title='ran'</script><img src=x onerror=alert(1)></style></svg>{{ 7*7 }}"
QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def words_of(page, section=None):
    page = page if isinstance(page, str) else page.report.read_text(encoding="utf-8")
    part = re.search(rf'<section id="{section}">(.*?)</section>' if section else "<body>(.*)", page, re.S)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", part)).split())


def rendered_again(results, folder, sql="SELECT 1", changes=None, **manifest_keys):
    """The report of a copy of the results, changed by some SQL."""
    manifest = Manifest.model_validate_json(results.report.with_name("manifest.json").read_bytes())
    with connect(shutil.copyfile(results.database, folder / "copy.duckdb")) as connection:
        connection.execute(sql)
        return render_report(connection, study_of(manifest), manifest.model_copy(update=manifest_keys), changes)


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
            "title": MARKUP if number == 0 else "x" * 400,
            "rules": f"rules {MARKUP}",
            "note": f"note {MARKUP}",
            "category": MARKUP if number % 200 == 0 else f"category {number % 200}",
            "scheduled": date(2020, 1, 1) + timedelta(5 * number),
            "probability": "0" if number == 0 else "0.7",
            "outcome": int(number % 3 == 0),
        }
        for forecaster in (MARKUP, "y" * 200)
        for number in range(400)
    ]
    rows.append(rows[1] | {"question": "bad", "probability": MARKUP})
    top = f'title = """{MARKUP}"""\nbins = 40\nsplits = ["category", "month"]'
    tail = f'[[exclusions]]\nwhere.question = "q7"\nreason = """because {MARKUP}"""'
    lab = Lab(tmp_path_factory.mktemp("awkward"))
    return lab.run(pl.DataFrame(rows).write_csv(), top=top, source=f'credit = """by {MARKUP}"""', tail=tail)


def test_2022_leads_with_bias_by_side_and_warns_of_one_swing(midterms):
    findings = words_of(midterms, "findings")
    # The figures are those of INTERVALS.txt.
    in_order = [
        "8 November 2022",
        "In 2022, FiveThirtyEight was more accurate than PredictIt",
        "because FiveThirtyEight told YES from NO better",
        "PredictIt priced the Democratic side 14.7 points too low on average (95% interval 5.5 to 23.9)",
        "one swing",
        "the questions cover every answer",
        "not a profitable trade",
        "positive means that YES was priced too high",
    ]
    assert re.search(".*".join(map(re.escape, in_order)), findings), findings
    assert all(text in findings for text in midterms.findings["text"])
    assert "in doubt: one swing" in words_of(midterms, "bias")


def test_2022_gives_every_reason_and_what_it_cannot_do(midterms):
    page = words_of(midterms)
    for rule in (*midterms.study.overrides, *midterms.study.exclusions):
        assert rule.reason in page
    assert midterms.study.sources[0].credit in page
    assert "no later data to test a correction on: the questions were all due on one day" in page
    assert 'price = ["last", "mid", "bid", "ask"]' in page
    assert "the outcome has no time" in page


def test_on_11_november_nothing_is_claimed_that_pending_races_could_undo(lab, shared):
    lines = (oddsaudit.api.CONFIGS / "studies/midterms-2022.toml").read_text().splitlines()
    path = f'path = "{shared}/data/midterms_2022/2022-11-11/midterm_data.csv"'
    lab.write("study.toml", "\n".join(path if x.startswith("url") else x for x in lines if not x.startswith("sha256")))
    findings = words_of(lab.run(), "findings")
    # The races called first were the safe ones.
    assert all("pending could undo" in sentence for sentence in re.findall(r"too timid.*?\. ", findings))
    bounds = re.search(
        r"PredictIt priced the Democratic .*? 8 pending .*? from (\S+) points too low to (\S+)", findings
    )
    assert float(bounds[1]) >= 14.725 >= float(bounds[2])


@pytest.mark.parametrize(
    ("better", "worse", "expected"),
    [
        ((0.01, 0.20), (0.02, 0.17), "75% of the gap arises because A told YES from NO better"),
        ((0.01, 0.20), (0.05, 0.19), "80% of the gap arises because A was better calibrated"),
        ((0.03, 0.20), (0.01, 0.10), "which outweighs its worse calibration (miscalibration 0.0300 against 0.0100)"),
        ((0.01, 0.10), (0.09, 0.12), "which outweighs its worse discrimination"),
        ((0.01, 0.10), (0.09, 0.10), "the whole gap arises because A was better calibrated"),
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
    assert "Outcomes are pending" in findings
    assert "swing" not in findings
    assert "Drift: bias by year" in words_of(demo, "segments")
    assert "survives every price rule" in words_of(demo, "sensitivity")


def test_a_contest_is_summed_up_and_infinite_log_loss_has_its_cause(contest):
    findings = words_of(contest, "findings")
    assert "Of 44 forecasters, the best Brier score (lower is better) was 0.0934" in findings  # SOURCE.txt
    assert not contest.findings["is_claim"].any()
    assert len(findings.split()) < 600
    assert re.search(r"infinite \(\d+ certain misses\)", words_of(contest, "calibration"))


def test_several_cycles_give_each_cycle_and_no_pooled_verdict(lab):
    rows = "".join(
        f"{cycle}-{race}-{side},{cycle}-{race},{side},{cycle},{cycle}-11-05,{p},{int(won)}\n"
        for cycle, wins in ((2018, 10), (2020, 4))
        for race in range(20)
        for side, p, won in (("D", 0.4, race < wins), ("R", 0.6, race >= wins))
    )
    top = 'cluster = "cycle"\nsplits = ["side", ["cycle", "side"]]'
    results = lab.run("question,event,side,cycle,scheduled,probability,outcome\n" + rows, top=top)
    findings = words_of(results, "findings")
    assert "too few to show a lasting lean" in findings
    assert (
        "changed sides: it priced the D side 10.0 points too low in 2018, then 20.0 points too high in 2020" in findings
    )
    assert "2020 | D +20.0 (" in words_of(results, "bias")
    assert "80 pairs in 2 cycles" in words_of(results, "calibration")
    assert "20 pairs in 20 events" in words_of(results, "bias")


def test_too_few_events_give_no_verdict(lab):
    results = lab.run("forecaster,question,probability,outcome\na,q,0.99,0\nb,q,0.01,0\n", top="")
    findings = words_of(results, "findings")
    assert "“a” priced YES 99.0 points too high on average, but there are too few independent results" in findings
    assert set(results.findings["verdict"].drop_nulls()) == {"too_few_events"}


def test_a_study_with_no_pair_yet_says_what_it_waits_for(lab):
    quotes = "question,scheduled,horizon,probability,outcome\na,2020-01-01,1d,0.5,\nb,2199-01-01,1d,0.5,\n"
    results = lab.run(quotes)
    assert "No question has been scored yet. For 1 forecast, it is priced, but not yet" in words_of(results, "findings")
    assert re.search("listed .* 2 100.0% not due .* −1 50.0% pending .* −1 50.0%", words_of(results, "coverage"))


def test_many_categories_are_bounded_and_the_rest_is_pointed_to(awkward):
    assert "Showing 30 of 400" in words_of(awkward, "segments")
    assert "Showing 300 of 400. The table bias_by_segment has them all." in words_of(awkward, "segments")
    assert "Pairs by bin: 1 · 0 · 0" in words_of(awkward, "calibration")
    assert "1 input row that could not be read" in words_of(awkward, "sources")
    assert awkward.report.stat().st_size < 600_000


def test_stale_data_and_as_of_head_the_page_and_unknown_topics_show(demo, tmp_path):
    sql = "INSERT INTO notes VALUES ('out_of_date', 'Kalshi did not answer.'), ('brand_new', 'Something else.')"
    page = rendered_again(demo, tmp_path, sql, as_of_given=True, as_of=datetime(2024, 3, 1, 12, tzinfo=UTC))
    header = page[page.index("<header>") : page.index("</header>")]
    assert "Kalshi did not answer." in header
    assert "As of 1 March 2024, 12:00 UTC" in header
    assert "Brand new Something else." in words_of(page, "method")


def test_changes_are_told_with_their_causes(demo, tmp_path):
    cause = Cause(cause="newly resolved", questions=2, bias_pp=-0.5, brier=0.01, examples=["Will it rain?"])
    moved = {"forecaster": "fair", "horizon": "1d", "price_rule": "last", "n": (8, 10), "causes": [cause]}
    series = SeriesChange(**moved, bias_pp=(2, 1.5), brier=(None, 0.2))
    changes = Changes(before="abc", after="def", series=[series], other=["A category changed."])
    told = words_of(rendered_again(demo, tmp_path, changes=changes), "changes")
    assert "Pairs 8 → 10; bias +2.0 → +1.5 points" in told
    assert "Newly resolved: 2 questions, moving bias by −0.50 and Brier by +0.0100 (Will it rain?)." in told
    assert "A category changed." in told
    assert "Since the last version" not in words_of(demo)


def test_tied_misses_do_not_depend_on_the_order_of_the_ledger(contest, tmp_path):
    reverse = "CREATE OR REPLACE TABLE ledger AS FROM ledger ORDER BY rowid DESC"
    assert words_of(rendered_again(contest, tmp_path, reverse), "misses") == words_of(contest, "misses")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)


@pytest.mark.parametrize("study", ["demo", "midterms", "contest", "awkward"])
def test_in_a_browser_the_page_is_quiet_and_fits(browser, request, study):
    url, problems, requests = request.getfixturevalue(study).report.as_uri(), [], []
    with browser.new_page() as page:
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda sent: requests.append(sent.url))
        page.goto(url)
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        for width in (360, 1200):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        paper = "getComputedStyle(document.body).backgroundColor"
        page.emulate_media(color_scheme="dark")
        assert page.evaluate(paper) == "rgb(20, 24, 29)"  # so the policy lets the style sheet in
        page.emulate_media(media="print")
        assert page.evaluate(paper) == "rgb(255, 255, 255)"
    assert (problems, requests) == ([], [url])


def test_in_a_browser_markup_stays_text(browser, awkward):
    with browser.new_page() as page:
        page.goto(awkward.report.as_uri())
        assert page.title() == page.inner_text("h1") == page.inner_text("#misses .lead") == MARKUP
        assert page.locator("script, img").count() == 0
        text = page.inner_text("body")
    for start in ("Rules: rules", "Note: note", "because", "by"):
        assert f"{start} {MARKUP}" in text


def test_charts_are_drawn_from_the_first_releases_tables(lab):
    with tarfile.open(PROJECT / "tests/format-1.tar.xz") as archive:
        archive.extractall(lab.folder, filter="data")
    lab.cli("export", "kept", "charts", "-o", "charts")
    assert "−20.0" in (lab.folder / "charts/bias.svg").read_text()  # mean(0.2 − 1, 0.4 − 0)
