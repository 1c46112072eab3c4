"""The jobs that set forecasters side by side: comparisons, skill and the leaderboard."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from oddsaudit.schemas.units import CERTAIN, HOUR
from oddsaudit.transforms.arrays import numbered, spans
from oddsaudit.transforms.comparisons import Matcher
from oddsaudit.transforms.publishing import divided
from oddsaudit.transforms.questions import ID
from oddsaudit.warehouse.statistics.calibration import calibration_figures
from oddsaudit.warehouse.statistics.curves import decomposition_figures
from oddsaudit.warehouse.statistics.fits import Isotonic, Tally
from oddsaudit.warehouse.statistics.leaderboard import FIELD, leaderboard_figures
from oddsaudit.warehouse.statistics.means import bias_figures, paired_figures
from oddsaudit.warehouse.statistics.samples import Sample
from oddsaudit.warehouse.statistics.sampling import JOB_ROWS, Pieces, Sampler, batches

OF_MEMBERS = ("comparison_bias", "comparison_calibration", "comparison_decomposition")


def comparison_jobs(
    sampler: Sampler, weightings: Sequence[str], wanted: Collection[str]
) -> Iterator[Callable[[], Pieces]]:
    matcher = Matcher(sampler.ledger, sampler.study, sampler.series)
    if any(name.startswith("comparison") or name == "skill" for name in wanted):
        for members in matcher.batches(JOB_ROWS):
            yield partial(_compared, sampler, matcher, members, weightings, wanted)
    if "leaderboard" in wanted:
        is_ranked = ~pl.col("series").is_in(list(sampler.ledger.knew_results)) & ~pl.col("is_control")
        ranked = sampler.series.filter(is_ranked, "is_main", pl.col("scored") > 0).filter(pl.len().over(FIELD) > 1)
        fields = ranked.partition_by(FIELD)
        for some in batches(fields, [int(field["scored"].sum()) for field in fields]):
            yield partial(_ranked, sampler, matcher, pl.concat(some)["series"])


def _ranked(sampler: Sampler, matcher: Matcher, series: pl.Series) -> Pieces:
    rows = matcher.items_of(series).drop_nulls("y")
    groups = sampler.groups.of_question.select("cluster", cancels=pl.col("answers") > 0)[rows[ID]]
    pairs = rows.hstack(groups).with_columns(divided(pl.col("p"), CERTAIN))
    return {"leaderboard": leaderboard_figures(pairs, sampler.labels)} if len(pairs) else {}


def _compared(
    sampler: Sampler, matcher: Matcher, members: pl.DataFrame, weightings: Sequence[str], wanted: Collection[str]
) -> Pieces:
    rows = matcher.matched(members)
    if rows["y"].count() == 0:
        return {}
    members = members.select("member", "match", "comparison", "is_skill").hstack(sampler.labels[members["series"]])
    columns = rows.select("member", ID, "p", "bid", "ask", "y", "volume", "quoted_at")
    pieces = _differences(sampler, columns.hstack(_shared_numbers(sampler, rows, members)), members, wanted)
    columns = columns.filter(~members["is_skill"].gather(rows["member"]))
    if columns["y"].count() and any(name in wanted for name in OF_MEMBERS):
        pairs = sampler.as_pairs(columns, "member", members["price_rule"] == "last")
        sample = sampler.sample(pairs, "member", sampler.passes(weightings, is_split=False), members)
        tally = Tally.of(sample)
        figures = (
            bias_figures(sample),
            calibration_figures(sample, sampler.edges),
            decomposition_figures(sample, tally, Isotonic.fit(tally)),
        )
        pieces |= {name: one.drop("segment_id") for name, one in zip(OF_MEMBERS, figures, strict=True)}
    return pieces


def _shared_numbers(sampler: Sampler, rows: pl.DataFrame, members: pl.DataFrame) -> list[pl.Series]:
    """A question is banded by the mean over the forecasters compared, so all have it in one band and none chooses it.

    Controls have no say: a coin would pull every price towards a toss-up.
    """
    if not sampler.segments.bands:
        return []
    question, _ = numbered(members["match"].gather(rows["member"]), rows["item"])
    has_a_say = members.select(~pl.col("is_control") | pl.col("is_control").all().over("match")).to_series()
    means = []
    for number in sampler.segments.numbers(rows):
        counts = (has_a_say.gather(rows["member"]) & number.is_not_null()).to_numpy()
        values = np.where(counts, number.to_numpy(), 0)
        with np.errstate(invalid="ignore"):
            mean = (np.bincount(question, values) / np.bincount(question, counts))[question]
        # Rounding must not move a mean off an edge.
        mean = np.where(np.isclose(mean, values, 1e-14, 0), values, mean.round(12))
        means.append(pl.Series(number.name, mean, nan_to_null=True))
    return means


def _differences(sampler: Sampler, rows: pl.DataFrame, members: pl.DataFrame, wanted: Collection[str]) -> Pieces:
    """Each two members of each match."""
    others = members.select("match", member_b="member", forecaster_b="forecaster", series_b="series")
    couples = members.rename({"forecaster": "forecaster_a"}).join(others, on="match")
    couples = couples.filter(pl.col("member") < pl.col("member_b")).sort("member", "member_b")
    couples = couples.with_row_index("couple").with_columns(
        pl.col("look_ahead") | sampler.labels["look_ahead"].gather(couples["series_b"]),
        is_control=pl.col("is_control") & sampler.labels["is_control"].gather(couples["series_b"]),
    )
    sizes = np.bincount(rows["member"].to_numpy(), minlength=len(members))
    ends, first, second = np.cumsum(sizes), couples["member"].to_numpy(), couples["member_b"].to_numpy()
    a, b = (rows[spans(ends[side] - sizes[side], ends[side])] for side in (first, second))
    if not a["y"].count():
        return {}
    couple, is_last = pl.Series(np.repeat(couples["couple"].to_numpy(), sizes[first])), couples["price_rule"] == "last"
    paired = a.with_columns(
        couple=couple, rival=b["p"], rival_mid=pl.when(is_last.gather(couple)).then((b["bid"] + b["ask"]) // 2)
    )
    gap = divided((pl.col("quoted_at") - b["quoted_at"]).abs(), HOUR)
    timed = paired.select("couple", "y", gap=gap).drop_nulls().group_by("couple")
    gaps = timed.agg(gap_median_hours=pl.median("gap"), gap_max_hours=pl.max("gap"))

    pairs = sampler.as_pairs(paired.drop("member", "quoted_at", "volume"), "couple", is_last, is_sorted=False)
    passes = sampler.passes(["equal"], "comparison_by_segment" in wanted)
    samples: Iterator[Sample] = (
        sampler.sample(pairs, "couple", some, couples) for some in batches(passes, [len(pairs)] * len(passes))
    )
    figures = pl.concat([paired_figures(sample) for sample in samples], how="diagonal")
    figures = figures.filter(pl.col("segment_id").is_null() | (pl.col("is_main") & ~pl.col("is_skill")))
    return sampler.parted("comparison", figures.join(gaps, on="couple", how="left"))
