"""Trade tapes: sweeps, fills that look alike, and downloads that overlap."""

import pytest
from pytest import approx
from support import by_question

DUE = 'set = { scheduled = "2024-01-03T00:00Z" }'
NOON = "2024-01-01T12:00:00.5Z"


def tape(*rows, first="receipt"):
    return "\n".join([f"{first},question,last,volume,outcome,time", *(f"{row},{NOON}" for row in rows)])


@pytest.fixture(params=["one part", "a part for each file", "a run for each row"])
def any_lake(request, monkeypatch):
    """However the lake happens to be cut up, the answer is the same."""
    if request.param == "a part for each file":
        monkeypatch.setattr("oddsaudit.sources.grouping.LARGE_FILE", 1)
    elif request.param == "a run for each row":
        monkeypatch.setattr("oddsaudit.warehouse.lake.CHUNK_ROWS", 1)


@pytest.mark.parametrize("first", ["trade_id", "receipt", ""])
def test_a_sweep_gives_its_mean_price_and_fills_that_look_alike_both_count(lab, any_lake, first):
    rows = ["a,SWEEP,0.60,10,yes", "b,SWEEP,0.64,30,yes", "c,TWO,0.30,10,no", "d,TWO,0.30,10,no"]
    picks = lab.picks(tape(*rows, rows[0], rows[3], first=first), source=DUE)
    assert by_question(picks, "p", "volume") == {"SWEEP": (0.63, 40), "TWO": (0.3, 20)}
    assert ((picks["p"] - picks["y"]) ** 2).mean() == approx(0.11345)


def test_a_trade_in_two_overlapping_files_counts_once_whatever_its_row_number(lab, any_lake):
    lab.write("quotes1.csv", tape("1,q,0.6,10,yes", "2,q,0.6,10,yes", "3,q,0.9,20,yes"))
    lab.write("quotes2.csv", tape("7,q,0.6,10,yes", "8,q,0.6,10,yes", "9,q,0.6,10,yes", "1,p,0.1,1,no"))
    picks = lab.picks(path="quotes*.csv", source=DUE)
    assert by_question(picks, "p", "volume") == {"q": (0.72, 50), "p": (0.1, 1)}


def test_trades_with_different_ids_both_count_in_any_files(lab, any_lake):
    lab.write("quotes1.csv", tape("a,q,0.6,10,yes", "b,q,0.6,10,yes", first="trade_id"))
    lab.write("quotes2.csv", tape("b,q,0.6,10,yes", "c,q,0.6,10,yes", first="trade_id"))
    assert by_question(lab.picks(path="quotes*.csv", source=DUE), "volume") == {"q": 30}


def test_a_sequence_orders_a_sweep(lab, any_lake):
    picks = lab.picks(tape("10,q,0.60,10,yes", "9,q,0.64,30,yes", first="sequence"), source=DUE)
    assert by_question(picks, "p", "volume") == {"q": (0.6, 40)}


def test_two_prices_conflict_where_one_has_no_volume(lab, any_lake):
    assert by_question(lab.picks(tape("a,q,0.6,10,yes", "b,q,0.7,,yes"), source=DUE), "status") == {"q": "conflict"}
