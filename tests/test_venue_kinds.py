"""What holds for every kind of source: the registry, fetching again, and withholding."""

import json
import subprocess
import sys
from http.server import BaseHTTPRequestHandler

import pytest
from support import by_question, http_server
from test_venue_failures import SCHEDULE, stocked
from venue_servers import Kalshi
from venue_support import lake, ledger, notes, preview, quick_retries, whole_ledger  # noqa: F401

from oddsaudit import AuditError
from oddsaudit.flows.pipeline import analyse_again
from oddsaudit.flows.request import run_request
from oddsaudit.flows.steps import Steps
from oddsaudit.flows.studies import load_study
from oddsaudit.schemas.fetch_errors import FetchError, RefusedError
from oddsaudit.schemas.records import Manifest
from oddsaudit.sources.registry import KINDS
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace

ROW = {"question": "a", "time": "2024-03-01T00:00Z", "last": 0.4, "scheduled": "2024-03-20T12:00Z", "outcome": "yes"}
CSV = f"{','.join(ROW)}\n{','.join(map(str, ROW.values()))}\n"


def site(answers):
    """Serves the status and text that `answers` holds for a path at the time of the request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, text = answers[self.path]
            self.send_response(status)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    return http_server(Handler)


def test_a_new_venue_is_one_module_and_one_line(lab, monkeypatch):
    monkeypatch.setitem(KINDS, "toy", "venue_toy")
    with site({"/side": (200, json.dumps([ROW]))}) as address:
        results = lab.run(source=f'kind = "toy"\nbase_url = "{address}"\nboard = "side"', path=None)
    # The quote is 18 days old, so it is scored only by the venue's own default for `max_age`.
    assert by_question(results.ledger, "status", "p", "y") == {"a": ("scored", 0.4, 1)}
    assert notes(results) == "Play nicely.\nSource 'm': it is a toy."


@pytest.mark.parametrize(
    "keys, said",
    [
        ('kind = "kalshy"', r"sources\[1\]: unknown kind 'kalshy'.*kalshi"),
        ('kind = "kalshi"\ncandles = "2h"', r"sources\[1\]\.candles: "),
        ('kind = "kalshi"\npath = "a"\ncandles = "1d"', "`candles` does not apply to a kalshi source that reads files"),
        ('kind = "manifold"\nseries = "a"', "`series` does not apply to a manifold source that contacts the venue"),
        ('kind = "manifold"\npath = "a"', "kind manifold reads no files"),
        ('kind = "fivethirtyeight"', "needs a `path` or a `url`"),
        ('path = "a"\nids = "b"', "`ids` is a venue's key"),
        ('path = "a"\nstanding_quotes = ["book"]', "unknown key 'standing_quotes'"),
    ],
)
def test_keys_are_checked_against_the_kind(lab, keys, said):
    with pytest.raises(AuditError, match=said):
        load_study(lab.study(source=keys, path=None))


def test_a_study_of_tables_loads_no_venue(lab):
    lab.write("quotes.csv", CSV)
    run = f"oddsaudit.run({str(lab.study())!r}, workspace={str(lab.workspace)!r}, dry_run=True)"
    loaded = subprocess.check_output([sys.executable, "-c", f"import oddsaudit, sys; {run}; print(*sys.modules)"])
    folders = {"httpx", "oddsaudit.sources.venues", *(module.rpartition(".")[0] for module in KINDS.values())}
    assert folders & set(loaded.decode().split()) == {"oddsaudit.sources.tables"}


@pytest.mark.parametrize("status, error", [(403, RefusedError), (503, FetchError)])
def test_a_failed_download_keeps_its_type_and_its_older_copy_and_can_be_tried_again(lab, status, error):
    answers = {"/q.csv": (200, CSV)}
    with site(answers) as address:
        request = run_request(str(lab.study(source=f'url = "{address}/q.csv"', path=None)), str(lab.workspace))
        with request.workspace.writing(), request.fetchers(Workers()) as fetchers:
            [fetcher] = fetchers
            fetcher.fetch()
            older, answers["/q.csv"] = fetcher.inputs, (status, "")
            with pytest.raises(error) as raised:
                fetcher.fetch()
            assert isinstance(raised.value, RefusedError) == (status == 403)
            assert fetcher.inputs == older and list(fetchers.failures) == ["m"]
            answers["/q.csv"] = (200, CSV)
            fetcher.fetch()
            assert len(fetcher.inputs) == 1 and not fetchers.failures


@pytest.mark.parametrize("is_shared", [False, True])
def test_withholding_parses_nothing_again_and_is_repeated_from_the_manifest(lab, is_shared):
    with stocked(Kalshi, 3) as venue:
        gone, *kept = sorted(venue.markets)
        venue.omitted = {gone}
        venue.fault = lambda request: 404 if f"/{gone}/candlesticks" in request.path else None
        lab.write("about.csv", "question,region\n" + "".join(f"{ticker},west\n" for ticker in venue.markets))
        lab.write("other.csv", f"question,time,last\n{gone},2020-01-01T00:00Z,0.5\n")
        other = '[[sources]]\nname = "o"\nnamespace = "m"\npath = "other.csv"' * is_shared
        results = lab.run(source=f'{venue.keys}{SCHEDULE}\nquestions = "about.csv"', tail=other, path=None)
    assert set(results.ledger.filter(source="m", status="scored")["question"]) == set(kept)
    manifest = Manifest.model_validate_json((results.report.parent / "manifest.json").read_bytes())
    assert {path.name for path in lab.workspace.glob("lake/*")} == set(manifest.parts)

    steps = Steps(Workspace(lab.workspace), load_study(lab.study_path).study, Workers())
    again = analyse_again(manifest, steps)
    assert (again.version, again.counts) == (results.version, manifest.counts)
    # The venue's word on the market is taken back. Its table still describes it to a source that shares its ids.
    described = by_question(again.ledger.questions, "region", "outcome")
    assert described.get(gone) == (("west", "pending") if is_shared else None)
