"""What a column means: odds, sides, winners, outcome words and the marks of a trade."""

import polars as pl
import pytest

from oddsaudit.schemas.sources import Parsing
from oddsaudit.transforms.mapping import FILE, LINE, Shape
from oddsaudit.transforms.table import parse_table


def quotes_of(**columns):
    rows = pl.DataFrame(columns).with_row_index(LINE, 2).with_columns(pl.lit(0, pl.UInt32).alias(FILE))
    return parse_table(rows.with_columns(question=pl.lit("q"), last=0.5), Shape(Parsing()), ["f.csv"]).quotes


@pytest.mark.parametrize(
    "cells",
    [
        ["10", "9", "9007199254740993", "9007199254740992"],
        [2, 1, 4, 3],
        [2.0, 1.0, 4.0, 3.0],
        ["2024-01-02T00:00Z", "2024-01-01T00:00Z", "2024-01-02T00:00:01.5Z", "2024-01-02T00:00:01.25Z"],
    ],
)
def test_a_sequence_is_numbers_or_times(cells):
    assert quotes_of(sequence=cells)["sequence"].arg_sort().to_list() == [1, 0, 3, 2]


def test_fills_are_told_apart_by_their_ids_and_other_cells():
    quotes = quotes_of(volume=[5] * 4, trade_id=["a", " a", "b", None], taker=["x", "y", "x", "x"])
    assert quotes["trade_id"].is_first_distinct().to_list() == [True, False, True, True]
    assert quotes["trade_id"][3] is None
    assert quotes["other_cells"].is_first_distinct().to_list() == [True, True, False, False]
    assert "other_cells" not in quotes_of(taker=["x", "y"]).columns
