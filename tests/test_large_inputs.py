"""The ways of working that only large inputs take, forced on small ones and held against the plain way."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from simulated_checks import SOUND
from simulated_markets import Market, with_late_noes
from support import wait_for

from oddsaudit import AuditError
from oddsaudit.flows import head_start
from oddsaudit.flows.reviewing import answer, querying
from oddsaudit.sources import grouping
from oddsaudit.transforms import publishing
from oddsaudit.transforms.arrays import in_runs, numbered
from oddsaudit.warehouse import connections, database, ingest, lake, numbering, raw
from oddsaudit.warehouse.numbering import IdColumn, number_questions
from oddsaudit.warehouse.statistics import calculator, samples, verdicts
from oddsaudit.warehouse.statistics.calibration import calibration_figures
from oddsaudit.warehouse.statistics.means import bias_figures, paired_figures
from oddsaudit.warehouse.statistics.samples import Sample
from oddsaudit.warehouse.statistics.slopes import slope_figures
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace

FIGURES = {
    "bias": bias_figures,
    "bins": lambda sample: calibration_figures(sample, [0, 3 * 10**8, 10**9]).sort("bin"),
    "slope": slope_figures,
    "paired": paired_figures,
}


@pytest.mark.parametrize("table", FIGURES)
@pytest.mark.parametrize("moved_share", [0, 0.1, 1])
def test_summing_in_pieces_and_only_what_a_retest_changes_alters_no_figure(monkeypatch, table, moved_share):
    random = np.random.default_rng(2)
    pairs = with_late_noes(Market("ladders", 900, "common", "overpriced", days=40).draw(1), 0.02)
    # The two segments lean opposite ways, and some prices are 0.
    p = pl.when(pl.col("event") % 2 == 0).then(pl.col("p") ** 0.4).otherwise(pl.col("p") ** 3).round(2)
    shift = pl.Series(0.03 * (random.random(len(pairs)) < moved_share))
    pairs = pairs.with_columns(p=p, rival="p", rival_mid="p").with_columns(mid=(pl.col("p") - shift).abs())
    pairs = pairs if table == "paired" else pairs.drop("rival", "rival_mid")
    pairs = pairs.sort("event", "p")

    def figures():
        weightings = ["equal"] if table == "paired" else ["equal", "event"]
        sample = Sample.of(pairs, "run", weightings, [None, pairs["event"] % 2])
        found = FIGURES[table](replace(sample, cells=sample.cells.with_columns(**SOUND)))
        tests = [name for name in found.columns if name.endswith("_test")]
        return found.sort("weighting", "segment_id", maintain_order=True).select(
            pl.exclude(tests),
            *(pl.col(name).struct.field("failure").alias(f"{name} failure") for name in tests),
            *((pl.col(name).struct.field("worst_p") + 1e-300).log().alias(name) for name in tests),
            was_worsened=pl.any_horizontal(
                pl.col(name).struct.field("worst_p") > pl.col(name).struct.field("p_value") for name in tests
            ),
        )

    plain = figures()
    monkeypatch.setattr(samples, "FEW_PAIRS", 0)
    for module in (calculator, verdicts):
        monkeypatch.setattr(module, "PIECE_ROWS", 900)
    assert plain["was_worsened"].any()
    assert_frame_equal(figures().drop("was_worsened"), plain.drop("was_worsened"))


@pytest.mark.parametrize("span", [1, 7, 400, 2**32])
def test_sorting_and_numbering_agree_with_numpy(span):
    random = np.random.default_rng(span)
    first, second = random.integers(0, span, (2, 500), dtype=np.uint32)
    order, starts = in_runs(first)
    assert order.tolist() == np.argsort(first, kind="stable").tolist()
    assert starts.tolist() == np.unique(np.sort(first), return_index=True)[1].tolist()

    keys = np.column_stack([first.astype(np.int64) - 3, np.where(second % 3, second.astype(np.int64), -1)])
    number, examples = numbered(pl.Series(keys[:, 0]), pl.Series(keys[:, 1]).replace(-1, None))
    distinct, expected = np.unique(keys, axis=0, return_inverse=True)
    assert number.tolist() == expected.tolist() and keys[examples].tolist() == distinct.tolist()


@pytest.mark.parametrize("at_once", [1, 10**6])
def test_questions_keep_their_order_as_files_come_and_go(tmp_path, monkeypatch, at_once):
    monkeypatch.setattr(numbering, "IDS_AT_ONCE", at_once)
    random, files = np.random.default_rng(1), {}
    for night in range(25):
        ids = [f"é{n}" if n % 5 else f"question number {n}" for n in random.integers(0, 300, random.choice([0, 4, 90]))]
        files[str(night)] = sorted(ids) if night % 2 else ids
        files.pop(str(random.integers(0, 25)), None)
        columns = [IdColumn(key, lambda own=own: pl.Series(own, dtype=pl.String)) for key, own in files.items()]
        names, numbers = number_questions(Workspace(tmp_path), tmp_path / "numbers", columns)
        assert names.to_list() == sorted({name for own in files.values() for name in own})
        assert [names.gather(own).to_list() for own in numbers] == list(files.values())


def test_prices_of_any_grain_come_back_exactly_from_many_pieces(lab, monkeypatch):
    for module, name in ((lake, "CHUNK_ROWS"), (lake, "FACT_ROWS"), (publishing, "PIECE_ROWS")):
        monkeypatch.setattr(module, name, 2)
    monkeypatch.setattr("oddsaudit.sources.tables.reading.BATCH_ROWS", 2)
    prices = [0.01, 1.0, 0.575, 0.999, 0.0001, 0.9999, 0.123456789, 0.5]
    for place in range(0, len(prices), 2):
        rows = [f"q{n},{prices[n]},{prices[n]},{prices[n] * (n == 0)},{n % 2}" for n in (place, place + 1)]
        lab.write(f"quotes/{place}.csv", "\n".join(["question,last,ask,bid,outcome", *rows]))
    results = lab.run(top="", path="quotes/*.csv")
    assert len(list(lab.workspace.glob("lake/*/resolutions*"))) > 1
    assert results.pairs["p", "y"].rows() == [(p, n % 2) for n, p in enumerate(prices)]
    assert results.pairs["spread"].to_list() == [0, *[None] * 7]
    with querying(results.stored_in, results.version, None, Workers()) as connection:
        quotes = answer(connection, "SELECT last, ask, bid FROM quotes ORDER BY question", None)
        assert answer(connection, "SELECT count(*) FROM resolutions", None).item() == len(prices)
    assert quotes.rows() == [(p, p if p < 1 else None, p if p == prices[0] else None) for p in prices]


def test_long_rules_do_not_outgrow_the_databases_memory(lab, monkeypatch):
    monkeypatch.setattr(database, "THREADS", 1)  # which alone would allow about 50 MB
    number, text = pl.int_range(30_000), np.random.default_rng(1).bytes(1500).hex()
    rules = pl.lit(text) + number.cast(pl.String)
    pl.select(question=number, rules=rules, probability=0.4, outcome=number % 2).write_parquet(lab.folder / "q.parquet")
    results = lab.run(top="", path="q.parquet", source='columns = { rules = "rules" }')
    assert results.questions.filter(question="7")["rules"].to_list() == [f"{text}7"]


def test_a_ledger_that_is_stored_group_by_group_is_the_same(lab, monkeypatch):
    monkeypatch.setattr(connections, "ROW_GROUP", 3)
    rows = [(f"q{n:02}", n / 20, n % 2) for n in range(20)]
    results = lab.run("\n".join(["question,probability,outcome", *(",".join(map(str, row)) for row in rows)]), top="")
    assert results.pairs["question", "p", "y"].rows() == rows


def test_large_files_are_parsed_once_though_that_begins_as_they_are_archived(lab, monkeypatch):
    for module in (grouping, head_start):
        monkeypatch.setattr(module, "LARGE_FILE", 1)
    parsed, write_part, archive_file = [], ingest.write_part, raw.archive_file

    def write_and_tell(workspace, key, batches):
        parsed.append(key)
        return write_part(workspace, key, batches)

    def slow_disk(workspace, file):
        wait_for(lambda: parsed or file.path.name == "0.csv", seconds=20)
        return archive_file(workspace, file)

    monkeypatch.setattr(ingest, "write_part", write_and_tell)
    monkeypatch.setattr(raw, "archive_file", slow_disk)
    for n in range(5):
        lab.write(f"quotes/{n}.csv", f"question,probability,outcome\nq{n},0.{n + 1},1\n")
    assert lab.run(top="", path="quotes/*.csv").pairs["p"].to_list() == [0.1, 0.2, 0.3, 0.4, 0.5]
    assert len(parsed) == 5
    assert sorted(parsed) == sorted(part.name for part in lab.workspace.glob("lake/*"))


def test_a_large_file_that_fails_in_its_head_start_is_named_as_any_other(lab, monkeypatch):
    for module in (grouping, head_start):
        monkeypatch.setattr(module, "LARGE_FILE", 1)
    lab.write("quotes/bad.csv", "question,chance,outcome\nq,0.4,1\n")
    lab.write("quotes/good.csv", "question,probability,outcome\nr,0.4,1\n")
    with pytest.raises(AuditError, match=r"bad\.csv: no column holds a price"):
        lab.run(top="", path="quotes/*.csv")
