import gzip
import json
import time

import polars as pl
import pytest
from support import at, by_question, one
from venue_servers import DAY, Manifold, iso, millis
from venue_support import lake, ledger, notes, preview, quick_retries, whole_ledger  # noqa: F401

from oddsaudit.schemas.errors import AuditError
from oddsaudit.sources.manifold import fetching as connector

OPEN = 'horizons = ["open+7d"]'


@pytest.fixture
def venue():
    with Manifold() as server:
        yield server


@pytest.fixture(scope="module")
def recorded(shared):
    return shared / "venues" / "manifold"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def multi(venue, id, answers, sum_to_one=True, **keys):
    listed = [{"id": name, "text": name.title(), "userId": "SecretCreator", "probability": 1} for name in answers]
    venue.add(id, outcomeType="MULTIPLE_CHOICE", mechanism="cpmm-multi-1", **keys)
    venue.markets[id] |= {"answers": listed, "shouldAnswersSumToOne": sum_to_one}


def test_the_price_is_the_last_bet_up_to_the_cutoff_however_old(lab, venue):
    venue.add("a", bets={"2024-01-01T01:00": 0.6, "2024-01-08T00:00:00.001": 0.9}, resolution="YES")
    venue.add("b", bets={"2024-01-02": 0.4, "2024-01-08T00:00": 0.3}, resolution="NO")
    venue.add("quiet", bets={"2024-02-01": 0.2}, resolution="NO")
    assert by_question(ledger(lab, venue.keys, OPEN), "p", "y", "status", "volume") == {
        "a": (0.6, 1, "scored", None),
        "b": (0.3, 0, "scored", None),
        "quiet": (None, 0, "no_quote", None),
    }


def test_a_rerun_fetches_only_news_and_follows_reversals(lab, venue):
    venue.add("a", bets={"2024-01-02": 0.6}, resolution="YES")
    venue.add("b", bets={"2024-01-02": 0.3}, resolution="NO")
    first = lab.run(top=OPEN, source=venue.keys, path=None)
    venue.requests.clear()
    again = lab.run()
    assert (again.version, again.published, venue.asked("/bets")) == (first.version, False, [])

    venue.resolve("a", "NO")
    venue.unresolve("b")
    venue.add("c", opened="2024-01-05", bets={"2024-01-06": 0.8}, resolution="YES")
    assert by_question(ledger(lab, venue.keys, OPEN), "y", "status") == {
        "a": (0, "scored"),
        "b": (None, "pending"),
        "c": (1, "scored"),
    }
    assert [request.one("contractId") for request in venue.asked("/bets")] == ["c"]

    stored = [path for folder in ("lake", "reports") for path in (lab.workspace / folder).rglob("*") if path.is_file()]
    texts = [pl.read_parquet(path).write_csv().encode() for path in stored if path.suffix == ".parquet"]
    assert not any(b"Secret" in content for content in [*texts, *(path.read_bytes() for path in stored)])
    assert "Secret" not in first.ledger.write_csv()
    assert "Manifold (manifold.markets)" in notes(first)


def test_between_full_listings_only_new_pages_and_doubtful_markets_are_read(lab, venue, monkeypatch):
    monkeypatch.setattr(connector, "LARGEST_PAGE", 3)
    for month in range(1, 10):
        venue.add(f"m{month}", f"2023-0{month}-01", bets={f"2023-0{month}-02": 0.5}, resolution=month > 1 and "YES")
    ledger(lab, venue.keys, OPEN)
    venue.requests.clear()
    venue.resolve("m1", "NO")
    venue.resolve("m2", "NO", "2024-03-02")
    assert by_question(ledger(lab, venue.keys, OPEN), "y").items() >= {"m1": 0, "m2": 1}.items()
    assert [request.path for request in venue.requests] == ["/markets", "/market/m1"]
    monkeypatch.setattr(connector, "RELIST_EVERY", 0)
    assert by_question(ledger(lab, venue.keys, OPEN), "y")["m2"] == 0


def test_the_world_cup_recordings(lab, venue, recorded):
    venue.markets = {market["id"]: market for market in lines(recorded / "worldcup_2026_markets.jsonl")}
    venue.markets["P2q96sySgs"] |= {
        "answers": lines(recorded / "worldcup_2026_market_answers.jsonl"),
        "shouldAnswersSumToOne": False,
    }
    venue.bets = lines(recorded / "worldcup_2026_bets.jsonl")
    cancelled = next(bet for bet in venue.bets if bet["id"] == "8CCQ6tdQhdS8")
    moved_at = at(iso(cancelled["createdTime"] // 1000 + 1)[:-1]).isoformat()
    rows = ledger(lab, venue.keys, f'horizons = ["2026-06-20T00:00Z", "{moved_at}"]\nfollow_up = "1d"')
    assert one(rows, horizon=moved_at, question=cancelled.get("answerId", cancelled["contractId"]))["p"] == 0.61

    rows = rows.filter(horizon="2026-06-20T00:00Z")
    assert by_question(rows.filter(event="P2q96sySgs"), "side", "y") == {
        "88dZtcdnRd": ("Argentina", 1),
        "zltqItUAgs": ("Argelia", 0),
        "N6SOsnsQZL": ("Austria", 0),
        "8Azl0ZhUC5": ("Jordan", 0),
    }
    last = {
        bet.get("answerId", bet["contractId"]): bet["probAfter"]
        for bet in sorted(venue.bets, key=lambda bet: (bet["createdTime"], not bet["isRedemption"]))
        if bet["createdTime"] <= millis("2026-06-20")
    }
    assert by_question(rows.filter(status="scored"), "p") == pytest.approx(last, abs=1e-9)


def test_faults_10_and_12_voids_are_never_scored_and_unknown_types_are_counted(lab, venue, recorded):
    page = json.loads(gzip.decompress((recorded / "markets_page_2026-01-31.json.gz").read_bytes()))
    venue.markets = {market["id"]: market for market in page if market["mechanism"] != "cpmm-multi-1"}
    venue.add("fund", outcomeType="QUADRATIC_FUNDING", mechanism="qf")
    venue.add("twin", token="CASH")
    results = preview(lab, venue.keys, 'horizons = ["2025-01-01T00:00Z"]')
    assert len(results.sample) == 309
    void = one(results.sample, question="Qsys20dP9n")
    assert (void["status"], void["y"], void["payout"]) == ("void", None, None)
    voids = sum(market["outcomeType"] == "BINARY" and market.get("resolution") == "CANCEL" for market in page)
    assert one(results.status_counts, status="void")["rows"] == voids
    assert "skipped: 1 CASH, 30 POLL, 1 QUADRATIC_FUNDING, 1 STONK." in notes(results)


def test_the_2022_set_gives_its_published_figures_as_a_table(lab, recorded):
    keys = f"""
        columns = {{ question = "contractId", time = "createdTime", probability = "probAfter" }}
        max_age = "none"
        [[sources.questions]]
        path = {json.dumps(str(recorded / "metaculusbot_2022_markets.csv"))}
        sql = "SELECT id AS question, closeTime AS scheduled, resolution AS outcome FROM file WHERE resolution <> 'MKT'"
    """
    path = str(recorded / "metaculusbot_2022_bets.csv.gz")
    bias = lab.run(top='horizons = ["1d", "7d", "30d"]', source=keys, path=path).bias.filter(weighting="equal")
    figures = {
        horizon: (n, round(n * rate), round(price, 6), round(brier, 6))
        for horizon, n, rate, price, brier in bias.select("horizon", "n", "yes_rate", "mean_p", "brier").rows()
    }
    assert figures == {
        "1d": (75, 20, 0.307165, 0.032784),
        "7d": (74, 19, 0.308517, 0.046873),
        "30d": (66, 16, 0.308765, 0.055709),
    }


def test_fault_11_mkt_is_partial_and_keeps_its_payout(lab, venue, recorded):
    row = one(pl.read_csv(recorded / "metaculusbot_2022_markets.csv"), id="5gzKDkj5B6NJJ9kltgu0")
    venue.markets[row["id"]] = row | {"outcomeType": "BINARY", "mechanism": "cpmm-1", "isResolved": True}
    assert by_question(ledger(lab, venue.keys, OPEN), "status", "payout", "y") == {row["id"]: ("partial", 0.17, None)}


def test_fault_9_a_close_past_the_year_9999_is_unknown(lab, venue):
    venue.add("far", closeTime=253402318740000)
    venue.add("near", bets={"2024-02-01": 0.4})
    assert by_question(ledger(lab, venue.keys), "status") == {"far": "no_schedule", "near": "pending"}


def test_fault_8_bets_that_share_a_time_across_pages_are_each_stored_once(lab, venue, monkeypatch):
    monkeypatch.setattr(connector, "FIRST_BETS", 2)
    venue.add("a", resolution="YES")
    venue.bet("a", "2024-01-02", 0.1)
    for before, after in ((0.1, 0.2), (0.3, 0.4), (0.2, 0.3)):
        venue.bet("a", "2024-01-03", after, probBefore=before)
    assert one(ledger(lab, venue.keys, OPEN))["p"] == 0.4
    assert [request.one("beforeTime") for request in venue.asked("/bets")][1] == str(millis("2024-01-03") + 1)
    assert sorted(lake(lab)[1]["last"] / 1e9) == pytest.approx([0.1, 0.2, 0.3, 0.4])


def test_fault_8_a_full_page_that_adds_nothing_fails_loudly(lab, venue, monkeypatch):
    monkeypatch.setattr(connector, "FIRST_BETS", 2)
    monkeypatch.setattr(connector, "LARGEST_PAGE", 2)
    venue.add("a", resolution="YES")
    for price in (0.2, 0.3, 0.4):
        venue.bet("a", "2024-01-03", price)
    with pytest.raises(AuditError, match="bets of market a share one time"):
        ledger(lab, venue.keys, OPEN)


def test_tied_bets_in_no_discernible_order_are_a_conflict(lab, venue):
    venue.add("a", resolution="YES")
    venue.bet("a", "2024-01-03", 0.6, probBefore=0.5)
    venue.bet("a", "2024-01-03", 0.5, probBefore=0.6)
    assert one(ledger(lab, venue.keys, OPEN))["status"] == "conflict"


def test_markets_that_share_a_creation_time_survive_paging(lab, venue, monkeypatch):
    monkeypatch.setattr(connector, "LARGEST_PAGE", 3)
    for name, day in zip("abcdefg", (9, 8, 7, 7, 6, 6, 5), strict=True):
        venue.add(name, f"2024-01-0{day}")
    assert sorted(ledger(lab, venue.keys, OPEN)["question"]) == list("abcdefg")


def test_a_listing_that_ignores_its_cursor_fails_loudly(lab, venue, monkeypatch):
    monkeypatch.setattr(connector, "LARGEST_PAGE", 2)
    for day in range(1, 5):
        venue.add(f"m{day}", f"2024-01-0{day}")
    venue.groups["g"], venue.fault = list(venue.markets), lambda request: "repeat"
    with pytest.raises(AuditError, match="repeated an earlier page"):
        ledger(lab, venue.keys + 'tag = "g"', OPEN)


def test_answers_that_sum_to_one(lab, venue):
    multi(venue, "race", ["ann", "bob"], resolution="bob")
    multi(venue, "shared", ["cy"], resolution="CHOOSE_MULTIPLE")
    multi(venue, "off", ["di"], resolution="CANCEL")
    venue.bet("race", "2024-01-02", 0.7, answerId="ann")
    venue.bet("race", "2024-01-02", 0.3, answerId="bob", isRedemption=True, shares=0)
    assert by_question(ledger(lab, venue.keys, OPEN), "event", "p", "y", "status") == {
        "ann": ("race", 0.7, 0, "scored"),
        "bob": ("race", 0.3, 1, "scored"),
        "cy": ("shared", None, None, "partial"),
        "di": ("off", None, None, "void"),
    }
    venue.requests.clear()
    ledger(lab, venue.keys, OPEN)
    assert [request.path for request in venue.requests] == ["/markets"]
    venue.resolve("race", "ann", "2024-03-02")
    assert by_question(ledger(lab, venue.keys, OPEN).filter(event="race"), "y") == {"ann": 1, "bob": 0}


def test_an_answer_that_resolves_alone_is_noticed(lab, venue):
    multi(venue, "list", ["ann", "bob"], sum_to_one=False)
    ledger(lab, venue.keys, OPEN)
    venue.markets["list"]["answers"][0] |= {"resolution": "NO", "resolutionTime": millis("2024-02-01")}
    assert by_question(ledger(lab, venue.keys, OPEN), "outcome") == {"ann": "no", "bob": "pending"}


def test_counting_back_from_the_schedules_that_survived_is_refused(lab, venue):
    venue.add("early", bets={"2024-01-02": 0.6}, resolution="YES", at="2024-02-29T12:00")
    venue.add("open", bets={"2024-01-02": 0.3})
    with pytest.raises(AuditError, match=r"(?s)1 of 2 questions were first seen resolved.*open\+7d.*since = ") as error:
        ledger(lab, venue.keys)
    assert venue.asked("/bets") == []
    rows = ledger(lab, venue.keys + 'set = { scheduled = "2024-02-20" }')
    assert by_question(rows, "p", "status") == {"early": (0.6, "scored"), "open": (0.3, "pending")}
    assert ledger(lab, venue.keys, OPEN)["scheduled"].null_count() == 2

    venue.add("new", opened=time.time() + 5, closes=time.time() + 9 * DAY)
    mend = str(error.value).rpartition(": ")[2]
    assert by_question(ledger(lab, venue.keys + mend), "status") == {"new": "not_due"}


def test_a_schedule_recorded_before_the_outcome_stands(lab, venue):
    venue.add("a", bets={"2024-02-20": 0.6, "2024-02-24": 0.9})
    ledger(lab, venue.keys, 'horizons = ["7d"]')
    venue.resolve("a", "YES", "2024-02-25")
    row = one(ledger(lab, venue.keys, 'horizons = ["7d"]'))
    assert (row["scheduled"], row["p"], row["status"]) == (at("2024-03-01T00:00"), 0.6, "scored")


def test_a_market_lost_between_two_runs_costs_its_like_their_schedules(lab, venue):
    venue.add("watched", closes=time.time() + 9 * DAY)
    ledger(lab, venue.keys)
    opened = time.time()
    venue.add("lost", opened, closes=opened + DAY + 0.002, resolution="YES", at=opened + 0.003)
    venue.add("survivor", opened, closes=opened + DAY + 0.002)
    results = preview(lab, venue.keys)
    assert by_question(results.sample, "status") == {
        "watched": "not_due",
        "lost": "no_schedule",
        "survivor": "no_schedule",
    }
    assert "the 1 others that were first seen after" in notes(results)


def test_narrowing_by_topic_id_and_date(lab, venue):
    venue.add("a", "2024-01-01T00:00", groupSlugs=["politics"])
    venue.add("b", "2024-01-02T23:59", groupSlugs=["sports"])
    venue.add("c", "2024-01-03T00:00", groupSlugs=["sports", "politics"])
    venue.groups["g1"] = ["b"]
    expected = {
        'tag = "g1"': "b",
        'ids = ["a", "c"]': "ac",
        'since = "2024-01-02"': "bc",
        "until = 2024-01-02": "ab",
        'category = "politics"': "ac",
        'category = "politics"\nsince = 2024-01-02': "c",
    }
    assert {keys: "".join(sorted(ledger(lab, venue.keys + keys, OPEN)["question"])) for keys in expected} == expected
    with pytest.raises(AuditError, match="Manifold has no market 'typo'"):
        ledger(lab, venue.keys + 'ids = ["a", "typo"]', OPEN)


def test_half_an_emoji_does_not_cost_the_page(lab, venue):
    venue.add("a", question="Cut \ud83d", bets={"2024-01-02": 0.6})
    venue.add("b", question="Whole \U0001f600")
    assert by_question(ledger(lab, venue.keys, OPEN), "title") == {"a": "Cut \ufffd", "b": "Whole \U0001f600"}
