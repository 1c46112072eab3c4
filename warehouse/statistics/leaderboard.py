"""The leaderboard: each forecaster's Brier score with the difficulty of its questions taken out."""

import numpy as np
import polars as pl

from oddsaudit.schemas.errors import CheckError
from oddsaudit.transforms.arrays import Places, numbered
from oddsaudit.warehouse.statistics.fits import Floats
from oddsaudit.warehouse.statistics.means import own_intervals

FIELD = ("horizon", "price_rule")


def leaderboard_figures(pairs: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """One row for each series of some scored pairs, which have `series`, `item`, `cluster`, `cancels`, `p` and `y`."""
    field = labels.select(pl.struct(FIELD).rle_id()).to_series().gather(pairs["series"])
    question, _ = numbered(field, pairs["item"])
    who, examples = numbered(pairs["series"])
    p, y = pairs["p"].to_numpy(), pairs["y"].to_numpy()
    brier, n = (p - y) ** 2, np.bincount(who)
    board = pl.DataFrame({"series": pairs["series"].gather(examples), "n": n, "brier": np.bincount(who, brier) / n})

    # A question with one answer compares nobody, and nor does one on whose outcome two sources disagree.
    answers, yeses = np.bincount(question), np.bincount(question, y)
    is_shared = ((answers > 1) & ((yeses == 0) | (yeses == answers)))[question]
    league = np.arange(len(board))
    if is_shared.any():
        who, p, brier = who[is_shared], p[is_shared], brier[is_shared]
        question, firsts = numbered(pl.Series(question[is_shared]))
        league = _leagues(who, question, len(board))
        difficulty = _means(question, brier - _abilities(who, question, brier, len(board))[who])
        usual = _means(league[who[firsts]], difficulty, len(board))
        # What an outcome does to everybody's score, it does to the difficulty too.
        consensus = _means(question, p)[question]
        terms = pairs.filter(pl.Series(is_shared)).with_columns(
            pool="series",
            w=1.0,
            p=consensus,
            x=brier - difficulty[question] + usual[league[who]],
            swing=2 * (consensus - p),
        )
        found = own_intervals(terms).select(
            "events",
            pl.col("lo", "hi").name.prefix("adjusted_brier_"),
            series="cell",
            shared="n",
            adjusted_brier=pl.col("estimate").round(11),
        )
        board = board.join(found, on="series", how="left", maintain_order="left")
    else:
        board = board.with_columns(shared=0, events=0, adjusted_brier=pl.lit(None, pl.Float64))
    board = board.with_columns(pl.col("shared", "events").fill_null(0), league=league).join(labels, on="series")
    by_size = pl.struct(-pl.len().cast(pl.Int64).over("league"), pl.col("series").min().over("league"))
    return board.with_columns(rank=pl.col("adjusted_brier").rank("min").over("league"), league=by_size).with_columns(
        pl.col("league").rank("dense").over(FIELD)
    )


def _means(group: Places, values: Floats, groups: int = 0) -> Floats:
    means: Floats = np.bincount(group, values, groups) / np.maximum(np.bincount(group, minlength=groups), 1)
    return means


def _leagues(who: Places, question: Places, count: int) -> Places:
    """Each forecaster's league, numbered by its first member. scipy's graphs take longer to import than this to run."""
    league = np.arange(count)
    while True:
        least = np.full(question.max() + 1, count)
        np.minimum.at(least, question, league[who])
        joined = league.copy()
        np.minimum.at(joined, league[who], least[question])
        while (joined[joined] != joined).any():
            joined = joined[joined]
        if (joined == league).all():
            return league
        league = joined


def _abilities(who: Places, question: Places, brier: Floats, count: int) -> Floats:
    """The forecasters' effects in brier = ability + difficulty, by least squares: conjugate gradients on the pairs."""
    answers, sizes = np.bincount(question), np.maximum(np.bincount(who, minlength=count), 1)

    def beyond_the_field(values: Floats) -> Floats:
        return np.bincount(who, values - (np.bincount(question, values) / answers)[question], count).astype(float)

    ability, gap = np.zeros(count), beyond_the_field(brier)
    direction, size = gap / sizes, (gap * gap / sizes).sum()
    for _ in range(10 * count + 100):
        if np.abs(gap / sizes).max() < 1e-13:
            return ability
        moved = beyond_the_field(direction[who])
        stride = size / (direction * moved).sum()
        ability, gap = ability + stride * direction, gap - stride * moved
        size, before = (gap * gap / sizes).sum(), size
        direction = gap / sizes + size / before * direction
    raise CheckError("the table leaderboard", "its least squares did not converge")
