"""Running a study against a stand-in venue, and reading what it left."""

import polars as pl
import pytest

from oddsaudit.flows.pipeline import fetch_sources, ingest_sources
from oddsaudit.flows.request import run_request
from oddsaudit.flows.steps import Steps
from oddsaudit.sources import web
from oddsaudit.warehouse.workers import Workers


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(web, "FIRST_WAIT", 0.001)


@pytest.fixture(autouse=True)
def whole_ledger(monkeypatch):
    """A dry run's sample is then the whole ledger, at a fifth of a run's cost."""
    monkeypatch.setattr("oddsaudit.flows.results.SAMPLE_PICKS", 10**9)


def preview(lab, keys, top='horizons = ["1d"]', tail="", **options):
    return lab.run(top=top, source=keys, tail=tail, path=None, options={"dry_run": True} | options)


def ledger(lab, keys, top='horizons = ["1d"]', tail="", **options):
    return preview(lab, keys, top, tail, **options).sample


def notes(results, *topics):
    return "\n".join(results.notes.filter(pl.col("topic").is_in(topics or ["venue", "schedules"]))["text"])


def lake(lab, **fetching):
    """The catalog of the study last written, and every quote that its parts hold."""
    request = run_request(str(lab.study_path), str(lab.workspace), **{"offline": True} | fetching)
    steps = Steps(request.workspace, request.file.study, Workers())
    with request.fetchers(steps.workers) as fetchers:
        fetch_sources(fetchers, steps)
        catalog = ingest_sources(fetchers, steps).catalog
    quotes = [pl.DataFrame(schema={"question": pl.String, "time": pl.Int64})]
    for chunk in catalog.chunks:
        index = catalog.index[chunk.index_rows]
        owners = index.select(pl.col("question_id").repeat_by(pl.col("stop") - pl.col("start")).explode()).to_series()
        quotes.append(chunk.as_quotes(chunk.read()).with_columns(question=catalog.ids["question"].gather(owners)))
    rows = pl.concat(quotes, how="diagonal").drop("file", "line", strict=False)
    return catalog, rows.sort(rows.columns)


def fetch(lab, keys, top='horizons = ["1d"]'):
    """Only the fetching and ingesting of a run. Returns the source's symptoms."""
    lab.study(top=top, source=keys, path=None)
    request = run_request(str(lab.study_path), str(lab.workspace))
    steps = Steps(request.workspace, request.file.study, Workers())
    with request.workspace.writing(), request.fetchers(steps.workers) as fetchers:
        fetch_sources(fetchers, steps)
        ingest_sources(fetchers, steps)
        assert not fetchers.failures
        return fetchers.all[0].symptoms
