"""What every statistic reads: pairs in cells. A cell is one row of a result, so one query serves any number of rows.

Pairs are summed by pool, and a cell is made of pools. So a whole, its segments and their weighting by event can all
read one set of sums.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.transforms.arrays import Places, in_runs, numbered
from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.calculator import calculate

FEW_PAIRS = 100_000


@dataclass(frozen=True)
class Sample:
    """`cells` is numbered from 0 by `cell`. It has the result's keys, `weighting`, `look_ahead` and `block_days`.

    `pairs` has `pool`, `p`, `y` (null while pending), `mid` (the midpoint beside a last price), `volume` and the
    columns of `Groups.of_question`. A pool's pairs of one event stand together, bin by bin. `cancels` says that
    the errors within a cluster offset each other. A paired sample also has `rival` and `rival_mid`.

    `members` has each `cell` and `pool` of it, in a `layer` whose cells share no pool. With `per_event`, the cell is
    weighted by event though the pool is not.
    """

    cells: pl.DataFrame
    pairs: pl.DataFrame
    members: pl.DataFrame
    summed: pl.DataFrame | None = None  # the `pool_moments` of further events, which only the means can read

    @property
    def is_small(self) -> bool:
        """Whether a query takes longer to plan than to run."""
        return self.summed is None and len(self.pairs) < FEW_PAIRS

    @classmethod
    def of(
        cls,
        pairs: pl.DataFrame,
        key: str,
        weightings: Sequence[str] = ("equal",),
        splits: Sequence[pl.Series | None] = (None,),
    ) -> "Sample":
        """A cell for each value of `key`, weighting, and `segment_id` of each split. None stands for the whole.

        Several splits must each keep every cluster whole. The only weightings that go together are equal and event,
        where the clusters are events. Under volume weighting, pairs with no volume drop out.
        """
        keys = {key: pairs[key]} | {str(place): split for place, split in enumerate(splits) if split is not None}
        keyed = pl.DataFrame(keys)
        if "volume" in weightings:
            keyed, pairs = (rows.filter(pairs["volume"] > 0) for rows in (keyed, pairs))
        pool, examples = numbered(*keyed)
        pools, cells, members = keyed[examples], list[pl.DataFrame](), list[pl.DataFrame]()
        for layer, (place, weighting) in enumerate(product(range(len(splits)), weightings)):
            own = pools.select(key) if splits[place] is None else pools.select(key, segment_id=str(place))
            cell, examples = numbered(*own)
            members.append(
                _members(cell + sum(map(len, cells)), np.arange(len(own)), layer, weighting != weightings[0])
            )
            cells.append(own[examples].with_columns(weighting=pl.lit(weighting)))
        pairs = pairs.drop(key).with_columns(pool=pool.astype(np.uint32))
        return cls(pl.concat(cells, how="diagonal").with_row_index("cell"), pairs, pl.concat(members))

    @classmethod
    def stacked(cls, samples: Sequence["Sample"]) -> "Sample":
        if len(samples) == 1:
            return samples[0]
        pairs, members, cells, pools = [], [], 0, 0
        for one in samples:
            pairs.append(one.pairs.with_columns(pl.col("pool") + pools))
            members.append(one.members.with_columns(pl.col("cell") + cells, pl.col("pool") + pools))
            cells, pools = cells + len(one.cells), pools + one.pools
        keys = pl.concat([one.cells.drop("cell") for one in samples], how="diagonal").with_row_index("cell")
        return cls(keys, pl.concat(pairs, rechunk=True), pl.concat(members))

    def labelled(self, labels: pl.DataFrame, on: str) -> "Sample":
        return replace(self, cells=self.cells.join(labels, on=on, how="left", maintain_order="left"))

    def keyed(self, figures: pl.DataFrame) -> pl.DataFrame:
        """Figures with their cells' keys in place of the cells' numbers."""
        return self.cells.drop("cell")[figures["cell"]].hstack(figures.drop("cell"))

    @cached_property
    def pools(self) -> int:
        return 1 + max(int(rows["pool"].to_numpy().max(initial=0)) for rows in (self.members, self.pairs))

    def layers(self) -> Iterator[tuple[Places, bool]]:
        """For each layer: every pool's cell, or -1, and whether they are `per_event`."""
        for own in self.members.partition_by("layer", "per_event"):
            cell = np.full(self.pools, -1)
            cell[own["pool"].to_numpy()] = own["cell"].to_numpy()
            yield cell, own["per_event"][0]

    def only(self, cells: pl.Series) -> "Sample":
        """Without the pairs and members that only other cells need."""
        members = self.members.filter(pl.col("cell").is_in(cells.implode()))
        is_needed = np.zeros(self.pools, bool)
        is_needed[members["pool"].to_numpy()] = True
        is_kept = is_needed.take(self.pairs["pool"].to_numpy())
        pairs = self.pairs if is_kept.all() else self.pairs.filter(pl.Series(is_kept))
        return replace(self, pairs=pairs, members=members)

    def apart(self, cells: pl.DataFrame) -> "Sample":
        """Some cells, each as one pool with its own copy of its pairs, which gain the columns of `cells`."""
        own, number = self.only(cells["cell"]), cells["cell"].to_numpy()
        place = np.zeros(len(self.cells), np.uint32)
        place[number] = np.arange(len(cells))
        pool, copies = own.pairs["pool"].to_numpy().astype(np.intp), []
        for cell_of_pool, _ in own.layers():
            cell = cell_of_pool[pool]
            pairs = own.pairs if (is_in := cell >= 0).all() else own.pairs.filter(pl.Series(is_in))
            copies.append(pairs.hstack(cells[place[cell[is_in]]]))
        return Sample(self.cells, pl.concat(copies).with_columns(pool="cell"), _members(number, number, 0, False))

    def count(self, condition: pl.Expr) -> NDArray[np.float64]:
        """How many of each cell's pairs meet a condition."""
        met = self.pairs.select(condition).to_series()
        in_pool = np.bincount(self.pairs["pool"].filter(met).to_numpy(), minlength=self.pools)
        cell, pool = (self.members[name].to_numpy() for name in ("cell", "pool"))
        return np.bincount(cell, in_pool[pool], len(self.cells)).astype(float)

    def weights(self, pairs: pl.DataFrame) -> pl.Series:
        """The weights that their pools give some pairs. Under event weighting, those of an event share 1."""
        own = self.members.filter(~pl.col("per_event"))
        weightings, w = self.cells["weighting"].gather(own["cell"]), np.ones(len(pairs))
        for weighting in {"event", "volume"}.intersection(weightings.unique()):
            applies = np.zeros(self.pools, bool)
            applies[own["pool"].filter(weightings == weighting).to_numpy()] = True
            theirs = 1 / event_sizes(pairs) if weighting == "event" else pairs["volume"].to_numpy()
            w = np.where(applies.take(pairs["pool"].to_numpy()), theirs, w)
        return pl.Series(w)

    @cached_property
    def resolved(self) -> pl.DataFrame:
        """The resolved pairs, with their weight `w`."""
        pairs = self.pairs.select("^(pool|event|cluster|cancels|p|rival|y|volume)$")
        pairs = pairs.drop_nulls("y") if pairs["y"].has_nulls() else pairs
        return pairs.with_columns(w=self.weights(pairs))

    @cached_property
    def tally(self) -> pl.DataFrame:
        """The rows of tally.sql."""

        def weighed(pairs: pl.DataFrame, w: pl.Series) -> pl.DataFrame:
            return pl.DataFrame({"w": w, "share": 1 / event_sizes(pairs) if self.members["per_event"].any() else w})

        due = scored = weighed(self.resolved, self.resolved["w"])
        if len(self.resolved) < len(self.pairs):
            due, places = weighed(self.pairs, self.weights(self.pairs)), self.pairs["y"].is_not_null().arg_true()
            scored = pl.DataFrame([due[name].clone().scatter(places, scored[name]) for name in due.columns])
        has_answers = "answers" in self.pairs and self.pairs["answers"].max()
        pairs = self.pairs.select("pool", "p", "y").with_columns(
            *scored,
            w_due=due["w"],
            share_due=due["share"],
            has_every_answer=self.pairs["answers"] == pl.Series(event_sizes(self.pairs)) if has_answers else False,
        )
        return calculate(sql("tally"), pairs=pairs, members=self.members)


def _members(cell: NDArray[np.integer], pool: NDArray[np.integer], layer: int, per_event: bool) -> pl.DataFrame:
    numbers = {"cell": cell, "pool": pool, "layer": np.full(len(cell), layer)}
    columns = {name: values.astype(np.uint32) for name, values in numbers.items()}
    return pl.DataFrame(columns | {"per_event": np.full(len(cell), per_event)})


def run_starts(rows: pl.DataFrame, keys: Sequence[str]) -> Places:
    """Where each run of rows with the same keys begins."""
    is_first = np.zeros(len(rows), dtype=bool)
    is_first[:1] = True
    for key in keys:
        values = rows[key].to_numpy()
        is_first[1:] |= values[1:] != values[:-1]
    return np.flatnonzero(is_first)


def event_sizes(pairs: pl.DataFrame) -> Places:
    sizes = np.diff(run_starts(pairs, ("pool", "event")), append=len(pairs))
    return np.repeat(sizes, sizes)


def ordered_by(rows: pl.DataFrame, *keys: pl.Series) -> pl.DataFrame:
    """Rows in order of some keys that count from 0, ties staying as they are. Much quicker than polars' sort."""
    values = [key.to_numpy() for key in keys]
    spans = [int(own.max(initial=0)) + 1 for own in values]
    code = np.ravel_multi_index(values, spans) if math.prod(spans) <= 2**32 else numbered(*keys)[0]
    return rows[in_runs(code.astype(np.uint32))[0]]
