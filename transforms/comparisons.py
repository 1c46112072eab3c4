"""Who is compared with whom, and on which questions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations

import numpy as np
import polars as pl

from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.study import Comparison, Study
from oddsaudit.schemas.units import CERTAIN
from oddsaudit.transforms.arrays import Integers
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.statuses import PRICED, SCORED

MOST_TO_COMPARE_ALL = 20


@dataclass(frozen=True)
class Matched:
    """A comparison at one horizon and price rule. Each forecaster's rows are the same questions in the same order."""

    comparison: Comparison
    horizon: str
    price_rule: str
    rows: list[pl.DataFrame]


class Matcher:
    """Lines forecasters up by `item`: a question, or the questions that a person has confirmed to be the same."""

    def __init__(self, ledger: Ledger, study: Study) -> None:
        self.ledger, self.study = ledger, study
        self.series = {(h, rule, name): number for number, h, rule, name in ledger.series.rows()}
        self.forecasters = ledger.series["forecaster"].unique(maintain_order=True).to_list()
        self._rows: dict[int, pl.DataFrame] = {}

    @cached_property
    def pair_counts(self) -> dict[str, int]:
        counts = self.ledger.rows.select("series", "status").filter(SCORED)["series"].value_counts()
        totals = dict(counts.join(self.ledger.series, on="series").group_by("forecaster").agg(pl.sum("count")).rows())
        return {name: totals[name] for name in self.forecasters if name in totals}

    def comparisons(self) -> list[Comparison]:
        for comparison in self.study.comparisons:
            for name in comparison.forecasters:
                if name not in self.forecasters:
                    raise AuditError(
                        f"Comparison '{comparison.name}': there is no forecaster '{name}'. "
                        + nearest(name, self.forecasters)
                    )
        if self.study.comparisons:
            return self.study.comparisons
        names, controls = list(self.pair_counts), self.ledger.controls
        anchors = set(names)
        if len(names) > MOST_TO_COMPARE_ALL:
            real = [name for name in names if name not in controls] or names
            anchors = {*controls, max(real, key=self.pair_counts.__getitem__)}
        return [between(a, b) for a, b in combinations(names, 2) if a in anchors or b in anchors]

    def against_controls(self) -> list[Comparison]:
        controls = self.ledger.controls
        return [between(name, control) for name in self.pair_counts if name not in controls for control in controls]

    def matched(self, comparison: Comparison) -> Iterator[Matched]:
        """Pending questions that all have priced come too, with a null y: they bound the figures."""
        horizons = self.ledger.series["horizon"].unique(maintain_order=True).to_list()
        for rule in self.study.price:
            priced = {h: [self._priced(h, rule, name) for name in comparison.forecasters] for h in horizons}
            shared = {horizon: _agreed_items(frames) for horizon, frames in priced.items()}
            if comparison.every_horizon:
                self._refuse_selection(comparison, rule, horizons, reduce(np.union1d, shared.values()))
                shared = dict.fromkeys(horizons, reduce(np.intersect1d, shared.values()))
            for horizon, items in shared.items():
                if len(items):
                    rows = [_at(frame, items) for frame in priced[horizon]]
                    waiting = pl.any_horizontal(frame["y"].is_null() for frame in rows)
                    rows = [frame.with_columns(pl.when(~waiting).then("y")) for frame in rows]
                    yield Matched(comparison, horizon, rule, rows)

    def _priced(self, horizon: str, rule: str, forecaster: str) -> pl.DataFrame:
        series = self.series[horizon, rule, forecaster]
        if series not in self._rows:
            rows = self.ledger.of_series(series).select(ID, "p", "y", "volume", "quoted_at", "status").filter(PRICED)
            rows = rows.hstack(self.ledger.questions.select("item", "flipped")[rows[ID]])
            # A control stands on both of two matched questions; it counts once, on the first.
            self._rows[series] = (
                rows.sort("item", ID)
                .unique("item", keep="first", maintain_order=True)
                .with_columns(
                    p=pl.when("flipped").then(CERTAIN - pl.col("p")).otherwise("p"),
                    y=pl.when("flipped").then(1 - pl.col("y")).otherwise("y"),
                )
            )
        return self._rows[series]

    def _refuse_selection(self, comparison: Comparison, rule: str, horizons: list[str], items: Integers) -> None:
        for horizon in horizons:
            for name in comparison.forecasters:
                rows = self.ledger.of_series(self.series[horizon, rule, name])
                known = self.ledger.questions[rows.filter(pl.col("status") == "already_known")[ID]]
                if not (lost := known.filter(pl.col("item").is_in(pl.Series(items).implode()))).is_empty():
                    raise AuditError(
                        f"Comparison '{comparison.name}': '{lost['question'][0]}' was already known at {horizon}, so "
                        "every_horizon would drop questions for resolving early, which selects on the outcome. "
                        f"Remove every_horizon, or the horizon {horizon}."
                    )


def between(a: str, b: str) -> Comparison:
    return Comparison.model_construct(name=f"{a} vs {b}", forecasters=[a, b], every_horizon=False)


def _at(frame: pl.DataFrame, items: Integers) -> pl.DataFrame:
    return frame[np.searchsorted(frame["item"].to_numpy(), items)]


def _agreed_items(frames: list[pl.DataFrame]) -> Integers:
    items: Integers = reduce(
        lambda shared, more: shared[np.isin(shared, more, kind="table")], (frame["item"].to_numpy() for frame in frames)
    )
    outcomes = [_at(frame, items)["y"] for frame in frames]
    agreed = pl.select(pl.min_horizontal(outcomes).eq_missing(pl.max_horizontal(outcomes))).to_series()
    return np.compress(agreed.to_numpy(), items)
