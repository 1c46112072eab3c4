"""The report, read as a reader would: its words against published figures, and its page in a real browser."""

import html
import re
import shutil
from datetime import date, timedelta

import polars as pl
import pytest
from support import Lab

import oddsaudit
from oddsaudit.flows.studies import study_of
from oddsaudit.report.page import render_report
from oddsaudit.schemas.records import Manifest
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
