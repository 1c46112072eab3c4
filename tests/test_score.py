"""What `score` can be asked for, and where it may write."""

import json
import tempfile

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx
from support import one
from typer.testing import CliRunner

import oddsaudit
from oddsaudit import AuditError
from oddsaudit.cli import app


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(3)
    chance = random.uniform(0.1, 0.9, 120).round(2)
    questions = pl.DataFrame({"id": range(120), "chance": chance, "won": random.random(120) < chance})
    questions = questions.with_columns(side=pl.col("id") % 2, season=pl.col("id") % 12, note=pl.col("id") % 3, base=0.4)
    return pl.concat(
        questions.with_columns(who=pl.lit(name), chance=chance) for name, chance in (("a", "chance"), ("b<i>", 0.7))
    )


def command(table, folder, *words):
    table.write_csv(folder / "f.csv")
    roles = ["--probability", "chance", "--outcome", "won", "--question", "id", "--forecaster", "who"]
    return CliRunner().invoke(app, ["score", str(folder / "f.csv"), *roles, *map(str, words)], catch_exceptions=False)


def brier(table, price):
    return table.select(((price - pl.col("won").cast(int)) ** 2).mean()).item()


def test_the_command_passes_on_a_studys_keys_and_writes_a_report(table, tmp_path):
    options = "--cluster season --cross side,note --controls coin=0.5,usual=base --title Mine --json --report"
    found = json.loads(command(table, tmp_path, *options.split(), tmp_path / "out.html").stdout)
    own = table.filter(who="a")
    compared = one(pl.DataFrame(found["comparison"]), comparison="a vs b<i>")
    assert (compared["n"], compared["events"]) == (120, 12)
    assert compared["brier_diff"] == approx(brier(own, pl.col("chance")) - brier(own, 0.7))
    skill = pl.DataFrame(found["skill"]).filter(forecaster="a")
    assert skill["brier_control"].to_list() == approx([0.25, brier(own, 0.4)])
    assert {(row["split"], row["n"]) for row in found["bias_by_segment"]} == {("side | note", 20)}
    page = (tmp_path / "out.html").read_text()
    assert all(text in page for text in ("<title>Mine", "<svg", "b&lt;i&gt;"))
    assert str(tmp_path) not in page


def test_bands_of_prices_volumes_and_other_numbers_keep_the_comparison(table, tmp_path):
    traded = table.with_columns(volume=pl.int_range(pl.len()), age=pl.col("id"))
    options = "--bands chance=0,0.5,1 --bands volume=4 --bands age=3 --json"
    found = json.loads(command(traded, tmp_path, *options.split()).stdout)
    own = pl.DataFrame(found["bias_by_segment"]).filter(forecaster="a").sort("segment")
    cheap = len(table.filter(pl.col("chance") < 0.5))
    sizes = {split: own.filter(split=split)["n"].to_list() for split in own["split"]}
    assert sizes == {"p": [cheap, 120 - cheap], "volume": [60, 60], "age": [40, 40, 40]}
    assert found["comparison"][0]["n"] == 120


def test_a_table_is_the_same_whichever_is_asked_for_first(table):
    def scores():
        return oddsaudit.score(table, "chance", "won", question="id", forecaster="who", event="season", by="side")

    together = scores()
    together.connect().close()
    for name in ("findings", "skill", "sensitivity", "status_counts", "comparison_by_segment", "reliability_curve"):
        assert_frame_equal(scores()[name], together[name], rel_tol=1e-12, abs_tol=1e-12)


def test_score_takes_out_a_margin():
    odds = pl.DataFrame({"home": [1.8, 1.5], "away": [1.8, 2.5], "winner": ["H", "A"]})
    keys = {"odds": "decimal", "sides": {"H": "home", "A": "away"}, "ordered": True}
    results = oddsaudit.score(odds, rescale_sides=True, by="side", **keys)
    assert results.pairs.filter(side="H")["p"].to_list() == approx([0.5, 0.625])
    cut = oddsaudit.score(odds, **keys)
    for scores in (results, oddsaudit.score(cut.pairs, like=cut, rescale_sides=True)):
        assert one(scores.event_scores)["rps"] == approx((0.5**2 + 0.625**2) / 2)


def test_a_report_never_replaces_its_input(table, tmp_path):
    table.write_csv(tmp_path / "f.csv")
    saved = (tmp_path / "f.csv").read_bytes()
    (tmp_path / "soft.html").symlink_to("f.csv")
    (tmp_path / "hard.html").hardlink_to(tmp_path / "f.csv")
    for name in ("f.csv", "soft.html", "hard.html"):
        with pytest.raises(AuditError, match="--report"):
            oddsaudit.score(tmp_path / "f.csv", "chance", "won", report=tmp_path / name)
    assert (tmp_path / "f.csv").read_bytes() == saved


def test_a_frame_is_not_written_to_disk(table, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(tempfile.TemporaryDirectory, "cleanup", lambda self: self._finalizer.detach())
    results = oddsaudit.score(table, "chance", "won", sql="FROM file WHERE who = 'a'")
    assert results.pairs["p"].to_list() == table.filter(who="a")["chance"].to_list()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_the_command_does_not_load_pandas(lab):
    lab.write("f.csv", "probability,outcome\n.2,0\n")
    imported = lab.cli("score", "f.csv", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "pandera" in imported
    assert not any(name in imported for name in ("pandas.core", "hypothesis.core", "prefect", "httpx", "jinja2"))
