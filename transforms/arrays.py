"""Sorting and numbering integers, where polars' general means cost several times as much."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

Integers = NDArray[np.int64]


def stably_by(code: NDArray[np.uint32], order: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.uint32]]:
    """`order` sorted by the code of each of its places, ties staying as they are; and the codes in that order."""
    # numpy sorts plain integers several times faster than it argsorts, so the place rides in the low half.
    halves = np.empty((len(order), 2), dtype="<u4")
    halves[:, 0], halves[:, 1] = np.arange(len(order), dtype=np.uint32), code[order]
    halves.view("<u8").ravel().sort()
    return order[halves[:, 0]], halves[:, 1]


def number_distinct(keys: Integers) -> tuple[Integers, Integers]:
    """Where each distinct key first stands, in key order; and for every key, which of those it is."""
    order = np.arange(len(keys))
    for half in (keys.astype(np.uint32), (keys >> 32).astype(np.uint32)):
        order = stably_by(half, order)[0] if half.any() else order
    ordered = keys[order]
    is_new = np.ones(len(keys), dtype=bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    number = np.empty(len(keys), dtype=np.int64)
    number[order] = np.cumsum(is_new) - 1
    return order[is_new], number


def least_by_group(values: NDArray[np.uint16], group: Integers, groups: int) -> NDArray[np.uint16]:
    least = np.full(groups, 2**16 - 1, dtype=np.uint16)
    np.minimum.at(least, group, values)
    return least


def rows_at(frame: pl.DataFrame, places: pl.Series) -> pl.DataFrame:
    """`frame[places]`. Where that is every row in order, as it often is, nothing is copied."""
    in_order = len(places) == len(frame) and not places.has_nulls() and (np.diff(places.to_numpy()) == 1).all()
    return frame if in_order else frame[places]


def spans(start: Integers, stop: Integers) -> Integers:
    """All the places in the ranges, one range after another."""
    sizes = stop - start
    places: Integers = np.arange(sizes.sum()) + np.repeat(start - (np.cumsum(sizes) - sizes), sizes)
    return places
