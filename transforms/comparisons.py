"""Who is compared with whom, and on which questions."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.study import Comparison, Study
from oddsaudit.schemas.units import CERTAIN
from oddsaudit.transforms.arrays import spans
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.statuses import PRICED

MOST_TO_COMPARE_ALL = 20
Places = NDArray[np.intp]


class Matcher:
    """Lines forecasters up by `item`: a question, or the questions that a person has confirmed to be the same.

    A `match` is a comparison at one horizon and price rule, and a `member` is one of its forecasters.
    """

    def __init__(self, ledger: Ledger, study: Study, series: pl.DataFrame) -> None:
        """`series` is the ledger's, with the number `scored`, and `is_main` unless it is inside a long range."""
        self.ledger, self.study, self.series = ledger, study, series
        scored = series.group_by("forecaster", maintain_order=True).agg(pl.sum("scored"))
        self.pair_counts: dict[str, int] = dict(scored.filter(pl.col("scored") > 0).rows())

    def comparisons(self) -> list[Comparison]:
        forecasters = self.ledger.series["forecaster"].unique(maintain_order=True).to_list()
        for comparison in self.study.comparisons:
            for name in comparison.forecasters:
                if name not in forecasters:
                    raise AuditError(
                        f"Comparison '{comparison.name}': there is no forecaster '{name}'. "
                        + nearest(name, forecasters)
                    )
        if self.study.comparisons:
            return self.study.comparisons
        names, controls = list(self.pair_counts), self.ledger.controls
        if len(names) <= MOST_TO_COMPARE_ALL:
            return [between(a, b) for a, b in combinations(names, 2)]
        busiest = max([name for name in names if name not in controls] or names, key=self.pair_counts.__getitem__)
        anchors = [place for place, name in enumerate(names) if name == busiest or name in controls]
        couples = {(min(a, b), max(a, b)) for a in anchors for b in range(len(names)) if a != b}
        return [between(names[a], names[b]) for a, b in sorted(couples)]

    def against_controls(self) -> list[Comparison]:
        controls = self.ledger.controls
        return [between(name, control) for name in self.pair_counts if name not in controls for control in controls]

    def batches(self, most_rows: int) -> Iterator[pl.DataFrame]:
        """The members of every match, a few matches at a time. Those with `is_skill` stand against a control."""
        wanted = [(one, False) for one in self.comparisons()] + [(one, True) for one in self.against_controls()]
        if not wanted:
            return
        named = [
            (number, one.name, one.every_horizon, len(one.forecasters) == 1, is_skill, place, name)
            for number, (one, is_skill) in enumerate(wanted)
            for place, name in enumerate(one.forecasters)
        ]
        columns = ["number", "comparison", "every_horizon", "is_alone", "is_skill", "place", "forecaster"]
        series = self.ledger.series.with_columns(self.series["is_main"], priced=np.diff(self._priced[2]))
        series = series.filter(~pl.col("series").is_in(list(self.ledger.knew_results)))
        match = ("number", "price_rule", "horizon")
        together = pl.struct("number", "price_rule", pl.when(~pl.col("every_horizon")).then("horizon")).rle_id()
        members = (
            pl.DataFrame(named, schema=columns, orient="row")
            .join(series, on="forecaster")
            .filter(pl.col("is_main") | (~pl.col("is_skill") & bool(self.study.comparisons)))
            .filter((pl.len().over(match) > 1) | pl.col("is_alone"))
            .sort(*match, "place")
            .with_columns(rows=pl.col("priced").min().over(match), together=together)
            .with_columns(batch=(pl.col("rows").cum_sum() // most_rows).first().over("together"))
        )
        for batch in members.partition_by("batch"):
            yield batch.with_columns(match=pl.struct(match).rle_id()).with_row_index("member")

    @cached_property
    def _priced(self) -> tuple[NDArray[np.uint32], NDArray[np.int64], Places]:
        """The ledger's priced rows in order of series and item: their places, their keys, and each series' first."""
        rows = self.ledger.rows
        places = rows.select(PRICED).to_series().arg_true()
        items = self.ledger.questions["item"].gather(rows[ID].gather(places))
        keys = _keys(rows["series"].gather(places).to_numpy(), items.to_numpy())
        # A control stands on both of two matched questions; it counts once, on the first.
        keys, firsts = np.unique(keys, return_index=True)
        series = np.arange(len(self.ledger.series) + 1)
        return places.to_numpy()[firsts], keys, np.searchsorted(keys, _keys(series, np.zeros_like(series)))

    def _as_items(self, places: NDArray[np.uint32], *columns: str) -> pl.DataFrame:
        """Some ledger rows, turned over where their question is its item's opposite."""
        rows = self.ledger.rows.select(ID, "p", "bid", "ask", "y", *columns)[places]
        flipped = self.ledger.questions["flipped"].gather(rows[ID])
        opposites = {"p": CERTAIN - pl.col("p"), "bid": CERTAIN - pl.col("ask"), "ask": CERTAIN - pl.col("bid")}
        opposites |= {"y": 1 - pl.col("y")}
        return rows.with_columns(
            pl.when(flipped).then(one).otherwise(name).alias(name) for name, one in opposites.items()
        )

    def items_of(self, series: pl.Series) -> pl.DataFrame:
        """Some series' priced rows, one for each `item`."""
        places, keys, starts = self._priced
        own = spans(starts[series.to_numpy()], starts[series.to_numpy() + 1])
        return self._as_items(places[own], "series").with_columns(item=keys[own] & 0xFFFFFFFF)

    def matched(self, members: pl.DataFrame) -> pl.DataFrame:
        """Each `member`'s ledger rows for the items that its whole match priced, in one order for all of them.

        They take the first member's question. A question that is pending for any of them has a null y.
        """
        places, keys, starts = self._priced
        fewest = members.sort("match", "priced").unique("match", keep="first", maintain_order=True)
        sizes, match = fewest["priced"].to_numpy(), members["match"].to_numpy()
        # A slot is an item of a match, taken from its smallest member and looked up for the others.
        items = keys[spans(first := starts[fewest["series"].to_numpy()], first + sizes)] & 0xFFFFFFFF
        slot = spans((np.cumsum(sizes) - sizes)[match], np.cumsum(sizes)[match])
        member = np.repeat(np.arange(len(members), dtype=np.uint32), sizes[match])
        wanted = _keys(members["series"].to_numpy()[member], items[slot])
        found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)

        rows = self._as_items(places[found], "volume", "cutoff", "quoted_at")

        def for_any_member(holds: NDArray[np.bool_]) -> NDArray[np.bool_]:
            return np.bincount(slot[holds], minlength=len(items))[slot] > 0

        y = rows["y"].fill_null(-1).to_numpy()
        is_shared = ~for_any_member(keys[found] != wanted) & ~(for_any_member(y == 0) & for_any_member(y == 1))
        leading = np.unique(slot, return_index=True)[1][slot]
        rows = rows.with_columns(
            pl.when(pl.Series(~for_any_member(y < 0))).then("y"),
            pl.col(ID).gather(leading),
            member=member,
            item=items[slot],
        ).filter(pl.Series(is_shared))
        return self._at_every_horizon(rows, members) if members["every_horizon"].any() else rows

    def _at_every_horizon(self, rows: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
        members = members.with_columns(needed=pl.len().over("together"))
        rows = rows.hstack(members.select("together", "needed", "every_horizon")[rows["member"]])
        for own in members.filter("every_horizon").partition_by("together"):
            self._refuse_selection(own, rows.filter(together=own["together"][0])["item"])
        return rows.filter(pl.len().over("together", "item") == pl.col("needed"))

    def _refuse_selection(self, members: pl.DataFrame, items: pl.Series) -> None:
        for name, horizon, series in members.sort("series").select("comparison", "horizon", "series").rows():
            known = self.ledger.questions[self.ledger.of_series(series).filter(status="already_known")[ID]]
            if not (lost := known.filter(pl.col("item").cast(pl.Int64).is_in(items.implode()))).is_empty():
                raise AuditError(
                    f"Comparison '{name}': '{lost['question'][0]}' was already known at {horizon}, so "
                    "every_horizon would drop questions for resolving early, which selects on the outcome. "
                    f"Remove every_horizon, or the horizon {horizon}."
                )


def between(a: str, b: str) -> Comparison:
    return Comparison.model_construct(name=f"{a} vs {b}", forecasters=[a, b], every_horizon=False)


def _keys(series: NDArray[np.integer], items: NDArray[np.integer]) -> NDArray[np.int64]:
    """One number that sorts as the two do, for a binary search."""
    keys: NDArray[np.int64] = series.astype(np.int64) << 32 | items.astype(np.int64)
    return keys
