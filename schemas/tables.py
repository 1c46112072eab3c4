"""The tables of results.duckdb: what one row stands for, and which columns it has."""

from dataclasses import dataclass, field, replace

import polars as pl

from oddsaudit.schemas.columns import COLUMNS, Column, count, label, number, share, text
from oddsaudit.schemas.health import HEALTH
from oddsaudit.schemas.units import QUESTION_TEXTS
from oddsaudit.schemas.verdicts import CONFIDENCE_VERDICTS, CORRECTION_VERDICTS, NO_VERDICT, PAIRED_VERDICTS


@dataclass(frozen=True)
class Table:
    grain: str
    key: tuple[str, ...]
    others: tuple[str, ...]
    own: dict[str, Column] = field(default_factory=dict)  # columns whose meaning is particular to this table

    @property
    def columns(self) -> dict[str, Column]:
        return {name: self.own.get(name) or COLUMNS[name] for name in (*self.key, *self.others)}

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema={name: column.dtype for name, column in self.columns.items()})


def _names(spaced: str) -> tuple[str, ...]:
    return tuple(spaced.split())


SERIES = ("forecaster", "horizon", "price_rule")
WEIGHTED = (*SERIES, "weighting")
RETURN = "return_pct return_lo_pct return_hi_pct return_verdict return_doubt"
BIAS = _names(
    "n events effective_events first_date last_date days mean_p yes_rate bias_pp bias_lo_pp bias_hi_pp bias_se_pp "
    "p_value verdict doubt overconfidence_pp overconfidence_lo_pp overconfidence_hi_pp overconfidence_verdict "
    "overconfidence_doubt brier brier_lo brier_hi log_loss certain_misses "
    f"pending bias_min_pp bias_max_pp brier_min brier_max {RETURN}"
)
HEADLINE = (*SERIES, *_names("n bias_pp bias_lo_pp bias_hi_pp brier verdict"))
CALIBRATION = _names(
    "bin_lo bin_hi n events effective_events mean_p yes_rate yes_rate_lo yes_rate_hi "
    f"bias_pp bias_lo_pp bias_hi_pp {RETURN}"
)
SLOPE = _names(
    "n events effective_events certain slope slope_lo slope_hi intercept intercept_lo intercept_hi "
    "p_value verdict doubt"
)
SLOPE_VERDICT = label(
    "too_extreme (under 1) or too_timid; otherwise as for a bias. too_few_events also with no interval.",
    (*NO_VERDICT, *CONFIDENCE_VERDICTS),
)
CORRECTED_P_VALUE = share("Two-sided p-value, after Holm's correction for all the segments that are read together.")
DIFFERENCE = _names("brier_diff brier_diff_lo brier_diff_hi effective_events pending p_value verdict doubt")
PAIRED_VERDICT = label(
    "better or worse: how the first scored. Otherwise as for a bias.", (*NO_VERDICT, *PAIRED_VERDICTS)
)
DECOMPOSITION = _names(
    "n brier miscalibration discrimination uncertainty log_loss log_miscalibration log_discrimination log_uncertainty"
)

LEDGER = Table(
    "One row per forecaster, question, horizon and price rule: the price picked, and whether it was scored.",
    _names("forecaster namespace question horizon price_rule"),
    (
        *_names("event cutoff quoted_at bid ask p y status reason adjustment age_hours spread volume"),
        *(name for name in QUESTION_TEXTS if name != "event"),
        *_names("scheduled due_at opened outcome payout resolved_at source file line horizon_hours scheduled_date"),
    ),
)
QUESTION_TABLE = Table(
    "One row per question of the ledger.",
    ("namespace", "question"),
    (*QUESTION_TEXTS, *_names("scheduled scheduled_date opened outcome payout resolved_at reason question_id")),
    {"reason": text("Why the study overrode something of the question.")},
)
PAIRS_GRAIN = "One row per scored ledger row: a probability and a 0/1 outcome that passed every rule."
OTHER_COLUMN = (
    "A column of the source's own that holds one value for each question: numbers as numbers, anything else as text."
)

TABLES: dict[str, Table] = {
    "findings": Table(
        "One row per sentence that the report leads with. The first says what was studied; then come the claims.",
        ("place",),
        _names(
            "kind text is_claim forecaster rival horizon price_rule split segment n events figure estimate lo hi "
            "verdict doubt"
        ),
        {
            **{name: replace(COLUMNS[name], nullable=True) for name in _names("forecaster split segment n events")},
            "verdict": text("The verdict of the row that the finding tells; null where there is none."),
        },
    ),
    "status_counts": Table(
        "One row per forecaster, horizon, price rule and status that occurs.", (*SERIES, "status"), ("rows",)
    ),
    "bias": Table("One row per forecaster, horizon, price rule and weighting that has pairs.", WEIGHTED, BIAS),
    "bias_by_segment": Table(
        "As bias, per segment of each split. Segments of different splits overlap, so sum within one split.",
        (*WEIGHTED, "split", "segment"),
        BIAS,
        {"p_value": CORRECTED_P_VALUE},
    ),
    "bias_across_cycles": Table(
        "One row per forecaster, horizon, price rule and side seen in several cycles: the range of its bias in them.",
        (*SERIES, "side"),
        _names("cycles lowest_cycle lowest_bias_pp highest_cycle highest_bias_pp"),
    ),
    "calibration": Table("As bias, per bin of p; empty bins too.", (*WEIGHTED, "bin"), CALIBRATION),
    "calibration_by_segment": Table(
        "As bias_by_segment at the main horizons, per bin of p; empty bins too.",
        (*WEIGHTED, "split", "segment", "bin"),
        CALIBRATION,
    ),
    "comparison": Table(
        "One row per comparison, two of its forecasters, horizon and price rule, on the questions that all scored.",
        _names("comparison forecaster_a forecaster_b horizon price_rule"),
        (
            *_names("n events brier_a brier_b"),
            *DIFFERENCE,
            "gap_median_hours",
            "gap_max_hours",
            "first_date",
            "last_date",
        ),
        {"verdict": PAIRED_VERDICT},
    ),
    "comparison_by_segment": Table(
        "As comparison at the main horizons, per segment. A question's band is by the mean of those compared.",
        _names("comparison forecaster_a forecaster_b horizon price_rule split segment"),
        (*_names("n events brier_a brier_b"), *DIFFERENCE, "first_date", "last_date"),
        {"verdict": PAIRED_VERDICT, "p_value": CORRECTED_P_VALUE},
    ),
    "comparison_bias": Table("As bias, on each comparison's shared questions.", ("comparison", *WEIGHTED), BIAS),
    "comparison_calibration": Table(
        "As calibration, on each comparison's shared questions.", ("comparison", *WEIGHTED, "bin"), CALIBRATION
    ),
    "comparison_decomposition": Table(
        "As decomposition, on each comparison's shared questions.", ("comparison", *WEIGHTED), DECOMPOSITION
    ),
    "skill": Table(
        "One row per forecaster, control, horizon and price rule, on the questions that both scored.",
        _names("forecaster control horizon price_rule"),
        (*_names("n events brier brier_control skill"), *DIFFERENCE),
        {
            "verdict": PAIRED_VERDICT,
            "brier_diff": number("brier - brier_control. Negative means that the forecaster did better."),
        },
    ),
    "decomposition": Table(
        "As bias: brier = miscalibration - discrimination + uncertainty, by isotonic regression (CORP).",
        WEIGHTED,
        DECOMPOSITION,
    ),
    "decomposition_by_segment": Table(
        "As decomposition, per segment of each split.", (*WEIGHTED, "split", "segment"), DECOMPOSITION
    ),
    "reliability_curve": Table(
        "As bias, per step of the isotonic reliability curve, which needs no bins.",
        (*WEIGHTED, "p_lo"),
        _names("p_hi n yes_rate"),
    ),
    "calibration_slope": Table(
        "As bias: the logistic fit of outcomes on the log-odds of p. Null where no finite fit exists.",
        WEIGHTED,
        SLOPE,
        {"verdict": SLOPE_VERDICT},
    ),
    "calibration_slope_by_segment": Table(
        "As calibration_slope, per segment of each split.",
        (*WEIGHTED, "split", "segment"),
        SLOPE,
        {"verdict": SLOPE_VERDICT, "p_value": CORRECTED_P_VALUE},
    ),
    "average_brier": Table(
        "One row per forecaster, range of horizons and price rule: each question's mean Brier, then the mean of those.",
        SERIES,
        _names("n points events effective_events brier brier_lo brier_hi"),
        {
            "horizon": label("The range, spelled as in the study."),
            "n": count("The number of questions that were scored at some horizon of the range."),
        },
    ),
    "event_scores": Table(
        "One row per forecaster, horizon and price rule that scored every answer of some events with one winner.",
        SERIES,
        _names("events brier brier_lo brier_hi log_loss rps rps_lo rps_hi"),
        {
            "events": count("The number of such events, each of which counts once."),
            "brier": number("(p - y)^2 summed over an event's answers: 0 to 2 where the prices sum to 1."),
        },
    ),
    "leaderboard": Table(
        "One row per main horizon, price rule and forecaster, where several have pairs. A rank is no verdict.",
        SERIES,
        _names("league rank n shared events brier adjusted_brier adjusted_brier_lo adjusted_brier_hi"),
    ),
    "overround": Table(
        "One row per forecaster, horizon and price rule that priced every answer of some events (0 once rescaled).",
        SERIES,
        _names("events covered_share overround_pp overround_min_pp overround_max_pp"),
    ),
    "sensitivity": Table(
        "One row per forecaster, horizon and price rule: the equally weighted headline figures, side by side.",
        SERIES,
        _names("n bias_pp bias_lo_pp bias_hi_pp brier verdict doubt verdict_survives"),
    ),
    "quote_quality": Table(
        "One row per forecaster, horizon and price rule: how old and how wide the scored quotes were.",
        SERIES,
        _names("n age_median_hours age_p90_hours age_max_hours spread_median spread_p90 spread_max"),
    ),
    "recalibration": Table(
        "One row per forecaster, horizon, price rule and method: the correction, tested walk-forward on later pairs.",
        (*SERIES, "method"),
        _names(
            "folds n events brier_before brier_after brier_diff brier_diff_lo brier_diff_hi "
            "bias_before_pp bias_after_pp verdict doubt"
        ),
        {
            "brier_diff": number("brier_after - brier_before. Negative means that the correction helped."),
            "verdict": label(
                "helps, hurts or in_doubt: as for a comparison. cannot_tell: any other verdict, or no fit exists. "
                "no_later_data: no pair came after enough resolved events to fit on.",
                (*CORRECTION_VERDICTS, "in_doubt", "cannot_tell", "no_later_data"),
            ),
        },
    ),
    "recalibration_map": Table(
        "As recalibration, per fold and p from 0 to 1 in steps of 0.01: the fitted map.",
        (*SERIES, "method", "fold", "p"),
        ("corrected", "fitted_before"),
        {"p": share("A quoted probability.")},
    ),
    "monitor": Table(
        "One row per forecaster with timed prices, at its shortest horizon: a test of bias that may be read nightly.",
        SERIES,
        _names("betting_days pending wealth alarm leaning muted"),
    ),
    "horizons": Table("One row per horizon.", ("horizon",), ("anchor", "horizon_hours")),
    "rejects": Table("One row per input row that could not be read.", (), _names("source file line reason")),
    "history": Table(
        "One row per version up to this one, forecaster, horizon and price rule: its equally weighted figures.",
        (),
        ("version", "published_at", "as_of", "is_whole", *HEADLINE),
    ),
    "notes": Table("One row per thing that a reader must be told.", (), _names("topic text")),
    "sources": Table("One row per source: how it stood at the run that built this version.", (), (*HEALTH,), HEALTH),
    "manifest": Table("One row per key of this version's manifest.", ("key",), ("value",)),
}
