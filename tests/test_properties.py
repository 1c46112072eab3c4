"""Seeded properties of the whole pipeline, over messy little markets cut into many runs of the lake."""

import json
import tempfile
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pytest import approx
from support import Lab, at

SCHEDULED = at("2024-03-20T12:00")
HORIZONS = {"3h": 3, "1h": 1}
cents = st.none() | st.integers(1, 99)
quote = st.tuples(st.sampled_from("xy"), st.sampled_from("abcd"), st.integers(-1, 6), cents, cents, st.integers(0, 3))
# The first row guarantees a pair; repeats make exact duplicates.
markets = st.lists(quote, min_size=8, max_size=40).map(lambda rows: [("x", "z", 4, 50, 49, 1), *rows, *rows[:3]])
OUTCOMES = {"a": "yes", "b": "no", "c": "void", "d": "", "z": "yes"}


def run(rows, bad_rows=0):
    lines = ["forecaster,question,time,last,bid,ask,volume,outcome"]
    for forecaster, question, hours, last, bid, volume in rows:
        prices = ",".join("" if price is None else str(price) for price in (last, bid, bid and min(bid + 2, 99)))
        lines.append(
            f"{forecaster},{question},{SCHEDULED - timedelta(hours=hours)},{prices},{volume},{OUTCOMES[question]}"
        )
    lines += ["x,a,soon,1,1,1,1,yes"] * bad_rows
    with tempfile.TemporaryDirectory() as folder, patch("oddsaudit.warehouse.lake.CHUNK_ROWS", 7):
        results = Lab(Path(folder)).run(
            "\n".join(lines),
            top=f'horizons = {json.dumps(list(HORIZONS))}\nprice = ["last", "mid"]',
            source=f'scale = 100\nset.scheduled = "{SCHEDULED}"',
        )
        counts = json.loads(results.database.with_name("manifest.json").read_text())["counts"]["m"]
        return results.version, {name: results[name] for name in ("ledger", "bias", "calibration", "rejects")}, counts


@settings(max_examples=8)
@given(markets, st.integers(0, 3))
def test_counts_reconcile_and_picks_match_a_plain_search(rows, bad_rows):
    _, tables, counts = run(rows, bad_rows)
    assert counts["read"] == len(rows) + bad_rows == counts["stored"] + counts["duplicates"] + len(tables["rejects"])
    assert len(tables["ledger"]) == len({row[:2] for row in rows}) * len(HORIZONS) * 2
    assert tables["bias"].filter(weighting="equal")["n"].sum() == len(tables["ledger"].filter(status="scored"))
    for entry in tables["ledger"].filter(price_rule="last").to_dicts():
        own = {row for row in rows if row[:2] == (entry["forecaster"], entry["question"])}
        in_time = [row for row in own if row[2] >= HORIZONS[entry["horizon"]]]
        trades = [row for row in in_time if row[3] and row[5]]
        sweep = [row for row in trades if row[2] == min(trade[2] for trade in trades)]
        mean = sweep and sum(row[3] * row[5] for row in sweep) / sum(row[5] for row in sweep) / 100
        assert entry["p"] == (approx(mean, abs=1e-9) if sweep else None)
        assert entry["volume"] == (sum(row[5] for row in in_time) if in_time else None)


@settings(max_examples=5)
@given(markets, st.randoms(use_true_random=False))
def test_row_order_changes_nothing(rows, random):
    (version, tables, _), (other_version, others, _) = run(rows), run(random.sample(rows, len(rows)))
    assert version == other_version
    for name, table in tables.items():
        assert_frame_equal(table.drop("line", strict=False), others[name].drop("line", strict=False), check_exact=True)


@settings(max_examples=5)
@given(markets, st.lists(quote, min_size=3))
def test_no_quote_after_a_cutoff_changes_its_pair(rows, others):
    changed = [row for row in rows if row[2] >= 3] + [(*row[:2], min(row[2], 2), *row[3:]) for row in others]
    before, after = (run(market)[1]["ledger"].filter(horizon="3h", status="scored") for market in (rows, changed))
    assert_frame_equal(before.drop("line"), after.drop("line"), check_exact=True)
