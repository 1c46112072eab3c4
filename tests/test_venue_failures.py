"""What holds for every venue: faults, interruptions, `--offline`, backfills, and the study's keys."""

import itertools
import shutil
from contextlib import ExitStack

import pytest
from support import Lab, by_question
from venue_servers import CURSORS, Kalshi, Manifold, Polymarket, PredictIt
from venue_support import lake, ledger, notes, preview, quick_retries, whole_ledger  # noqa: F401

import oddsaudit
from oddsaudit.schemas.errors import AuditError
from oddsaudit.sources import pace, web
from oddsaudit.sources.manifold import fetching as manifold
from oddsaudit.sources.venues import feed

SCHEDULE = 'set = { scheduled = "2024-03-01T00:00Z" }\n'
ONE_BY_ONE = 'max_age = "23h"\n'  # too fine for Polymarket's whole histories
TWO = 'horizons = ["7d", "1d"]'
OTHER = '[[sources]]\nname = "other"\npath = "other.csv"'


def stocked(kind, count=6):
    """A venue whose market `n` stood at 0.n a week ahead and 0.n5 a day ahead, and whose pages are small."""
    venue = kind()
    venue.page_cap = 2
    for n in range(1, count + 1):
        prices = {"2024-02-22T20:00": n / 10, "2024-02-28T20:00": n / 10 + 0.05}
        if kind is Manifold:
            venue.add(str(n), f"2024-01-0{n}", bets=prices, resolution="YES")
        elif kind is Kalshi:
            venue.add(str(n), trades=prices, result="yes")
        elif kind is Polymarket:
            venue.add(str(n), prices=prices, paid=1)
    contracts = [{"id": 1, "lastTradePrice": 0.5}]
    venue.feed = {"markets": [{"id": 1, "timeStamp": "2024-02-28T12:00:00", "contracts": contracts}]}
    return venue


@pytest.fixture(params=[Manifold, Kalshi, Polymarket])
def venue(request, monkeypatch):
    monkeypatch.setattr(manifold, "LARGEST_PAGE", 3)
    with stocked(request.param) as server:
        yield server


def is_prices(request):
    return any(word in request.path for word in ("bets", "candlesticks", "history"))


@pytest.mark.parametrize("kind", [Manifold, Kalshi, Polymarket, PredictIt])
def test_injected_faults_leave_the_same_lake(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(manifold, "LARGEST_PAGE", 3)
    monkeypatch.setattr(pace, "THROTTLED_PAUSE", 0.0001)
    tries, lakes = {}, []

    def fault(request):
        repeat = ["repeat"] if request.query.keys() & set(CURSORS) else []
        script = itertools.chain([429, 500, "cut", *repeat, b'{"markets": [{"i'], itertools.repeat(None))
        return next(tries.setdefault((request.path, str(request.query)), script))

    with stocked(kind) as venue:
        for name in ("calm", "stormy"):
            lab = Lab(tmp_path / name)
            results = preview(lab, venue.keys + SCHEDULE, TWO)
            catalog, quotes = lake(lab)
            said = [frame.drop("seen_at", "file").rows() for frame in (catalog.facts, catalog.resolutions)]
            lakes.append((results.sample.rows(), quotes.rows(), [set(rows) for rows in said], catalog.counts))
            assert not results.failed_sources and len(quotes)
            venue.fault = fault
        assert {429, 500} <= {request.status for request in venue.requests}
    assert lakes[0] == lakes[1]


def test_a_rate_limit_is_waited_out_and_few_requests_are_in_flight(lab, monkeypatch):
    monkeypatch.setattr(web, "FIRST_WAIT", 0.5)
    with stocked(Kalshi, 9) as venue:
        venue.page_cap, venue.per_second, venue.delay = 1000, 12, 0.02
        assert set(ledger(lab, venue.keys, TWO)["status"]) == {"scored"}
    assert venue.most_in_flight <= feed.AT_ONCE


@pytest.mark.parametrize("fault, said", [(403, "refuses this client"), ("html", "a page that is not JSON")])
def test_a_refusal_stops_its_source_and_the_rest_go_on(lab, venue, fault, said):
    lab.write("other.csv", "question,time,probability,outcome,scheduled\nq,2024-02-28T20:00,0.5,yes,2024-03-01T00:00\n")
    venue.fault = lambda request: fault
    with pytest.raises(AuditError, match=f"Source 'm': .*{said}"):
        preview(lab, venue.keys + SCHEDULE)
    assert len(venue.requests) == 1
    results = preview(lab, venue.keys + SCHEDULE, tail=OTHER)
    assert by_question(results.sample, "status") == {"q": "scored"}
    assert "nothing usable" in notes(results, "out_of_date")

    venue.fault = lambda request: None
    healthy = preview(lab, venue.keys + SCHEDULE, tail=OTHER)
    venue.fault = lambda request: fault
    results = preview(lab, venue.keys + SCHEDULE, tail=OTHER)
    assert results.sample.equals(healthy.sample) and len(results.sample) == 7
    assert said in results.failed_sources["m"] and not healthy.failed_sources


def test_the_command_publishes_and_exits_3_when_a_source_is_out_of_date(lab):
    with stocked(Kalshi) as venue:
        preview(lab, venue.keys)
        venue.fault = lambda request: 403
        assert lab.cli("run", lab.study_path, check=False).returncode == 3
    assert "is out of date" in (lab.workspace / "reports" / "s" / "latest.html").read_text(encoding="utf-8")


def test_a_window_that_could_not_be_fetched_never_passes_for_a_quiet_market(lab, venue):
    lab.write("extra.csv", "question,note\n1,first\n2,second\n99,unlisted\n")
    keys = venue.keys + SCHEDULE + 'questions = "extra.csv"'

    def is_second(request):
        named = request.one("contractId") or request.one("market") or request.path.removesuffix("/candlesticks")
        is_batch = request.posted or request.one("market_tickers")
        return is_prices(request) and (is_batch or named.endswith("2"))

    venue.fault = lambda request: 500 if is_second(request) else None
    results = preview(lab, keys)
    assert by_question(results.sample, "status") == dict.fromkeys("13456", "scored")
    assert "1 questions whose prices could not be fetched are left out" in notes(results, "out_of_date")
    assert "1 questions of its tables, such as '99'" in notes(results)

    venue.fault, venue.requests = lambda request: None, []
    assert by_question(ledger(lab, keys), "p")["2"] == 0.25
    assert sum(map(is_prices, venue.requests)) == 1


def test_an_interrupted_backfill_resumes(lab, venue, monkeypatch, tmp_path):
    monkeypatch.setattr(feed, "AT_ONCE", 1)
    keys, venue.cutoff = venue.keys + SCHEDULE + ONE_BY_ONE, "2025-01-01T00:00:00Z"
    whole = ledger(Lab(tmp_path / "whole"), keys, TWO)
    needed, windows, venue.requests = len(venue.requests), sum(map(is_prices, venue.requests)), []
    listing = needed - windows
    get = web.Client.get

    # Ctrl-C comes first within the listing, and then among the prices.
    for limit in (2, listing + 5):

        def interrupted(*arguments, limit=limit):
            if len(venue.requests) == limit:
                raise KeyboardInterrupt
            return get(*arguments)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(web.Client, "get", interrupted)
            ledger(lab, keys, TWO)
    assert len({(request.path, str(request.query)) for request in venue.requests}) == len(venue.requests)
    assert ledger(lab, keys, TWO).equals(whole)
    assert sum(map(is_prices, venue.requests)) == windows


def test_offline_replays_the_archive_and_refuses_what_it_lacks(lab, venue):
    keys = venue.keys + SCHEDULE + ONE_BY_ONE
    with pytest.raises(AuditError, match=r"archive has no list of .* Run without --offline"):
        ledger(lab, keys, offline=True)
    online = ledger(lab, keys + "ids = [1, 2]")
    venue.requests.clear()
    for folder in ("lake", "cache"):
        shutil.rmtree(lab.workspace / folder)
    assert ledger(lab, keys + "ids = [1, 2]", offline=True).equals(online)
    assert ledger(lab, keys + "ids = 2", offline=True)["question"].to_list() == ["2"]
    with pytest.raises(AuditError, match="archive has no list"):
        ledger(lab, keys, offline=True)
    with pytest.raises(AuditError, match="lacks 2 of the windows of prices"):
        ledger(lab, keys + "ids = [1, 2]", TWO, offline=True)
    assert venue.requests == []


def test_a_version_is_rebuilt_from_the_archive_and_stands_when_nothing_is_new(lab):
    with ExitStack() as servers:
        venues = [servers.enter_context(stocked(kind, 2)) for kind in (Manifold, Kalshi, Polymarket, PredictIt)]
        sources = [f'[[sources]]\nname = "{venue.kind}"\n{venue.keys}{SCHEDULE}' for venue in venues]
        secret = "\n".join(sources).replace("http://", "http://me:hunter2@")
        lab.write("study.toml", f'name = "s"\n{TWO}\n{secret}')
        first, second = lab.run(), lab.run()
        assert all("Authorization" in request.headers for venue in venues for request in venue.requests)
    assert first.version == second.version and len(first.pairs) == 12
    assert not any(b"hunter2" in path.read_bytes() for path in lab.workspace.rglob("*") if path.is_file())
    shutil.rmtree(lab.workspace / "lake")
    assert lab.cli("verify", lab.study_path).returncode == 0


def test_studies_that_share_a_workspace_and_a_source_name_stay_apart(lab):
    with stocked(Kalshi, 3) as here, stocked(Kalshi, 1) as there:
        for keys, expected in [(here.keys, "123"), (there.keys, "1"), (here.keys + "ids = 2", "2"), (here.keys, "123")]:
            assert "".join(sorted(ledger(lab, keys)["question"])) == expected
        assert len(here.asked("candlesticks")) == 1


def test_a_backfill_fetches_only_the_questions_of_its_times(lab):
    with Kalshi() as venue:
        for year in (2022, 2024):
            venue.add(f"S-{year}", f"{year}-11-08", {f"{year}-11-06": 0.5}, "yes")
        lab.study(source=venue.keys, path=None)
        results = oddsaudit.backfill(lab.study_path, cycles=["2022"], workspace=lab.workspace)
        assert by_question(results.ledger, "status") == {"S-2022": "scored"}
        assert [request.path for request in venue.asked("candlesticks")] == ["/historical/markets/S-2022/candlesticks"]
        assert len(ledger(lab, venue.keys)) == len(venue.asked("candlesticks")) == 2


def test_tables_and_overrides_decide_which_windows_are_fetched(lab, venue):
    lab.write("when.csv", "question,scheduled\n1,2024-02-24T00:00Z\n")
    override = '[[overrides]]\nwhere = { question = "2" }\nset = { scheduled = "2024-02-24T00:00Z" }\nreason = "Moved."'
    rows = ledger(lab, venue.keys + SCHEDULE + 'ids = [1, 2, 3]\nquestions = "when.csv"', tail=override)
    assert by_question(rows, "p") == {"1": 0.1, "2": 0.2, "3": 0.35}


def test_the_environment_can_point_a_source_elsewhere(lab, monkeypatch):
    with stocked(Kalshi, 1) as venue:
        monkeypatch.setenv("ODDSAUDIT_KALSHI_URL", venue.url)
        assert by_question(ledger(lab, 'kind = "kalshi"'), "p") == {"1": 0.15}


def test_a_response_that_nests_too_deeply_is_refused(lab, venue):
    venue.fault = lambda request: b"[" * 1_000_000
    with pytest.raises(AuditError, match="deeper than the limit of 32"):
        preview(lab, venue.keys + SCHEDULE)


@pytest.mark.parametrize(
    "keys, said",
    [
        ('path = "a.csv"\ntag = "x"', "`tag` is a venue's key"),
        ('kind = "manifold"\nseries = "x"', "`series` does not apply to a manifold source"),
        ('kind = "kalshi"\nscale = 100', "`scale` does not apply"),
        (
            'kind = "kalshi"\npath = "a"\ncategory = "x"',
            "`category` does not apply to a kalshi source that reads files",
        ),
        ('kind = "manifold"\npath = "a"', "reads no files"),
        ('kind = "fivethirtyeight"', "needs a `path` or a `url`"),
        ('kind = "kalshi"\nset = { outcome = "yes" }', "cannot give 'outcome'"),
        ('kind = "kalshi"\nbase_url = "ftp://x"', "write an address"),
        ('kind = "kalshi"\nsince = "soon"', "since: 'soon' is not a time"),
        ('kind = "kalshi"\nsince = 2024-02-01\nuntil = 2024-01-01', "`since` is after `until`"),
    ],
)
def test_keys_that_do_not_fit_are_errors(lab, keys, said):
    with pytest.raises(AuditError, match=said):
        preview(lab, keys, offline=True)


def test_keys_that_choose_nothing_are_named(lab, venue):
    lab.write("other.csv", "question,time,probability,outcome,scheduled\nq,2024-02-28T20:00,0.5,yes,2024-03-01T00:00\n")
    with pytest.raises(AuditError, match=r"no market of \w+ can be read that matches its keys"):
        preview(lab, venue.keys + 'category = "typo"')
    assert "markets matches its keys" in notes(preview(lab, venue.keys + 'category = "typo"', tail=OTHER))
