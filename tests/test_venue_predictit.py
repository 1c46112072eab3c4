import gzip
import json
import logging

import polars as pl
import pytest
from support import at, by_question, one
from venue_servers import PredictIt
from venue_support import lake, ledger, notes, preview, quick_retries, whole_ledger  # noqa: F401

from oddsaudit.schemas.errors import AuditError
from oddsaudit.warehouse import raw

KIND = 'kind = "predictit"\n'


@pytest.fixture(scope="module")
def recorded(shared):
    return shared / "venues" / "predictit"


def saved(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def feed(stamp, *markets, **contract):
    prices = {"lastTradePrice": 0.6, "bestBuyYesCost": 0.62, "bestSellYesCost": 0.58, "dateEnd": "NA"} | contract
    return {
        "markets": [
            {"id": id, "name": name, "timeStamp": stamp, "contracts": [{"id": id * 10, "name": name} | prices]}
            for id, name in (markets or [(1, "Will it?")])
        ]
    }


def files(pattern):
    return f"{KIND}path = {json.dumps(str(pattern))}\n"


def test_the_autumn_feeds_score_both_governor_races_with_no_price_from_election_night(lab, recorded):
    eve = saved(recorded / "all_20211102T035754Z.json.gz")
    contracts = {
        (m["id"], c["name"]): c["id"] for m in eve["markets"] if m["id"] in (7000, 7001) for c in m["contracts"]
    }
    winners = {contracts[7001, "Republican"], contracts[7000, "Democratic"]}
    lab.write("results.csv", "question,outcome\n" + "".join(f"{id},{id in winners}\n" for id in contracts.values()))
    keys = files(recorded / "all_2021*.json.gz") + 'questions = "results.csv"\nset = { scheduled = "2021-11-02" }'
    results = lab.run(top='horizons = ["14d", "7d", "1d"]', source=keys, path=None)

    expected = {}
    for horizon, stamp in {"14d": "1019T195624", "7d": "1026T151743", "1d": "1102T035754"}.items():
        for market in saved(recorded / f"all_2021{stamp}Z.json.gz")["markets"]:
            for contract in market["contracts"] if market["id"] in (7000, 7001) else []:
                expected[horizon, str(contract["id"])] = contract["lastTradePrice"], int(contract["id"] in winners)
    assert {row[:2]: row[2:] for row in results.pairs.select("horizon", "question", "p", "y").rows()} == expected
    assert len(expected) == 12
    assert results.pairs["quoted_at"].max() == at("2021-11-02T03:57:19.180676")
    assert results.rejects.is_empty()

    # Market 7336 vanished with a leader at 0.61 that lost. It is listed for the user, and never scored.
    sheet = pl.read_csv(lab.workspace / "sheets" / "s" / "m-vanished.csv")
    assert 7336 in sheet["market"] and 7001 not in sheet["market"] and 6867 not in sheet["market"]
    assert set(results.ledger.filter(event="7336")["outcome"]) == {"pending"}
    catalog, quotes = lake(lab)
    assert catalog.counts["m"].stored == len(quotes) + 4 == 41_228 + 4
    assert len(catalog.facts) < 3 * len(catalog.ids)


def test_fault_13_stamps_are_new_york_time(lab, recorded):
    keys = f"{KIND}ids = 6867\npath = " + json.dumps([str(recorded / f"all_202111{day}*") for day in ("02T16", "07")])
    rows = ledger(lab, keys, 'horizons = ["2021-11-03T00:00Z", "2021-11-08T00:00Z"]').filter(question="23547")
    assert sorted(rows["quoted_at"]) == [at("2021-11-02T15:59:43.643731"), at("2021-11-07T18:28:30.664603")]


def test_an_empty_side_or_no_trade_is_no_price(lab):
    lab.write("a.json", json.dumps(feed("2024-01-01T12:00:00", lastTradePrice=0, bestSellYesCost=None)))
    rows = ledger(lab, files("a.json"), 'horizons = ["2024-01-02T00:00Z"]\nprice = ["last", "mid", "ask"]')
    assert dict(rows.select("price_rule", "p").rows()) == {"last": None, "mid": None, "ask": 0.62}


def test_every_spelling_of_the_end_date(lab):
    ends = {
        "2021-11-01T23:59:00": "2021-11-02T03:59",
        "12/15/2021 11:59 PM (ET)": "2021-12-16T04:59",
        "12/5/2021 11:59:59 PM (ET)": "2021-12-06T04:59:59",
        "10/31/2021 12:00 a.m.": "2021-10-31T04:00",
        "1/2/2022 12:00:01 AM (ET) [beginning of the day]": "2022-01-02T05:00:01",
        "N/A": None,
        "when it ends": None,
    }
    for id, end in enumerate(ends, 1):
        lab.write(f"{id}.json", json.dumps(feed("2021-10-01T12:00:00", (id, "Q"), dateEnd=end)))
    rows = ledger(lab, files("*.json")).sort("question")
    assert rows["scheduled"].to_list() == [end and at(end) for end in ends.values()]
    assert rows["note"].drop_nulls().to_list() == ["Ends: when it ends"]


def test_fault_14_a_charts_midnight_starts_the_day_whose_close_it_gives(lab, recorded):
    keys = files(recorded / "chart_90d_congress_2020.csv")
    rows = ledger(lab, keys, 'horizons = ["2019-09-25T20:00", "2019-09-25"]').filter(side="D House, D Senate")
    assert rows.sort("cutoff").select("p", "quoted_at").rows() == [
        (None, None),
        (0.33, at("2019-09-26T03:59:59.999999")),
    ]
    assert set(rows["question"]) == {"chart_90d_congress_2020 | D House, D Senate"}


def test_resaved_hourly_and_overlapping_charts(lab, shared):
    keys = files(shared / "data" / "predictit_chart_download" / "predictIT.csv")
    assert one(ledger(lab, keys, 'horizons = ["2024-07-14"]'), side="Trump")["p"] == 0.67
    header = "ContractName,DateString,CloseSharePrice,TradeVolume\n"
    lab.write("m.csv", header + "A,1/2/2024 12:00:00 PM,$0.40,5\nA,1/2/2024 1:00:00 PM,$0.50,5\n")
    lab.write("m (1).csv", header + "A,1/2/2024 1:00:00 PM,$0.55,9\nA,1/2/2024 2:00:00 PM,$0.55,0\n")
    rows = ledger(lab, files("m*.csv"), 'horizons = ["2024-01-02T13:30", "2024-01-02T16:00"]').sort("cutoff")
    assert rows.select("p", "quoted_at").rows() == [(0.4, at("2024-01-02T18:00")), (0.55, at("2024-01-02T19:00"))]


def test_polls_accumulate_and_the_sheet_is_never_overwritten_once_filled(lab, caplog):
    markets = [(1, "=HYPERLINK(1)"), (2, "Second"), (3, "Third")]
    sheet, top = lab.workspace / "sheets" / "s" / "m-vanished.csv", 'horizons = ["2024-01-02T00:00Z"]'
    with PredictIt() as venue, caplog.at_level(logging.INFO, "oddsaudit"):
        for day in (1, 2):
            venue.feed = feed(f"2024-01-0{day}T12:00:00", *markets[day - 1 :], lastTradePrice=0.99)
            results = preview(lab, venue.keys, top)
        assert set(results.sample["status"]) == {"pending"}
        assert str(sheet) in caplog.text and str(lab.folder) not in notes(results)
        assert pl.read_csv(sheet).select("question", "wording", "outcome").rows() == [(10, "'=HYPERLINK(1)", None)]

        filled = sheet.read_bytes().replace(b"UTC,", b"UTC,no")
        sheet.write_bytes(filled)
        venue.feed = feed("2024-01-03T12:00:00", markets[2])
        rows = ledger(lab, venue.keys + f"questions = {json.dumps(str(sheet))}", top)
        assert by_question(rows, "y", "title")["10"] == (0, "=HYPERLINK(1)")
        assert sheet.read_bytes() == filled
        assert pl.read_csv(sheet.with_name("m-vanished-2.csv"))["question"].to_list() == [20]

        venue.feed = {"markets": []}
        results = preview(lab, venue.keys + "ids = [2, 3]", top)
        assert "answered with no markets" in results.failed_sources["m"]
        assert "1 contracts of 1 markets are no longer quoted" in notes(results)
        assert "1 contracts of 1 markets" in notes(preview(lab, venue.keys + "ids = 1", top, offline=True))


@pytest.mark.parametrize(
    "content, said",
    [
        ('{"markets": [{"id": 1', "cut short, or is not a PredictIt feed"),
        ('{"other": 1}', "not a PredictIt feed"),
        ("[" * 100_000, "deeper than the limit of 32"),
        (json.dumps(feed("yesterday")), "1 of 1 rows cannot be read"),
    ],
    ids=["cut", "other", "deep", "stamp"],
)
def test_a_bad_saved_feed_is_named(lab, content, said):
    lab.write("good.json", json.dumps(feed("2024-01-01T12:00:00")))
    lab.write("bad.json", content)
    with pytest.raises(AuditError, match=f"bad.json: .*{said}"):
        ledger(lab, files("*.json"))


def test_the_time_of_a_poll_tells_which_of_the_repeated_hours_it_was_in(lab, monkeypatch):
    lab.write("a.json", json.dumps(feed("2021-11-07T01:30:00")))
    top = 'horizons = ["2021-11-07T12:00Z"]'
    assert one(ledger(lab, files("a.json"), top))["quoted_at"] == at("2021-11-07T07:00")
    store, polled_at = raw.store, {"time": at("2021-11-07T05:30:20")}
    monkeypatch.setattr(raw, "store", lambda *arguments: store(*arguments).model_copy(update=polled_at))
    with PredictIt() as venue:
        venue.feed = feed("2021-11-07T01:30:00")
        assert one(ledger(lab, venue.keys, top))["quoted_at"] == at("2021-11-07T05:30")


@pytest.mark.parametrize("read_in_time, pick", [(False, (None, "conflict")), (True, (0.7, "pending"))])
def test_two_saved_feeds_of_the_repeated_hour_give_the_later_or_a_conflict(lab, monkeypatch, read_in_time, pick):
    lab.write("a.json", json.dumps(feed("2021-11-07T01:50:00", lastTradePrice=0.3)))
    lab.write("b.json", json.dumps(feed("2021-11-07T01:10:00", lastTradePrice=0.7)))
    store, times = raw.store, {"a.json": at("2021-11-07T05:51"), "b.json": at("2021-11-07T06:11")}
    if read_in_time:
        monkeypatch.setattr(
            raw, "store", lambda *given: store(*given).model_copy(update={"time": times[given[3][-6:]]})
        )
    rows = ledger(lab, files("*.json"), 'horizons = ["2021-11-07T12:00Z"]')
    assert rows.select("p", "status").rows() == [pick]


def test_a_renamed_contract_keeps_its_newest_title(lab):
    lab.write("b.json", json.dumps(feed("2021-11-01T12:00:00", (1, "Old?"))))
    lab.write("a.json", json.dumps(feed("2021-11-02T12:00:00", (1, "Reworded?"))))
    assert one(ledger(lab, files("*.json")))["title"] == "Reworded?"


def test_a_questions_tables_key_on_the_source_is_pointed_to_its_place(lab):
    lab.write("feed.json", json.dumps(feed("2021-11-01T12:00:00")))
    lab.write("results.csv", "contract,outcome,scheduled\n10,yes,2021-11-02\n")
    with pytest.raises(AuditError, match=r"questions = \{ path = \"FILE\", columns = "):
        ledger(lab, files("feed.json") + 'questions = "results.csv"\ncolumns = { question = "contract" }')
    table = 'questions = { path = "results.csv", columns = { question = "contract" } }'
    assert by_question(ledger(lab, files("feed.json") + table), "p", "y") == {"10": (0.6, 1)}
