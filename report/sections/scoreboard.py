"""Every forecaster and control, ranked on the questions that they share."""

from collections.abc import Iterator

from oddsaudit.report import words
from oddsaudit.report.audit import Audit, View
from oddsaudit.report.blocks import Plot, PlotRow, plot_row
from oddsaudit.report.sections.accuracy import duels
from oddsaudit.report.sharing import Board, cycle_boards, main_boards

BRIER = "Error is the Brier score: 0 is perfect, and saying 50% every time scores 0.25."
ENDS = ("less error", "more error")
OPEN_ROWS = 10


def _behind(audit: Audit, view: View, leader: str, name: str) -> str:
    """What the test of these two says. It is on all the questions that the two share."""
    for row in audit.once(f"duels {view}", lambda: duels(audit, view)):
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
    elif boards := main_boards(audit, view):
        yield board_plot(audit, view, "scoreboard", boards)


def by_cycle(audit: Audit, view: View) -> Iterator[Plot]:
    if boards := cycle_boards(audit, view):
        yield board_plot(audit, view, "scores by cycle", boards)
