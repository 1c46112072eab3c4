"""Every forecaster and control, ranked on the questions that they share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.report import words
from oddsaudit.report.audit import Audit, View, grouped
from oddsaudit.report.blocks import Plot, PlotRow, plot_row
from oddsaudit.report.sections.accuracy import duels
from oddsaudit.schemas.verdicts import FEWEST_EVENTS
from oddsaudit.warehouse.connections import fetch, literal

BRIER = "Error is the Brier score: 0 is perfect, and saying 50% every time scores 0.25."
ENDS = ("less error", "more error")
MOST_CYCLES, MOST_RANKED, OPEN_ROWS = 12, 50, 10
UNIT = 10**12  # errors are summed as integers, so that no order of adding changes a digit


@dataclass(frozen=True)
class Board:
    """Some forecasters' Brier scores on the questions that they all priced, best first."""

    scores: dict[str, float]
    sample: str
    cycle: str = ""

    @classmethod
    def of(cls, scores: dict[str, float], sample: str, cycle: str = "") -> "Board":
        return cls(dict(sorted(scores.items(), key=lambda item: item[1])), sample, cycle)


def _errors(audit: Audit, view: View) -> pl.DataFrame:
    """A row for each question, and a column for each forecaster: its squared error where it was scored."""

    def read() -> dict[tuple[str, ...], pl.DataFrame]:
        columns = ", ".join(
            f'any_value(CAST((p - y) * (p - y) * {UNIT} AS BIGINT)) FILTER (forecaster = {literal(name)}) AS "{place}"'
            for name, place in audit.places.items()
        )
        return fetch(
            audit.connection,
            f"SELECT horizon, price_rule, any_value(cycle) AS cycle, any_value(hash(namespace, event)) AS event, "
            f"{columns} FROM ledger WHERE status = 'scored' AND {audit.at(audit.views)} "
            "GROUP BY horizon, price_rule, namespace, question",
        ).partition_by("horizon", "price_rule", as_dict=True)

    return audit.once("errors", read).get(view, pl.DataFrame())


def _boards(audit: Audit, errors: pl.DataFrame, rivals: list[str], cycle: str = "") -> Iterator[Board]:
    """One board if all share enough questions. Otherwise as few as give everyone a place."""
    errors_of = {name: errors[str(audit.places[name])].to_numpy() for name in [*rivals, *audit.controls]}
    has = {name: errors[str(audit.places[name])].is_not_null().to_numpy() for name in errors_of}
    rivals = sorted((name for name in rivals if has[name].any()), key=lambda name: -has[name].sum())
    waiting = list(rivals)
    while waiting:
        members, shared = waiting[:1], has[waiting[0]]
        for name in dict.fromkeys([*waiting[1:], *rivals, *audit.controls]):
            before, after = shared.sum(), (shared & has[name]).sum()
            # A control never shrinks a board by much, and a forecaster never to a scrap.
            enough = before / 2 if name in audit.controls else max(min(FEWEST_EVENTS, before / 2), before / 10)
            if name not in members and after >= enough:
                members, shared = [*members, name], shared & has[name]
        waiting = [name for name in waiting if name not in members]
        events = errors["event"].filter(pl.Series(shared)).n_unique()
        scores = {name: _mean(errors_of[name][shared]) for name in members}
        yield Board.of(scores, words.sample(int(shared.sum()), events, audit.study.event_noun), cycle)


def _mean(units: NDArray[np.float64]) -> float:
    return math.fsum(units.tolist()) / len(units) / UNIT


def _matched_boards(audit: Audit, view: View) -> Iterator[Board]:
    """Only a comparison lines up the questions that a person has matched across venues."""
    placed: set[str] = set()
    shared = grouped(audit.rows("comparison_bias", view, controls=True), "comparison").values()
    for rows in sorted(
        shared, key=lambda rows: (-sum(r["forecaster"] in audit.forecasters for r in rows), -rows[0]["n"])
    ):
        scores = {row["forecaster"]: row["brier"] for row in rows}
        if not placed.issuperset(scores):
            placed |= scores.keys()
            yield Board.of(scores, audit.sample(rows[0]))


def _rivals(audit: Audit, view: View) -> list[str]:
    """Prices that were really results are ranked against nobody."""
    knew = "results_as_prices" in audit.notes
    rows = audit.rows("bias", view, controls=True)
    return [
        row["forecaster"]
        for row in rows
        if row["forecaster"] in audit.forecasters and not (knew and row["doubt"] == "look_ahead")
    ]


def cycle_boards(audit: Audit, view: View) -> list[Board]:
    if audit.is_field or (errors := _errors(audit, view)).is_empty() or errors["cycle"].n_unique() < 2:
        return []
    cycles = errors.with_columns(pl.col("cycle").fill_null("No cycle")).partition_by("cycle", as_dict=True)
    latest = sorted(cycles, reverse=True)[:MOST_CYCLES]
    return [board for key in latest for board in _boards(audit, cycles[key], _rivals(audit, view), str(key[0]))]


def _main_boards(audit: Audit, view: View) -> list[Board]:
    if "matches" in audit.notes and (boards := list(_matched_boards(audit, view))):
        return boards
    if (errors := _errors(audit, view)).is_empty():
        return []
    boards = list(_boards(audit, errors, _rivals(audit, view)))
    return (len(boards) > 1 and cycle_boards(audit, view)) or boards


def _behind(audit: Audit, view: View, leader: str, name: str) -> str:
    """What the test of these two says. It is on all the questions that the two share."""
    for row in duels(audit, view):
        if (row["forecaster"], row["rival"]) == (leader, name):
            return (
                "clearly behind the leader"
                if row["verdict"] == "better"
                else f"gap to the leader: {audit.reading(row)}"
            )
    return "" if name == leader else "gap to the leader: not tested"


def board_plot(audit: Audit, view: View, name: str, boards: list[Board]) -> Plot:
    rows, is_single = [], len(boards) == 1
    for board in boards:
        shared = f"the same {board.sample}" if len(board.scores) > 1 else f"alone on {board.sample}"
        heading = f"{board.cycle}: {shared}" if board.cycle else shared[0].upper() + shared[1:]
        rows += [
            PlotRow(
                audit.label(who),
                score,
                mark="bar",
                value=words.number(score),
                remark=_behind(audit, view, next(iter(board.scores)), who) if is_single else "",
                group=words.shortened(heading, 120),
                colour=audit.colour(who),
                who=audit.who(who),
            )
            for who, score in board.scores.items()
        ]
    title = "Who was most accurate" + (" in each cycle" if boards[0].cycle else ", where they share questions")
    caption = f"{BRIER} Compare within a group only: some questions are harder than others."
    if is_single:
        title, caption = _winner(boards[0]), BRIER
    return Plot(name, title, rows, ENDS, f"{audit.scope(view)}. {caption}")


def _winner(board: Board) -> str:
    best = words.number(min(board.scores.values()))
    first = [words.shortened(name, 60) for name, score in board.scores.items() if words.number(score) == best]
    if len(board.scores) == 1:
        return f"How accurate {words.named(first[0])} was"
    return f"{words.listed(first)} {'had' if len(first) == 1 else 'tied for'} the least error"


def _field(audit: Audit, view: View) -> Iterator[Plot]:
    rows = sorted(audit.rows("bias", view, controls=True), key=lambda row: row["brier"])
    if rows:
        drawn = [plot_row(audit, row, "brier", verdict="") for row in rows]
        caption = (
            f"{audit.scope(view)}. {BRIER} Each is scored on its own questions, and the best of many is partly lucky."
        )
        yield Plot("scoreboard", "Who had the least error", drawn, ENDS, caption, None, OPEN_ROWS)


def scoreboard(audit: Audit, view: View) -> Iterator[Plot]:
    if audit.is_field:
        yield from _field(audit, view)
    elif boards := _main_boards(audit, view):
        yield board_plot(audit, view, "scoreboard", boards)


def by_cycle(audit: Audit, view: View) -> Iterator[Plot]:
    if boards := cycle_boards(audit, view):
        yield board_plot(audit, view, "scores by cycle", boards)
