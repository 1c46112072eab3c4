"""Every forecaster and control, ranked on the questions that they share."""

from collections.abc import Iterator
from dataclasses import replace

from oddsaudit.report import words
from oddsaudit.report.audit import Audit, View, among, grouped
from oddsaudit.report.blocks import Plot, PlotRow, left_out, plot_row
from oddsaudit.report.sections.accuracy import duels
from oddsaudit.report.sharing import Board, cycle_boards, main_boards
from oddsaudit.report.words import Row

BRIER = "Error is the Brier score: 0 is perfect, and saying 50% every time scores 0.25."
ENDS = ("less error", "more error", "Brier score")
OPEN_ROWS, MOST_RANKED, MOST_LEAGUES = 10, 50, 4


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
        shared = (
            f"the same {board.sample}" if len(board.scores) > 1 else f"{'alone ' * (not is_single)}on {board.sample}"
        )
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


def _ranks(audit: Audit, view: View) -> list[Row]:
    """The top of each of the largest leagues, whoever is on the rest of the page."""

    def read() -> dict[View, list[Row]]:
        order, view = "ORDER BY league, rank, forecaster", "PARTITION BY horizon, price_rule"
        tops = f"row_number() OVER ({view}, league {order}) <= {MOST_RANKED} // least(league * league, 10)"
        where = f"{audit.at(audit.views)} AND league <= {MOST_LEAGUES} AND rank IS NOT NULL"
        wanted = among("forecaster", filter(None, [audit.focus]))
        rows = audit.table("leaderboard", where, tail=f"QUALIFY {tops} OR {wanted} {order}")
        return grouped(rows, "horizon", "price_rule")

    return audit.once("leaderboard", read).get(view, [])


def leaderboard(audit: Audit, view: View) -> Iterator[Plot]:
    if not (rows := _ranks(audit, view)):
        return
    has_leagues = any(row["league"] > 1 for row in rows)
    drawn = [
        replace(
            plot_row(audit, row, "adjusted_brier", f"{row['rank']}. {audit.label(row['forecaster'])}", verdict=""),
            group=f"Group {row['league']}" * has_leagues,
        )
        for row in rows
    ]
    caption = (
        f"{audit.scope(view)}. {BRIER} It is adjusted for how hard each one’s questions were. A rank is no verdict: "
        "the best of many is partly lucky. "
    )
    caption += "No shared question links the groups, so they cannot be compared. " * has_leagues
    for row in audit.rows("bias", view, controls=True):
        if row["forecaster"] in audit.controls:
            caption += f"On all its questions, {audit.label(row['forecaster'])} scored {words.number(row['brier'])}. "
    caption += left_out(len(rows), len(audit.scored.filter(**view._asdict())), "leaderboard")
    best = {row["forecaster"]: row["adjusted_brier"] for row in rows}
    title = "The leaderboard" if has_leagues else _winner(Board.of(best, ""))
    yield Plot("leaderboard", title, drawn, ENDS, caption, None, OPEN_ROWS)


def _unranked(audit: Audit, view: View) -> Iterator[Plot]:
    if rows := audit.rows("bias", view, controls=True):
        drawn = [plot_row(audit, row, "brier", verdict="") for row in rows]
        caption = f"{audit.scope(view)}. {BRIER} Each is on its own questions, so this is no ranking. "
        caption += left_out(len(audit.forecasters), len(audit.everyone), "bias")
        yield Plot("scoreboard", "The error of each forecaster", drawn, ENDS, caption, None, OPEN_ROWS)


def scoreboard(audit: Audit, view: View) -> Iterator[Plot]:
    """A field is too many to share their questions, so the leaderboard stands in."""
    if audit.is_field:
        yield from [replace(plot, name="scoreboard") for plot in leaderboard(audit, view)] or _unranked(audit, view)
    elif boards := main_boards(audit, view):
        yield board_plot(audit, view, "scoreboard", boards)


def by_cycle(audit: Audit, view: View) -> Iterator[Plot]:
    if boards := cycle_boards(audit, view):
        yield board_plot(audit, view, "scores by cycle", boards)
