"""Running a study against a stand-in venue, and reading what it left."""

import polars as pl
import pytest

from oddsaudit.flows import http
from oddsaudit.flows.collect import Fetching, collect
from oddsaudit.flows.studies import load_study
from oddsaudit.warehouse.catalog import load_catalog
from oddsaudit.warehouse.ingest import bundles_of, with_lake
from oddsaudit.warehouse.steps import Steps
from oddsaudit.warehouse.workspace import Workspace


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(http, "FIRST_WAIT", 0.001)


@pytest.fixture(autouse=True)
def whole_ledger(monkeypatch):
    """A dry run's sample is then the whole ledger, at a fifth of a run's cost."""
    monkeypatch.setattr("oddsaudit.flows.pipeline.SAMPLE_PICKS", 10**9)


def preview(lab, keys, top='horizons = ["1d"]', tail="", **options):
    return lab.run(top=top, source=keys, tail=tail, path=None, options={"dry_run": True} | options)


def ledger(lab, keys, top='horizons = ["1d"]', tail="", **options):
    return preview(lab, keys, top, tail, **options).sample


def notes(results, *topics):
    return "\n".join(results.notes.filter(pl.col("topic").is_in(topics or ["venue", "schedules"]))["text"])


def lake(lab, **fetching):
    """The catalog of the study last written, and every quote that its parts hold."""
    workspace, file, steps = Workspace(lab.workspace), load_study(lab.study_path), Steps()
    bundles = bundles_of(file.study, collect(workspace, file, Fetching(**{"offline": True} | fetching), steps).inputs)
    catalog = with_lake(workspace, bundles, steps, lambda: load_catalog(workspace, file.study, bundles))
    quotes = [pl.DataFrame(schema={"question": pl.String, "time": pl.Int64})]
    for run in catalog.runs:
        index = catalog.index[run.index_rows]
        owners = index.select(pl.col("question_id").repeat_by(pl.col("stop") - pl.col("start")).explode()).to_series()
        quotes.append(run.part.read(run.name).with_columns(question=catalog.ids["question"].gather(owners)))
    rows = pl.concat(quotes, how="diagonal").drop("file", "line", strict=False)
    return catalog, rows.sort(rows.columns)
