"""demo, score, init and run, as a user types them."""

import numpy as np
import pandas as pd
import polars as pl
from pytest import approx
from support import one

import oddsaudit

QUOTES = "question,time,last,scheduled,outcome\na,2024-03-19T00:00Z,.2,2024-03-20T00:00Z,yes\n"


def test_the_demo_finds_what_was_planted(tmp_path):
    results = oddsaudit.demo(workspace=tmp_path)
    where = {"horizon": "1d", "price_rule": "last", "weighting": "equal"}
    fair, extreme, keen = (
        one(results.bias, forecaster=name, **where) for name in ("fair", "overconfident", "yes-biased")
    )
    assert [row["verdict"] for row in (fair, extreme, keen)] == ["not_detected", "not_detected", "too_high"]
    assert fair["overconfidence_lo_pp"] < 0 < fair["overconfidence_hi_pp"] < extreme["overconfidence_lo_pp"]
    slope = one(results.calibration_slope, forecaster="overconfident", **where)
    assert slope["slope"] == approx(1 / 1.9, abs=0.1)
    assert {"void", "stale", "pending"} <= set(results.status_counts["status"])
    assert "Synthetic data" in results.report.read_text()


def test_score_says_that_a_bias_of_zero_hides_overconfidence(lab):
    rows = [(0.2, 1)] * 30 + [(0.2, 0)] * 70 + [(0.8, 1)] * 70 + [(0.8, 0)] * 30
    lab.write("f.csv", "p,y\n" + "".join(f"{p},{y}\n" for p, y in rows))
    said = lab.cli("score", "f.csv", "--probability", "p", "--outcome", "y").stdout
    for words in (
        "was overconfident: its favourites won 10.0 points less often than priced",
        "--independent",
        "positive means that YES was priced too",
    ):
        assert words in said
    document = lab.json("score", "f.csv", "--probability", "p", "--outcome", "y")
    [bias] = document["bias"]
    assert [bias[name] for name in ("n", "bias_pp", "overconfidence_pp", "brier")] == [200, 0, 10, 0.22]
    assert [row["bias_pp"] for row in document["calibration"] if row["n"]] == [-10, 10]


def test_score_groups_by_event_and_splits_by_any_column():
    frame = pl.DataFrame({"p": [0.1, 0.1, 0.6, 0.7], "y": [0, 0, 1, 0], "race": list("aabc"), "status": list("xxxy")})
    results = oddsaudit.score(frame, "p", "y", event="race", by=["status", "race"])
    assert results.bias.select("n", "events").row(0) == (4, 3)
    segments = results.bias_by_segment.filter(weighting="equal").select("segment", "n").rows()
    assert sorted(segments) == [("a", 2), ("b", 1), ("c", 1), ("x", 3), ("y", 1)]
    assert results.notes.is_empty()


def test_init_writes_a_study_that_runs_and_proposes_mid(lab):
    lab.write("my data.csv", "Ticker,Date,Price,Bid,Ask,Deadline,Result\nK,2024-03-19,41,40,44,2024-03-20,yes\n")
    lab.cli("init", "my data.csv")
    assert lab.run().pairs.select("price_rule", "p").rows() == [("last", 0.41), ("mid", 0.42)]
    assert "already exists" in lab.cli("init", check=False).stderr


def test_a_dry_run_shows_picks_and_publishes_nothing(lab):
    lab.write("quotes.csv", QUOTES)
    said = lab.cli("run", lab.study(), "--dry-run").stdout
    assert "2024-03-19 00:00:00" in said
    assert "1 scored" in said
    assert not (lab.workspace / "reports").exists()


def test_a_failure_is_a_message_and_an_exit_status(lab):
    done = lab.cli("run", "midterms-2023", "--json", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Did you mean 'midterms-2022'" in done.stderr


def test_help_imports_no_heavy_library(lab):
    imported = lab.cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "typer" in imported
    assert not any(name in imported for name in ("polars", "duckdb", "pydantic", "prefect", "numpy"))


def test_score_splits_by_columns_with_the_names_of_roles_and_of_any_pandas_type():
    frame = pd.DataFrame({"p": [0.1, 0.2, 0.6, 0.7], "y": [0, 0, 1, 0], "side": list("DDDR"), "event": list("abbb")})
    frame = frame.assign(band=pd.cut(frame.p, [0, 0.5, 1]), unused=1j, p=frame.p.astype("Sparse[float]"))
    results = oddsaudit.score(frame, "p", "y", by=["side", "event", "band"], bins=np.int64(5))
    assert sorted(results.bias_by_segment.filter(weighting="equal").select("split", "segment", "n").rows()) == [
        ("band", "(0.0, 0.5]", 2),
        ("band", "(0.5, 1.0]", 2),
        ("event", "a", 1),
        ("event", "b", 3),
        ("side", "D", 3),
        ("side", "R", 1),
    ]
