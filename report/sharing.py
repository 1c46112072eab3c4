"""Which questions the forecasters share, and their Brier scores on those."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.report import words
from oddsaudit.report.audit import Audit, View, among, grouped
from oddsaudit.schemas.units import CERTAIN
from oddsaudit.schemas.verdicts import FEWEST_EVENTS
from oddsaudit.warehouse.connections import fetch

MOST_CYCLES = 12
Errors = dict[str, NDArray[np.float64]]  # each forecaster's squared error on every question; NaN where not scored


@dataclass(frozen=True)
class Board:
    """Some forecasters' Brier scores on the questions that they all priced, best first."""

    scores: dict[str, float]
    sample: str
    cycle: str = ""

    @classmethod
    def of(cls, scores: dict[str, float], sample: str, cycle: str = "") -> "Board":
        return cls(dict(sorted(scores.items(), key=lambda item: item[1])), sample, cycle)


def _questions(audit: Audit) -> pl.DataFrame:
    query = "SELECT question_id, cycle, hash(namespace, event) AS event FROM questions"
    return audit.once("questions", lambda: fetch(audit.connection, query).sort("question_id"))


def _errors(audit: Audit, view: View) -> Errors:
    """Read from the narrow tables, as the ledger's joins would cost more than all the rest of the page."""

    def read() -> dict[View, Errors]:
        where = f"{audit.at(audit.views)} AND {among('forecaster', audit.places)}"
        series = audit.query(f"FROM {audit.stored}.series WHERE {where}")
        pairs = fetch(
            audit.connection,
            f"SELECT series, question_id, p - {CERTAIN} * CAST(y AS INTEGER) AS miss FROM {audit.stored}.picks "
            f"WHERE series IN ({', '.join(str(row['series']) for row in series) or 'NULL'}) "
            f"AND status = (SELECT id FROM {audit.stored}.statuses WHERE name = 'scored')",
        ).partition_by("series", as_dict=True)
        ids = _questions(audit)["question_id"].to_numpy()
        errors: dict[View, Errors] = {}
        for row in series:
            if (own := pairs.get((row["series"],))) is not None:
                by_id = np.full(ids[-1] + 1, np.nan)
                by_id[own["question_id"].to_numpy()] = (own["miss"].to_numpy() / CERTAIN) ** 2
                errors.setdefault(View(row["horizon"], row["price_rule"]), {})[row["forecaster"]] = by_id[ids]
        return errors

    return audit.once("errors", read).get(view, {})


def _boards(audit: Audit, errors: Errors, within: NDArray[np.bool_] | bool = True, cycle: str = "") -> Iterator[Board]:
    """One board if all share enough questions. Otherwise as few as give everyone a place."""
    has = {name: own for name in audit.places if name in errors and (own := ~np.isnan(errors[name]) & within).any()}
    rivals = sorted((name for name in has if name not in audit.controls), key=lambda name: -has[name].sum())
    waiting = list(rivals)
    while waiting:
        members, shared = waiting[:1], has[waiting[0]]
        for name in dict.fromkeys([*waiting[1:], *rivals, *has]):
            before, after = np.count_nonzero(shared), np.count_nonzero(shared & has[name])
            # A control never shrinks a board by much, and a forecaster never to a scrap.
            enough = before / 2 if name in audit.controls else max(min(FEWEST_EVENTS, before / 2), before / 10)
            if name not in members and after >= enough:
                members, shared = [*members, name], shared & has[name]
        waiting = [name for name in waiting if name not in members]
        events = _questions(audit)["event"].filter(pl.Series(shared)).n_unique()
        scores = {
            name: float(errors[name].mean(where=shared)) for name in sorted(members, key=audit.places.__getitem__)
        }
        yield Board.of(scores, words.sample(int(shared.sum()), events, audit.study.event_noun), cycle)


def _compared_boards(audit: Audit, view: View) -> Iterator[Board]:
    """The largest comparisons, until everyone has a place."""
    placed: set[str] = set()
    shared = grouped(audit.rows("comparison_bias", view, controls=True), "comparison").values()
    for rows in sorted(
        shared, key=lambda rows: (-sum(r["forecaster"] in audit.forecasters for r in rows), -rows[0]["n"])
    ):
        scores = {row["forecaster"]: row["brier"] for row in rows}
        if scores.keys() - placed - set(audit.controls):
            placed |= scores.keys()
            yield Board.of(scores, audit.sample(rows[0]))
    for row in audit.rows("bias", view):
        if row["forecaster"] not in placed and "results_as_prices" not in audit.notes:
            yield Board({row["forecaster"]: row["brier"]}, audit.sample(row))


def _goes_by_comparisons(audit: Audit) -> bool:
    """Only they line up questions matched across venues, and leave out prices that were really results.

    The first release stored no narrow tables.
    """
    return "matches" in audit.notes or "results_as_prices" in audit.notes or not audit.stored


def cycle_boards(audit: Audit, view: View) -> list[Board]:
    """The latest cycles first."""
    if audit.is_field or _goes_by_comparisons(audit):
        return []
    query = "SELECT DISTINCT cycle FROM questions WHERE cycle IS NOT NULL"
    if len(known := audit.once("cycles", lambda: fetch(audit.connection, query))["cycle"].sort(descending=True)) < 2:
        return []
    cycles, errors = _questions(audit)["cycle"], _errors(audit, view)
    parts = [(cycles.eq_missing(cycle).to_numpy(), cycle or "No cycle") for cycle in [*known[:MOST_CYCLES], None]]
    return [board for part in parts for board in _boards(audit, errors, *part)]


def main_boards(audit: Audit, view: View) -> list[Board]:
    """Where not everyone can be ranked together, cycles say more than any other grouping."""
    if _goes_by_comparisons(audit) or len(audit.places) == 1:
        return list(_compared_boards(audit, view))
    boards = list(_boards(audit, _errors(audit, view)))
    return (len(boards) > 1 and cycle_boards(audit, view)) or boards
