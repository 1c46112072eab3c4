"""One mechanism judges every statistic: a finding must survive each doubt, or it is `in_doubt`.

`examine` tests each cell, and tests its findings again on pairs altered as each doubt supposes. `with_verdict` then
corrects for the rows that are read together, which may come from many samples.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import stdtr

from oddsaudit.schemas.verdicts import CLAIM_LEVEL, FEWEST_BLOCKS, FEWEST_EVENTS, LEVEL
from oddsaudit.transforms.arrays import Places, numbered
from oddsaudit.warehouse.statistics.calculator import PIECE_ROWS
from oddsaudit.warehouse.statistics.fits import Floats
from oddsaudit.warehouse.statistics.samples import Sample

RESOLVED = pl.col("y").is_not_null()
FIRST_BLOCK = 2**40  # blocks are numbered apart from the clusters that undated pairs keep


@dataclass(frozen=True)
class Statistic:
    name: str
    words: tuple[str, str]  # its verdict where t is positive, and where it is negative
    test: Callable[[Sample], pl.DataFrame]  # gives cell, effective_events, t and its degrees of `freedom`
    yes_raises: pl.Expr  # whether a pair's resolving YES would raise t


@dataclass(frozen=True)
class Retest:
    """A finding fails unless it holds on the altered pairs too, which know its `sign`, `block_days` and `pivot`."""

    failure: str
    is_needed: Callable[[Sample], NDArray[np.bool_]]  # for each cell
    alter: Callable[[pl.DataFrame, Statistic], pl.DataFrame]
    fewest_clusters: int = 2
    # Whether, for findings of these signs, it leaves the clusters whole and alters a pair alike in every cell
    keeps_pools: Callable[[Statistic, pl.Series], bool] = lambda *_: True
    changes: pl.Expr | None = None  # the pairs that it alters or drops, if it may leave most as they are


def _pending_go_against(pairs: pl.DataFrame, statistic: Statistic) -> pl.DataFrame:
    pending = pairs["y"].is_null().arg_true()
    against = pairs[pending].select((statistic.yes_raises != (pl.col("sign") > 0)).cast(pl.Int8)).to_series()
    y = pairs["y"].fill_null(0).to_numpy(writable=True)
    y[pending.to_numpy()] = against.to_numpy()
    return pairs.with_columns(y=y)


def _go_alike(statistic: Statistic, signs: pl.Series) -> bool:
    return signs.n_unique() == 1 and "pivot" not in statistic.yes_raises.meta.root_names()


def _grouped_only(pairs: pl.DataFrame, _: Statistic) -> pl.DataFrame:
    return pairs.filter(~pl.col("is_ungrouped"))


def _in_blocks(pairs: pl.DataFrame, _: Statistic) -> pl.DataFrame:
    block = FIRST_BLOCK + pl.col("event_day").cast(pl.Int64) // pl.col("block_days")
    return pairs.with_columns(cluster=pl.coalesce(block, "cluster"), cancels=pl.col("cancels") | block.is_not_null())


HAS_MIDPOINT = pl.any_horizontal(pl.col("^(rival_)?mid$").is_not_null())
OFF_MIDPOINT = pl.any_horizontal(
    pl.col("p").ne_missing(pl.col("mid")), pl.col("^rival$").ne_missing(pl.col("^rival_mid$"))
)


def _at_midpoints(pairs: pl.DataFrame, _: Statistic) -> pl.DataFrame:
    prices = {"p": "mid", "rival": "rival_mid"}
    return pairs.filter(HAS_MIDPOINT).with_columns(
        pl.coalesce(mid, price).alias(price) for price, mid in prices.items() if price in pairs.columns
    )


def _has(condition: pl.Expr) -> Callable[[Sample], NDArray[np.bool_]]:
    return lambda sample: sample.count(condition) > 0


def _has_midpoints(sample: Sample) -> NDArray[np.bool_]:
    return 2 * sample.count(RESOLVED & HAS_MIDPOINT) >= sample.count(RESOLVED)


RETESTS = (
    Retest("awaiting_outcomes", _has(~RESOLVED), _pending_go_against, keeps_pools=_go_alike, changes=~RESOLVED),
    Retest("no_events", _has(RESOLVED & pl.col("is_ungrouped")), _grouped_only, FEWEST_EVENTS),
    Retest(
        "one_swing", _has(RESOLVED & pl.col("event_day").is_not_null()), _in_blocks, FEWEST_BLOCKS, lambda *_: False
    ),
    Retest("price_rule", _has_midpoints, _at_midpoints, changes=OFF_MIDPOINT),
)


@dataclass(frozen=True)
class Sums:
    """A sample's `pool_moments`, apart by the retests that change each event. A retest then sums only its own again."""

    marks: NDArray[np.uint8]  # for each event, a bit for each of RETESTS that changes it
    moments: pl.DataFrame  # with the `mark` of their events

    @staticmethod
    def marks_of(pairs: pl.DataFrame) -> NDArray[np.uint8]:
        marks = np.zeros(int(pairs["event"].to_numpy().max(initial=0)) + 1, np.uint8)
        for place, retest in enumerate(RETESTS):
            if retest.changes is not None:
                marks[pairs["event"].filter(pairs.select(retest.changes).to_series()).to_numpy()] |= 1 << place
        return marks

    def changed_by(self, retest: Retest, sample: Sample, statistic: Statistic) -> Sample:
        bit = 1 << [one.failure for one in RETESTS].index(retest.failure)
        is_changed = pl.Series((self.marks & bit) > 0).gather(sample.pairs["event"])
        kept = self.moments.filter(pl.col("mark") & bit == 0, statistic=f"of_{statistic.name}")
        return replace(sample, pairs=sample.pairs.filter(is_changed), summed=kept.drop("mark"))


def _p_values(tests: pl.DataFrame) -> pl.Series:
    t, freedom = (tests[name].cast(pl.Float64).to_numpy() for name in ("t", "freedom"))
    return pl.Series(2 * stdtr(freedom, -np.abs(t)), nan_to_null=True)


def examine(sample: Sample, statistic: Statistic, tests: pl.DataFrame, sums: Sums | None = None) -> pl.Series:
    """For each row of `tests`: its `sign`, `p_value`, first `failure`, and the `worst_p` of all its tests.

    `tests` is what `statistic.test` gives for the sample, which the caller has made along with its other figures.
    """
    cells = sample.cells.select("^(look_ahead|block_days|pivot)$")[tests["cell"]]
    state = tests.select("cell", "effective_events", sign=pl.col("t").sign().cast(pl.Int8)).hstack(cells)
    state = state.with_columns(p_value=_p_values(tests)).with_columns(
        worst_p="p_value", failure=pl.when("look_ahead").then(pl.lit("look_ahead"))
    )
    stands = (pl.col("p_value") < LEVEL) & (pl.col("effective_events") >= FEWEST_EVENTS) & pl.col("failure").is_null()
    for retest in RETESTS:
        if not (is_tried := state.select(stands.fill_null(False)).to_series()).any():
            break
        is_tried &= pl.Series(retest.is_needed(sample)).gather(state["cell"])
        if is_tried.any():
            tried = state.filter(is_tried).select("^(cell|sign|block_days|pivot)$")
            held = pl.concat(
                _holds(sample, statistic, retest, own, sums) for own in _in_turn(sample, statistic, retest, tried)
            )
            again = state["cell"].replace_strict(held["cell"], held["p_value"], default=1.0)
            state = state.with_columns(
                worst_p=pl.when(is_tried).then(pl.max_horizontal("worst_p", again)).otherwise("worst_p"),
                failure=pl.when(is_tried & (again >= LEVEL)).then(pl.lit(retest.failure)).otherwise("failure"),
            )
    return state.select("effective_events", "sign", "p_value", "worst_p", "failure").to_struct(f"{statistic.name}_test")


def _in_turn(sample: Sample, statistic: Statistic, retest: Retest, tried: pl.DataFrame) -> list[pl.DataFrame]:
    """In a large sample, cells are tried a sign at a time if that spares copies of their pairs, else a layer."""
    if sample.is_small:
        return [tried]
    if retest.keeps_pools(statistic, tried["sign"][:1]):
        return [tried] if retest.keeps_pools(statistic, tried["sign"]) else tried.partition_by("sign")
    if sample.count(RESOLVED)[tried["cell"].to_numpy()].sum() < 4 * PIECE_ROWS:
        return [tried]
    layers = sample.members.select("cell", "layer").unique()
    return tried.join(layers, on="cell", maintain_order="left").partition_by("layer", include_key=False)


def _has_fewer(values: pl.Series, count: int) -> bool:
    return values.gather_every(len(values) // 1000 + 1).n_unique() < count and values.n_unique() < count


def _holds(
    sample: Sample, statistic: Statistic, retest: Retest, tried: pl.DataFrame, sums: Sums | None
) -> pl.DataFrame:
    """`cell` and `p_value` for the findings that keep their sign, on enough clusters."""
    sample = replace(sample, pairs=sample.pairs.drop("date", "answers", strict=False))
    if retest.keeps_pools(statistic, tried["sign"]):
        altered = sample if sums is None or retest.changes is None else sums.changed_by(retest, sample, statistic)
        altered = altered.only(tried["cell"])
        altered = replace(altered, pairs=altered.pairs.with_columns(sign=tried["sign"][0]))
    else:
        altered = sample.apart(tried)
    altered = replace(altered, pairs=retest.alter(altered.pairs, statistic))
    if altered.summed is None and _has_fewer(altered.pairs["cluster"], retest.fewest_clusters):
        return tried.select("cell", p_value=pl.lit(1.0))
    tests = statistic.test(altered).join(tried, on="cell")
    tests = tests.filter(pl.col("t") * pl.col("sign") > 0, pl.col("effective_events") >= retest.fewest_clusters)
    return tests.select(pl.col("cell").cast(tried["cell"].dtype)).with_columns(p_value=_p_values(tests))


def _holm(p: Floats, family: Places, look: Places, is_counted: NDArray[np.bool_]) -> Floats:
    """Holm's correction within each family. Rows that share a look count once; those not counted add no look."""
    least, family_of = np.full(len(p), np.inf), np.zeros(len(p), np.intp)
    np.minimum.at(least, look[is_counted], p[is_counted])
    family_of[look] = family
    looks = np.flatnonzero(np.isfinite(least))
    looks = looks[np.lexsort((least[looks], family_of[looks]))]
    sizes = np.bincount(family_of[looks], minlength=len(p))
    left, reached = np.zeros((2, len(p)))
    left[looks] = np.cumsum(sizes)[family_of[looks]] - np.arange(len(looks))
    steps = pl.DataFrame({"p": least[looks] * left[looks], "family": family_of[looks]})
    reached[looks] = steps.select(pl.col("p").cum_max().over("family")).to_series().to_numpy()
    return np.minimum(np.where(is_counted, np.maximum(reached[look], p * left[look]), p * (sizes[family] + 1)), 1)


def with_verdict(
    figures: pl.DataFrame,
    statistic: Statistic,
    family: Sequence[str],
    look: Sequence[str],
    prefix: str = "",
    is_overround: pl.Expr | None = None,
) -> pl.DataFrame:
    """Add `verdict`, `doubt`, `p_value`, `holm_p_value` and `is_firm`, each with the prefix.

    Rows that agree in `family` are read together, and those that also agree in `look` count once. A firm verdict
    passes the stricter correction that a claim needs, on the worst of its tests.
    """
    p, failure = pl.col("p_value"), pl.col("failure")
    is_too_few = p.is_null() | (pl.col("effective_events") < FEWEST_EVENTS)
    rows = figures[f"{statistic.name}_test"].struct.unnest()
    rows = rows.with_columns(is_overround=False if is_overround is None else figures.select(is_overround).to_series())
    is_counted = rows.select(~is_too_few & ~pl.col("is_overround")).to_series().to_numpy()
    keys = [figures[name] for name in (*family, *look)]
    keys = [key if key.dtype.is_integer() else key.cast(pl.String).fill_null("").rank("dense") for key in keys]
    families, looks = numbered(*keys[: len(family)])[0], numbered(*keys)[0]
    for name, own in {"holm_p_value": rows["p_value"], "worst_p": rows["worst_p"]}.items():
        corrected = _holm(own.fill_null(1).to_numpy(), families, looks, is_counted)
        rows = rows.with_columns(pl.Series(name, np.where(own.is_null(), np.nan, corrected), nan_to_null=True))
    doubt = pl.coalesce(failure, pl.when(pl.col("holm_p_value") >= LEVEL).then(pl.lit("many_looks")))
    verdict = (
        pl.when(is_too_few).then(pl.lit("too_few_events"))
        .when("is_overround").then(pl.lit("overround"))
        .when(p >= LEVEL).then(pl.lit("not_detected"))
        .when(failure == "awaiting_outcomes").then(failure)
        .when(doubt.is_not_null()).then(pl.lit("in_doubt"))
        .when(pl.col("sign") > 0).then(pl.lit(statistic.words[0]))
        .otherwise(pl.lit(statistic.words[1]))
    )  # fmt: skip
    judged = rows.with_columns(verdict=verdict).select(
        "verdict",
        "p_value",
        "holm_p_value",
        doubt=pl.when(pl.col("verdict") == "in_doubt").then(doubt),
        is_firm=pl.col("verdict").is_in(statistic.words) & (pl.col("worst_p") < CLAIM_LEVEL),
    )
    return figures.drop(f"{statistic.name}_test").hstack(judged.select(pl.all().name.prefix(prefix)))
