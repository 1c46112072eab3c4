"""Why a figure moved: each changed question's cause, and its exact share of the change.

With n pairs now and a mean of m before, a question that stays adds (x now − x before) / n, one that enters adds
(x − m) / n, and one that leaves takes (x − m) / n away. These sum to the change in the mean.
"""

import polars as pl

from oddsaudit.schemas.tables import SERIES

ADDED, REMOVED, RULE = "question added", "question removed", "rule changed"
WAIT = "wait before a halt changed"


def _old(name: str) -> pl.Expr:
    return pl.col("old").struct.field(name)


def _new(name: str) -> pl.Expr:
    return pl.col("new").struct.field(name)


def _differs(*names: str) -> pl.Expr:
    return pl.any_horizontal(_old(name).ne_missing(_new(name)) for name in names)


def attribute(changed: pl.DataFrame, figures: pl.DataFrame, only_rules_changed: bool, wait_moved: bool) -> pl.DataFrame:
    """One row per changed pair and cause.

    `figures` has each series' `n`, `bias_pp` and `brier`, each `_before` and `_after`.
    `only_rules_changed` says that the study differs and the inputs do not; `wait_moved`, that a source whose markets
    halt is read with another wait.
    """
    was, is_now = _old("status").eq_missing("scored"), _new("status").eq_missing("scored")

    def unless_rules(cause: str) -> pl.Expr:
        return pl.lit(RULE if only_rules_changed else cause)

    either = pl.concat_list(_old("status"), _new("status"))
    by_wait = pl.concat_list(_old("adjustment"), _new("adjustment")).list.contains("before_halt") & wait_moved
    entered_or_left = (
        pl.when(_old("status").is_null()).then(unless_rules(ADDED))
        .when(_new("status").is_null()).then(unless_rules(REMOVED))
        .when(either.list.contains("excluded")).then(pl.lit(RULE))
        .when(either.list.contains("conflict")).then(unless_rules("conflict in the inputs"))
        .when(is_now & _old("outcome").eq_missing("pending")).then(pl.lit("newly resolved"))
        .when(_new("outcome").eq_missing("pending") & (_new("status") != "not_due")).then(pl.lit("outcome withdrawn"))
        .when(_differs("outcome") & (_new("status") != "not_due")).then(pl.lit("outcome voided or restored"))
        .when(_differs("cutoff") | either.list.contains("already_known")).then(unless_rules("time corrected"))
        .when(_old("status") == "not_due").then(pl.lit("newly due"))
        .when(by_wait).then(unless_rules(WAIT))
        .when(_differs("adjustment") | ~_differs("p", "quoted_at", "spread")).then(pl.lit(RULE))
        .otherwise(unless_rules("price revised"))
    )  # fmt: skip
    repriced = (
        pl.when(_differs("cutoff")).then(unless_rules("time corrected"))
        .when(by_wait).then(unless_rules(WAIT))
        .when(_differs("adjustment")).then(pl.lit(RULE))
        .otherwise(unless_rules("price revised"))
    )  # fmt: skip

    old, new, between = _old("p") - _old("y"), _new("p") - _new("y"), _new("p") - _old("y")
    mean, mean_square = pl.col("bias_pp_before") / 100, pl.col("brier_before")
    # Where both the price and the outcome changed, the price moves first.
    steps = [
        (~was & is_now, entered_or_left, new - mean, new**2 - mean_square),
        (was & ~is_now, entered_or_left, mean - old, mean_square - old**2),
        (was & is_now & _differs("p"), repriced, between - old, between**2 - old**2),
        (was & is_now & _differs("y"), pl.lit("outcome reversed"), new - between, new**2 - between**2),
    ]
    rows, n = changed.join(figures, on=SERIES, how="left"), pl.col("n_after").replace(0, None)
    states = [
        state(name).alias(f"{name}_{when}")
        for name in ("status", "p", "y")
        for when, state in (("before", _old), ("after", _new))
    ]
    return pl.concat(
        rows.filter(applies).select(
            *SERIES, "namespace", "question", "name", *states, cause=cause, bias_pp=100 * error / n, brier=squared / n
        )
        for applies, cause, error, squared in steps
    ).sort(*SERIES, "cause", -pl.col("brier").abs(), "namespace", "question", nulls_last=True)
