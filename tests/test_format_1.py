"""A workspace written by the first release. Every later release must open it, so the archive is never regenerated."""

import hashlib
import json
import shutil
import tarfile

import duckdb
import pytest
from pytest import approx
from support import PROJECT

from oddsaudit import AuditError
from oddsaudit.flows.explaining import explain_question
from oddsaudit.flows.reviewing import answer, querying, recompute, verify_version
from oddsaudit.warehouse.versions import Versions
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace


@pytest.fixture
def published(lab):
    with tarfile.open(PROJECT / "tests/format-1.tar.xz") as archive:
        archive.extractall(lab.folder, filter="data")
    return Versions(Workspace.at(lab.workspace), "kept")


def republish(published, more_keys="", sql=""):
    """Make the latest version what a release with other keys and tables would have published, hashes and all."""
    folder, log = published.folder / published.find(), published.folder / "log.jsonl"

    def sha256(name):
        return hashlib.sha256((folder / name).read_bytes()).hexdigest()

    with duckdb.connect(folder / "results.duckdb") as database:
        database.execute(sql)
    logged, manifest = sha256("manifest.json"), json.loads((folder / "manifest.json").read_text())
    manifest["study_text"] += f"\n{more_keys}\n"
    manifest["files"]["results.duckdb"] = sha256("results.duckdb")
    (folder / "manifest.json").write_text(json.dumps(manifest))
    log.write_text(log.read_text().replace(logged, sha256("manifest.json")))
    return manifest["study_text"]


def test_a_workspace_of_format_1_opens_whole(lab, published):
    listed = lab.json("versions", "kept")["versions"]
    assert [entry["headline"][0]["brier"] for entry in listed] == approx([0.64, (0.64 + 0.16) / 2])
    assert [(row["question"], row["cause"]) for row in lab.json("diff", "kept")["questions"]] == [
        ("b", "newly resolved")
    ]
    verified = lab.json("verify", "kept", listed[0]["version"])
    assert (verified["problems"], verified["release"], verified["refusal"]) == ([], "0.1.0", None)
    assert lab.json("sql", "kept", "SELECT last FROM quotes ORDER BY line") == [{"last": 0.2}, {"last": 0.4}]

    lab.write("quotes.csv", (lab.folder / "quotes.csv").read_text().replace(",no", ",yes"))
    results = lab.run()
    assert results.history["brier"].to_list() == approx([0.64, 0.4, 0.5])
    assert "outcome reversed" in results.report.read_text().lower()


def test_verify_says_which_tables_this_release_would_compute_otherwise(lab, published):
    republish(
        published,
        sql="ALTER TABLE ledger DROP spread; DROP TABLE notes; CREATE TABLE old (a INT)",
    )
    done = lab.cli("verify", "kept", "--json")
    told = json.loads(done.stdout)
    assert (told["identical"], told["problems"]) == (False, [])
    assert "oddsaudit 0.1.0" in done.stderr and "bias: " in done.stderr
    otherwise = told["computed_otherwise"]
    assert "bias_lo_pp is stored as -845.9" in otherwise["bias"]
    assert "spread" in otherwise["ledger"].partition("only the rebuild has")[2]
    assert "the version does not" in otherwise["notes"] and "the rebuild does not" in otherwise["old"]


@pytest.mark.parametrize("victim", ["raw", "report.html", "manifest.json", "results.duckdb"])
def test_verify_still_notices_damage(published, victim):
    version = published.find()
    digest = published.manifest(version).inputs[0].receipt.sha256
    path = published.workspace.raw / digest[:2] / digest if victim == "raw" else published.folder / version / victim
    path.write_bytes(path.read_bytes() + b" ")
    [problem] = verify_version(published, version, Workers())
    assert str(path) in problem


@pytest.mark.parametrize("refused", ['withdrawn = "key"', 'columns.volume = "withdrawn"'], ids=["study", "inputs"])
def test_a_version_that_this_release_would_refuse_stays_readable(published, refused, caplog):
    republish(published, refused)
    version = published.find()
    assert verify_version(published, version, Workers()) == []
    assert "withdrawn" in recompute(published, version, Workers()).refusal

    shutil.rmtree(published.workspace.lake, ignore_errors=True)
    [pick] = explain_question(published, version, "b", Workers())[0].picks
    assert (pick.row["p"], len(pick.quotes), "oddsaudit 0.1.0 shows them" in caplog.text) == (0.4, 0, True)
    with querying(published, version, None, Workers()) as connection:
        assert answer(connection, "SELECT count(*) FROM pairs WHERE file = 'quotes.csv'", None).item() == 2
        with pytest.raises(AuditError, match="quotes does not exist"):
            answer(connection, "SELECT count(*) FROM quotes", None)


def test_a_refused_study_keeps_its_quotes_tables_and_charts(lab, published):
    lab.write("study.toml", republish(published, 'withdrawn = "key"'))
    [pick] = explain_question(published, published.find(), "b", Workers())[0].picks
    assert pick.quotes["role", "last"].rows() == [("taken", 0.4)]
    assert lab.json("export", "study.toml", "pairs")["rows"] == 2
    assert lab.json("export", "study.toml", "charts")["files"]
