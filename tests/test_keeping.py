"""Pins, and pruning by a study's `keep`."""

import pytest
from support import Lab

from oddsaudit import AuditError
from oddsaudit.flows.delivery import deliver
from oddsaudit.flows.reviewing import diff_versions, verify_version
from oddsaudit.flows.studies import load_study
from oddsaudit.warehouse.versions import Versions
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace

QUOTES = "question,time,last,scheduled,outcome\na,2024-03-19T00:00Z,.{},2024-03-20T00:00Z,yes\n"


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """Four versions with keep = 2, of which the first is pinned."""
    lab, results = Lab(tmp_path_factory.mktemp("kept")), []
    published = Versions(Workspace.at(lab.workspace), "s")
    for digit in "1234":
        results.append(lab.run(QUOTES.format(digit), top='horizons = ["1d"]\nkeep = 2\npublish_to = "site"'))
        assert deliver(published, load_study(lab.study_path)) == []
        if digit == "1":
            assert lab.json("pin", "s") == {"study": "s", "version": results[0].version, "pinned": True}
    return lab, published, results


def test_keep_spares_the_newest_and_the_pinned_here_and_in_the_copies(kept):
    lab, published, results = kept
    assert [result.database.exists() for result in results] == [True, False, True, True]
    copies = [lab.folder / "site" / result.version for result in results]
    assert [(copy / "results.duckdb").exists() for copy in copies] == [True, False, True, True]
    assert all((copy / "report.html").exists() for copy in copies)
    assert len(list(lab.workspace.glob("lake/*"))) == 3
    assert [entry["pinned"] for entry in lab.json("versions", "s")["versions"]] == [True, False, False, False]
    assert verify_version(published, results[0].version, Workers()) == []


def test_a_pruned_version_keeps_its_report_and_says_where(kept):
    lab, published, results = kept
    pruned = results[1]
    assert {path.name for path in pruned.report.parent.iterdir()} == {"report.html", "manifest.json"}
    assert pruned.version in published.history()["version"]
    with pytest.raises(AuditError, match=f"was pruned.*report and manifest are in {pruned.report.parent}"):
        diff_versions(published, pruned.version[:6], None)
    refused = lab.cli("pin", "s", pruned.version, check=False)
    assert (refused.returncode, "was pruned" in refused.stderr, published.pinned()) == (1, True, {results[0].version})


def test_without_keep_nothing_is_pruned(kept):
    lab, published, _ = kept
    other = lab.write("other.toml", lab.study_path.read_text().replace("keep = 2", ""))
    before = published.held()
    assert (deliver(published, load_study(other)), published.held()) == ([], before)


def test_prune_takes_the_studys_keep_and_an_unpinned_version(kept):
    lab, published, results = kept
    assert lab.json("pin", "s", results[0].version[:6], "--undo")["pinned"] is False
    assert lab.json("prune", "s", input="")["versions"] == [results[0].version]
    published.pin(results[0].version)
