import base64
import gzip
import hashlib
import json
import logging
from contextlib import closing, contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from itertools import pairwise
from types import SimpleNamespace

import pytest
from support import http_server, one
from venue_servers import PredictIt
from venue_support import notes, preview, quick_retries  # noqa: F401

from oddsaudit.flows.studies import load_study
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fetch_errors import FetchError, RefusedError
from oddsaudit.sources import pace, web
from oddsaudit.warehouse import raw
from oddsaudit.warehouse.workspace import Workspace

TABLE = b"question,probability,outcome\na,0.25,no\n"
GZIP = {"Content-Encoding": "gzip"}


@contextmanager
def scripted(*answers):
    """A server that gives these (status, headers, body) in turn, and then the last again. None answers nothing."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self)
            if (answer := answers[min(len(heard), len(answers)) - 1]) is None:
                self.rfile.read(1)  # until the client gives up
                return
            self.send_response(answer[0])
            for name, value in answer[1].items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(answer[2])

        def log_message(self, *_):
            pass

    with http_server(Handler) as url:
        yield url, heard


def fetched(url, limit=1 << 20):
    with closing(web.Client()) as client:
        return client.get(url, b"".join, limit)


@pytest.fixture
def clock(monkeypatch):
    """A clock that moves only when the client sleeps."""
    clock = SimpleNamespace(now=0.0)
    for module in (web, pace):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now, time=lambda: 1e9 + clock.now))
    monkeypatch.setattr(web.Client, "_sleep", lambda _, seconds: setattr(clock, "now", clock.now + seconds))
    return clock


@pytest.mark.parametrize(
    "first",
    [
        (500, {}, b""),
        (429, {}, b"Slow down!"),
        (200, {"Content-Length": 999}, TABLE[:9]),
        (200, GZIP, gzip.compress(TABLE)[:-9]),
        (200, GZIP, b"not gzip"),
        None,
    ],
    ids=["500", "429", "cut", "cut gzip", "bad gzip", "silence"],
)
def test_a_passing_failure_is_tried_again(first, monkeypatch):
    monkeypatch.setattr(web, "TIMEOUT", 1 if first is None else 60)
    with scripted(first, (200, GZIP, gzip.compress(TABLE[:5]) + gzip.compress(TABLE[5:]))) as (url, _):
        assert fetched(url) == TABLE


@pytest.mark.parametrize("wait", ["120", formatdate(1e9 + 120, usegmt=True)])
def test_retry_after_is_obeyed(clock, wait):
    with scripted((429, {"Retry-After": wait}, b""), (200, {}, b"ok")) as (url, _):
        assert fetched(url) == b"ok"
    assert clock.now == pytest.approx(120)


def test_requests_keep_to_the_rate(clock):
    with scripted((200, {}, b"ok")) as (url, _), closing(web.Client(pace.pace_of(url, 2))) as client:
        for _ in range(5):
            client.get(url, b"".join, 99)
    assert clock.now == 2


def test_a_429_with_no_advice_slows_every_client_of_the_host(clock):
    with (
        scripted((429, {}, b""), (200, {}, b"ok")) as (url, _),
        closing(web.Client(pace.pace_of(url, 100))) as one,
        closing(web.Client(pace.pace_of(url))) as other,
    ):
        one.get(url, b"".join, 99)
        paused = clock.now
        for _ in range(5):
            other.get(url, b"".join, 99)
    assert paused == pytest.approx(1) and clock.now - paused > 0.9


def test_fault_29_predictits_feed_and_downloads_share_a_pace_and_wait_a_minute(clock, lab):
    chart = b"ContractName,Date,CloseSharePrice,TradeVolume\nA,2/28/2024 12:00:00 AM,$0.40,5\n"
    contracts = [{"id": 1, "lastTradePrice": 0.5}]
    feed = json.dumps({"markets": [{"id": 1, "timeStamp": "2024-02-28T12:00:00", "contracts": contracts}]}).encode()
    with PredictIt() as venue:
        times = []

        def answer(request):
            times.append(clock.now)
            return 429 if len(times) == 3 else chart if "Chart" in request.path else feed

        venue.fault = answer
        urls = [f"{venue.url}/Resource/DownloadMarketChartData?marketid={id}" for id in range(5)]
        poll = f'[[sources]]\nname = "poll"\nkind = "predictit"\nbase_url = "{venue.url}"\nfresh_within = "none"'
        assert not preview(lab, f'kind = "predictit"\nurl = {urls}', tail=poll).failed_sources
    gaps = [round(later - earlier, 6) for earlier, later in pairwise(times)]
    assert len(times) == 7 and min(gaps) >= 15 and gaps[2] >= 60


@pytest.mark.parametrize(
    "answer, error, said, tries",
    [
        ((503, {}, b""), FetchError, "answered 503, in 6 tries", 6),
        ((403, {}, b"<html>"), RefusedError, "answered 403: it refuses this client", 1),
        ((429, {"Retry-After": 86400}, b""), RefusedError, "asks to wait over 300 s", 1),
        ((206, {}, b"part"), FetchError, "answered 206", 1),
        ((302, {"Location": "/again"}, b""), FetchError, "redirects more than 5 times", 6),
        ((200, {"Content-Length": 1 << 40}, b""), FetchError, "larger than the limit of 1 MiB", 1),
        ((200, GZIP, gzip.compress(bytes(9 << 20))), FetchError, "larger than the limit of 1 MiB", 1),
    ],
    ids=["503", "403", "long wait", "partial", "loop", "declared size", "unpacked size"],
)
def test_a_lasting_failure_names_its_cause(answer, error, said, tries):
    with scripted(answer) as (url, heard), pytest.raises(error, match=f"^{url}/x .*{said}"):
        fetched(url + "/x")
    assert len(heard) == tries


def test_a_cut_download_is_never_archived(lab):
    with scripted((200, {"Content-Length": len(TABLE)}, TABLE[:-5]), (200, {}, TABLE)) as (url, _):
        assert one(preview(lab, f'url = "{url}/t.csv"', top="").sample)["p"] == 0.25
    assert [path.name for path in lab.workspace.glob("raw/??/*")] == [hashlib.sha256(TABLE).hexdigest()]


def test_a_failed_download_falls_back_on_the_archive_but_a_wrong_url_is_an_error(lab):
    with scripted((200, {}, TABLE), (500, {}, b"")) as (url, _):
        preview(lab, f'url = "{url}/t.csv"', top="")
        results = preview(lab, f'url = "{url}/t.csv"', top="")
    assert one(results.sample)["p"] == 0.25
    assert "answered 500" in results.failed_sources["m"] and "'m' is out of date" in notes(results, "out_of_date")
    lab.write("t.csv", TABLE)
    with scripted((404, {}, b"")) as (url, _), pytest.raises(AuditError, match="answered 404"):
        preview(lab, f'url = "{url}/t.csv"', top="", tail='[[sources]]\nname = "other"\npath = "t.csv"')


def test_credentials_reach_only_their_own_server(lab, caplog):
    caplog.set_level(logging.INFO)
    with (
        scripted((200, {}, TABLE), (403, {}, b"")) as (elsewhere, heard_elsewhere),
        scripted((302, {"Location": f"{elsewhere}/t.csv?signed=hunter2"}, b"")) as (url, heard),
    ):
        keys = f'url = "{url.replace("//", "//me:hunter2@")}/t.csv?key=hunter2"'
        preview(lab, keys, top="")
        failure = preview(lab, keys, top="").failed_sources["m"]
    assert heard[0].headers["Authorization"] == "Basic " + base64.b64encode(b"me:hunter2").decode()
    assert "Authorization" not in heard_elsewhere[0].headers
    assert "HTTP Request" in caplog.text and "hunter2" not in caplog.text + failure
    assert not any(b"hunter2" in path.read_bytes() for path in lab.workspace.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "path", ["/s/hunter2/t.csv", "/it's hunter2/t.csv", "/d/hunter2", "/hunter2/", "/t.csv#hunter2"]
)
def test_a_secret_in_a_path_reaches_no_output(lab, caplog, path):
    caplog.set_level(logging.DEBUG)
    moved = (302, {"Location": "/signed/hunter2/t.csv"}, b"")
    with scripted(moved, (200, {}, TABLE), (500, {}, b"")) as (url, _):
        keys = f'url = "{url}{path}"  # or {url}/old/hunter2/t.csv'
        lab.picks(top="", source=keys, path=None)
        results = lab.run()
    assert one(results.pairs)["file"].startswith(f"{url}/")
    assert one(results.pairs)["file"].endswith("/t.csv") == ("t.csv" in path)
    assert "HTTP Request" in caplog.text and "hunter2" not in caplog.text + results.failed_sources["m"]
    assert not any(b"hunter2" in path.read_bytes() for path in lab.workspace.rglob("*") if path.is_file())


def test_urls_that_differ_only_in_their_folders_stay_apart(lab):
    with scripted((200, {}, TABLE), (200, {}, TABLE.replace(b"a,0.25", b"b,0.75"))) as (url, _):
        study = {"top": "", "source": f'url = ["{url}/2020/t.csv", "{url}/2024/t.csv"]', "path": None}
        lab.picks(**study)
    rows = lab.picks(options={"offline": True})
    assert (sorted(rows["p"]), rows["file"].n_unique()) == ([0.25, 0.75], 2)
    study["source"] += """\nsql = "SELECT *, split_part(filename, '/', 4) AS cycle FROM file" """
    with pytest.raises(AuditError, match="tells URLs apart by their folders"):
        lab.picks(options={"offline": True}, **study)


def test_a_download_filed_under_its_whole_path_is_found_offline(lab):
    workspace, url = Workspace.at(lab.workspace), "http://127.0.0.1:9/s/hunter2/t.csv"
    request = f"{url}#{hashlib.sha256(b'v=2').hexdigest()[:12]}"  # as release 0.1.0 wrote it
    raw.file_receipts(workspace, [raw.store(workspace, [TABLE], "m", request)])
    results = lab.run(top="", source=f'url = "{url}?v=2"', path=None, options={"offline": True})
    assert one(results.pairs)["p"] == 0.25
    assert not any(b"hunter2" in path.read_bytes() for path in results.report.parent.iterdir())


@pytest.mark.parametrize(
    "spelled",
    [
        "['http://host/hunter2/t.csv']",
        '"http://host/hunter2/\\u0074.csv"',
        '"""\nhttp://host/hunter2/\\\n  t.csv"""',
        '[{ url = "http://host/hunter2/t.csv?key=hunter2" }]',
    ],
)
def test_the_stored_study_loses_a_secret_and_nothing_else(lab, spelled):
    link = "https://example.org/story/7?page=2"
    text = load_study(lab.study(source=f"url = {spelled}\ncredit = '{link}'", path=None)).text
    [source] = load_study(lab.write("stored.toml", text)).study.sources
    hidden = hashlib.sha256(b"/hunter2").hexdigest()[:12]
    assert (source.url[0].url, source.credit) == (f"http://host/~{hidden}/t.csv", link)
