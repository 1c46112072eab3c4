"""Sorting and numbering integers, where polars' general means cost several times as much."""

from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

Integers = NDArray[np.int64]
Places = NDArray[np.intp]


def in_runs(code: NDArray[np.uint32]) -> tuple[NDArray[np.uint32], Places]:
    """The places in order of a code, ties staying as they are; and where in that order each code's run begins.

    Either way is several times faster than argsort.
    """
    size, span = len(code), int(code.max(initial=0)) + 1
    if span <= size < 2**31:
        # To store sparse rows by columns is a counting sort, which numpy lacks.
        rows = csr_array((np.ones(size, bool), code.view(np.int32), np.arange(size + 1, dtype=np.int32)), (size, span))
        columns = rows.tocsc()
        starts = columns.indptr[:-1][np.diff(columns.indptr) > 0]
        return columns.indices.astype(np.int32, copy=False).view(np.uint32), starts.astype(np.intp)
    keys = np.left_shift(code, 32, dtype=np.uint64)
    keys |= np.arange(size, dtype=np.uint32)
    keys.sort()
    ordered = keys >> 32
    return keys.astype(np.uint32), np.flatnonzero(np.append(size > 0, ordered[1:] != ordered[:-1]))


def _number_by_sorting(keys: Integers) -> tuple[Integers, Integers]:
    order = in_runs(keys.astype(np.uint32))[0]
    if keys.max() >> 32:
        order = order.take(in_runs((keys.take(order) >> 32).astype(np.uint32))[0])
    ordered = keys.take(order)
    is_new = np.ones(len(keys), dtype=bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    number = np.empty(len(keys), dtype=np.int64)
    number[order] = np.cumsum(is_new) - 1
    return number, order[is_new].astype(np.int64)


def numbered(*keys: pl.Series) -> tuple[Places, Places]:
    """Number the distinct rows of some integer keys in order, blanks first: each row's number, and a row of each."""
    size = len(keys[0])
    codes, span, most_codes = np.zeros(size, np.intp), 1, 4 * size + 100_000
    for key in keys:
        if key.null_count() == size:
            continue
        values = (key.cast(pl.Int64).fill_null(cast(int, key.min()) - 1) if key.has_nulls() else key).to_numpy()
        least, most = int(values.min()), int(values.max())
        if least == most:
            continue
        if span > 1 and span * (most - least + 1) > most_codes:
            codes, examples = _without_gaps(codes, span, most_codes)
            span = len(examples)
        if span > 1:
            codes *= most - least + 1
        np.add(codes, values, out=codes, casting="unsafe")
        codes -= least
        span *= most - least + 1
    return _without_gaps(codes, span, most_codes)


def _without_gaps(codes: Places, span: int, most_codes: int) -> tuple[Places, Places]:
    if span > most_codes:
        return _number_by_sorting(codes)
    example = np.full(span, -1)  # a table of every code is far quicker than a sort
    example[codes] = np.arange(len(codes))
    examples = example[is_used := example >= 0]
    return codes if len(examples) == span else (np.cumsum(is_used) - 1).take(codes), examples


def least_by_group(values: NDArray[np.uint16], group: NDArray[np.integer], groups: int) -> NDArray[np.uint16]:
    least = np.full(groups, 2**16 - 1, dtype=np.uint16)
    np.minimum.at(least, group, values)
    return least


def rows_at(frame: pl.DataFrame, places: pl.Series) -> pl.DataFrame:
    """`frame[places]`. Where that is every row in order, as it often is, nothing is copied."""
    return frame if len(places) == len(frame) and rises(places) else frame[places]


def rows_or_blanks(frame: pl.DataFrame, places: NDArray[np.int32]) -> pl.DataFrame:
    """`frame[places]`, with a blank row for each place of -1. Polars is several times slower with blank places."""
    is_found = pl.Series(places >= 0)
    if not is_found.any():
        blanks = (pl.lit(None, dtype).alias(name) for name, dtype in frame.schema.items())
        return pl.DataFrame(height=len(places)).with_columns(blanks)
    rows = rows_at(frame, pl.Series(np.maximum(places, 0).view(np.uint32)))
    return rows if is_found.all() else rows.select(pl.when(is_found).then(pl.all()))


def blank_columns(frame: pl.DataFrame) -> list[str]:
    """Those that hold nothing. To take one out of its frame and ask it would give it memory of its own."""
    return [name for name, (blanks,) in frame.null_count().to_dict().items() if blanks == len(frame)]


def rises(numbers: pl.Series) -> bool:
    """Whether each is greater than the one before."""
    if numbers.has_nulls():
        return False
    values = numbers.to_numpy()
    return bool((values[1:] > values[:-1]).all())


def spans(start: Integers, stop: Integers) -> Integers:
    """All the places in the ranges, one range after another."""
    sizes = stop - start
    places: Integers = np.arange(sizes.sum()) + np.repeat(start - (np.cumsum(sizes) - sizes), sizes)
    return places
