"""Every published column, defined once: its type, its range and its meaning."""

from dataclasses import dataclass

import polars as pl

from oddsaudit.schemas.units import OUTCOMES, PRICE_RULES, STATUSES, WEIGHTINGS
from oddsaudit.schemas.verdicts import BIAS_VERDICTS, CONFIDENCE_VERDICTS, DOUBTS, FINDING_KINDS, NO_VERDICT

INSTANT = pl.Datetime("us", "UTC")
STATUS = pl.Enum(list(STATUSES))
OUTCOME = pl.Enum(OUTCOMES)
ADJUSTMENT = pl.Enum(["filled", "rescaled", "before_halt"])


@dataclass(frozen=True)
class Column:
    dtype: pl.DataType | type[pl.DataType]
    meaning: str
    nullable: bool = True
    within: tuple[float, float] | None = None
    one_of: tuple[str, ...] | None = None


def label(meaning: str, one_of: tuple[str, ...] | None = None) -> Column:
    return Column(pl.String, meaning, nullable=False, one_of=one_of)


def text(meaning: str) -> Column:
    return Column(pl.String, meaning)


def instant(meaning: str) -> Column:
    return Column(INSTANT, meaning)


def count(meaning: str) -> Column:
    return Column(pl.Int64, meaning, nullable=False, within=(0, 2**62))


def share(meaning: str) -> Column:
    return Column(pl.Float64, meaning, within=(-1e-12, 1 + 1e-12))


def number(meaning: str) -> Column:
    # Infinite is a true log loss. NaN is never a true anything, and fails the range.
    return Column(pl.Float64, meaning, within=(float("-inf"), float("inf")))


def flag(meaning: str) -> Column:
    return Column(pl.Boolean, meaning, nullable=False)


def doubt(meaning: str) -> Column:
    return Column(pl.String, meaning, one_of=tuple(DOUBTS))


def interval(low: str, high: str, of: str) -> dict[str, Column]:
    return {
        low: number(f"Lower end of the 95% interval for {of}; null with fewer than two events."),
        high: number(f"Upper end of the 95% interval for {of}; null with fewer than two events."),
    }


COLUMNS: dict[str, Column] = {
    # What a row is about
    "forecaster": label("A venue, a model, a person or a control."),
    "namespace": label("Where the question's id is unique: its source's name, unless the source names another."),
    "question": label("The id of one yes/no proposition. The parts of a compound id are joined by ' | '."),
    "horizon": label("The rule that says when to look, spelled as in the study."),
    "anchor": label("What the horizon counts from: scheduled, opened, closed, life, fixed or given."),
    "horizon_hours": number("The horizon's length, to sort by; null where it is not a span."),
    "price_rule": label("Which price was read: last, mid, bid or ask.", PRICE_RULES),
    "weighting": label(
        "equal: each pair counts once. event: each event counts once within the row. "
        "volume: each pair counts by what was traded up to its cutoff.",
        WEIGHTINGS,
    ),
    "split": label("The column or period that the pairs are split by; several are joined by ' | '."),
    "segment": label("A value of the split, or a band such as '2: [0.35, 0.65)'; '(blank)' where there is none."),
    "comparison": label("The comparison's name."),
    "forecaster_a": label("The first of the two forecasters."),
    "forecaster_b": label("The second of the two forecasters."),
    # Questions
    "event": label("The questions that one real-world result decides. Defaults to the question's id."),
    "title": text("The question's wording."),
    "rules": text("How the question resolves."),
    "note": text("The source's note on the question."),
    "side": text("Which answer of its event the question stands for."),
    "category": text("The question's category."),
    "cycle": text("The election cycle."),
    "scheduled": instant("When the answer was due, as first given. A bare date is the last microsecond of that day."),
    "scheduled_date": Column(pl.Date, "The scheduled day, in its source's time zone."),
    "question_id": Column(pl.Int32, "The question's number in this version alone.", nullable=False),
    "opened": instant("When the question opened."),
    "outcome": Column(pl.String, "yes, no, void, partial or pending; null where inputs disagree.", one_of=OUTCOMES),
    "payout": share("What a YES share paid, from 0 to 1."),
    "resolved_at": instant("When the outcome became known."),
    # The ledger
    "cutoff": instant("The instant that the horizon gives for this question. Nothing later may choose a price."),
    "due_at": instant("When the question may be scored: its scheduled time, or the end of the follow-up span."),
    "quoted_at": instant("The time of the quote taken; null where the table gave it no time."),
    "age_hours": Column(pl.Float64, "Hours from the quote to the cutoff.", within=(0, 1e9)),
    "bid": share("The best bid in the row taken; null where that side of the book was empty."),
    "ask": share("The best ask in the row taken; null where that side of the book was empty."),
    "spread": Column(pl.Float64, "ask - bid.", within=(-1, 1)),
    "volume": Column(pl.Float64, "Traded up to the cutoff, in the source's unit.", within=(0, 1e13)),
    "p": share("The probability of YES that the price rule read, from 0 to 1."),
    "y": Column(pl.Int32, "1 for YES, 0 for NO; null otherwise.", within=(0, 1)),
    "status": label(
        "The first that applies. " + " ".join(f"{name}: {when}." for name, when in STATUSES.items()), tuple(STATUSES)
    ),
    "adjustment": text(
        "filled (1 - the other side's p), rescaled (to sum to 1) or before_halt (the first quote near the cutoff, in a "
        "source whose markets halt); null for the last price as quoted."
    ),
    "reason": text("Why the row was rejected or excluded; else, why the study overrode something of its question."),
    "source": text("The study's source that the row came from; null for a control."),
    "file": text("The file or request that the row came from."),
    "line": Column(pl.Int64, "The line of a text file, or the row of any other; null where `sql` merged rows."),
    # Statistics
    "n": count("The number of pairs. Under volume weighting, those with some volume."),
    "events": count(
        "The number of independent clusters: events, or days where there are none, or the study's `cluster`."
    ),
    "effective_events": number("How many equally weighted events these are worth: (sum of w)^2 / sum of event w^2."),
    "first_date": Column(pl.Date, "The first day on which a pair was scheduled; with no schedule, resolved."),
    "last_date": Column(pl.Date, "The last such day."),
    "days": count("How many different such days there are. With one or two, one shared swing can explain a bias."),
    "mean_p": share("The mean probability."),
    "yes_rate": share("The share that resolved YES."),
    "yes_rate_lo": share("Lower end of the 95% Clopper-Pearson interval for a bin's yes_rate."),
    "yes_rate_hi": share("Its upper end."),
    "bias_pp": number("mean(p - y) in percentage points. Positive means that YES was priced too high."),
    **interval("bias_lo_pp", "bias_hi_pp", "bias_pp"),
    "bias_se_pp": number("The jackknife's standard error of bias_pp. The interval is not a multiple of it."),
    "overconfidence_pp": number(
        "mean(sign(p - 0.5) * (p - y)) in points. Positive means that prices were too extreme."
    ),
    **interval("overconfidence_lo_pp", "overconfidence_hi_pp", "overconfidence_pp"),
    "brier": share("mean((p - y)^2). Lower is better; always saying 50% scores 0.25."),
    **interval("brier_lo", "brier_hi", "brier"),
    "p_value": share("Two-sided p-value, under 0.05 exactly when the interval excludes zero (for a slope, 1)."),
    "verdict": label(
        "The first that applies. too_few_events: under 10 effective events. overround: most pairs are of events with "
        "every answer priced. not_detected: the interval holds zero. awaiting_outcomes: pending questions could undo "
        "the finding. in_doubt: see `doubt`. too_high, too_low: YES was priced so.",
        (*NO_VERDICT, "overround", *BIAS_VERDICTS),
    ),
    "doubt": doubt(
        "Why the verdict is in_doubt, the first that applies; else null. "
        + " ".join(f"{name}: {when}." for name, when in DOUBTS.items())
    ),
    "overconfidence_verdict": label(
        "too_extreme or too_timid; otherwise as `verdict`, but never overround.", (*NO_VERDICT, *CONFIDENCE_VERDICTS)
    ),
    "overconfidence_doubt": doubt("As `doubt`, for overconfidence_verdict."),
    "return_pct": number(
        "100 * mean(y / p - 1): what a unit bet on YES returned, before fees. Prices of 0 are left out."
    ),
    **interval("return_lo_pct", "return_hi_pct", "return_pct"),
    "return_verdict": label(
        "too_high: YES was priced so, and lost money. too_low: it gained. Otherwise as `verdict`.",
        (*NO_VERDICT, "overround", *BIAS_VERDICTS),
    ),
    "return_doubt": doubt("As `doubt`, for return_verdict."),
    "pending": count("Priced questions that are due but not yet resolved."),
    "bias_min_pp": number("The bias if every pending question resolves YES."),
    "bias_max_pp": number("The bias if every pending question resolves NO."),
    "brier_min": share("The lowest Brier score that the pending outcomes could bring."),
    "brier_max": share("The highest Brier score that the pending outcomes could bring."),
    "log_loss": number("Mean of -ln(probability given to what happened), unclipped: infinite after a certain miss."),
    "certain_misses": count("Pairs priced at exactly 0 that resolved YES, or at 1 that resolved NO."),
    "bin": count("The bin's place, from 0."),
    "bin_lo": share("The bin's lower edge, which it holds."),
    "bin_hi": share("The bin's upper edge, which only the last bin holds."),
    "brier_a": share("The Brier score of forecaster_a on the shared questions."),
    "brier_b": share("The Brier score of forecaster_b on the shared questions."),
    "brier_diff": number("brier_a - brier_b. Negative means that forecaster_a did better."),
    **interval("brier_diff_lo", "brier_diff_hi", "brier_diff"),
    "gap_median_hours": number("The median time between the two forecasters' quotes, where both have a time."),
    "gap_max_hours": number("The longest time between the two forecasters' quotes."),
    "points": count("The number of pairs, over all the horizons of the range."),
    "rps": number("The ranked probability score, where the source is `ordered`. Lower is better."),
    **interval("rps_lo", "rps_hi", "rps"),
    "league": count("Forecasters that a chain of shared questions links, from 1 for the largest. Compare within one."),
    "rank": Column(pl.Int64, "The place in its league by adjusted_brier, from 1; null with no shared question."),
    "shared": count("The pairs whose question another forecaster scored too. adjusted_brier reads only these."),
    "adjusted_brier": number("The Brier score that it would have on all of its league's shared questions."),
    **interval("adjusted_brier_lo", "adjusted_brier_hi", "adjusted_brier"),
    "cycles": count("The number of cycles in which it has pairs."),
    "lowest_cycle": label("The cycle with the lowest equally weighted bias."),
    "lowest_bias_pp": number("That cycle's bias."),
    "highest_cycle": label("The cycle with the highest."),
    "highest_bias_pp": number("That cycle's bias."),
    "control": label("The control that the forecaster is measured against."),
    "brier_control": share("The control's Brier score on the same questions."),
    "skill": number("1 - brier / brier_control: 1 is perfect, 0 is no better than the control."),
    "miscalibration": share("How much of the Brier score an ideal recalibration of these pairs would remove."),
    "discrimination": share("How far the recalibrated forecasts beat always saying the YES rate."),
    "uncertainty": share("The Brier score of always saying the YES rate."),
    "log_miscalibration": number("As miscalibration, for log loss."),
    "log_discrimination": number("As discrimination, for log loss."),
    "log_uncertainty": number("As uncertainty, for log loss."),
    "p_lo": share("The lowest p in this step of the isotonic curve."),
    "p_hi": share("The highest p in this step."),
    "certain": count("Pairs priced at exactly 0 or 1, which have no log-odds and are left out of the fit."),
    "slope": number("b in logit(YES rate) = a + b * logit(p). 1 is calibrated; under 1, prices are too extreme."),
    **interval("slope_lo", "slope_hi", "slope"),
    "intercept": number("a in the same fit. 0 is calibrated; under 0, YES is priced too high at p = 0.5."),
    **interval("intercept_lo", "intercept_hi", "intercept"),
    "covered_share": share("The share of the forecaster's pairs that belong to these events."),
    "overround_pp": number("The mean of (an event's prices summed - 1), in points."),
    "overround_min_pp": number("The lowest overround of any event."),
    "overround_max_pp": number("The highest overround of any event."),
    "verdict_survives": Column(
        pl.Boolean, "Whether every price rule with pairs gives this verdict; null with one rule."
    ),
    "age_median_hours": number("The median age of the scored quotes."),
    "age_p90_hours": number("The age that nine in ten do not pass."),
    "age_max_hours": number("The age of the oldest."),
    "spread_median": number("The median spread of the scored quotes that have both sides."),
    "spread_p90": number("The spread that nine in ten do not pass."),
    "spread_max": number("The widest spread."),
    "method": label("The kind of correction.", ("logistic", "isotonic")),
    "folds": count("How many times the correction was fitted on the past and tested on what came next."),
    "brier_before": share("The Brier score of the tested pairs as quoted."),
    "brier_after": share("Their Brier score once corrected."),
    "bias_before_pp": number("The bias of the tested pairs as quoted."),
    "bias_after_pp": number("Their bias once corrected."),
    "fold": count("1, 2, ... for the maps that were tested; 0 for the one fitted on every pair, to use if it helps."),
    "fitted_before": instant("The map saw only questions due and resolved before this; null for fold 0."),
    "corrected": share("What the correction turns p into. Interpolate between rows."),
    # Watching
    "betting_days": count("The days bet on: those whose prices were all taken after the last bet fell due."),
    "wealth": number("The mean wealth of six imaginary bettors who start with 1 and bet that YES is mispriced."),
    "alarm": flag("Whether wealth is 20 or more, which fair prices ever reach with a chance of at most 5%."),
    "leaning": Column(pl.String, "too_high or too_low: how YES is priced, if the alarm is on.", one_of=BIAS_VERDICTS),
    "muted": Column(
        pl.String, "Why there can be no alarm: look_ahead or overround; else null.", one_of=("look_ahead", "overround")
    ),
    # Findings
    "place": count("The order in which the findings are told, from 1."),
    "kind": label(f"What the finding is about: {', '.join(FINDING_KINDS)}.", FINDING_KINDS),
    "is_claim": flag("Whether it says something of a forecaster beyond this sample."),
    "rival": text("The forecaster or control that scored worse."),
    "figure": text("The column that the finding is about: bias_pp, overconfidence_pp, slope, brier or brier_diff."),
    "estimate": number("That column's value. A brier_diff is the forecaster's less the rival's."),
    **interval("lo", "hi", "estimate"),
    # The run
    "rows": count("The number of ledger rows."),
    "version": label("The version's name."),
    "published_at": instant("When it was first published."),
    "as_of": instant("It knows nothing later than this."),
    "is_whole": Column(pl.Boolean, "False for a run with --as-of, or a backfill of part of the study."),
    "topic": label("What the note is about."),
    "text": label("The note or finding, as the report prints it."),
    "key": label("A key of manifest.json."),
    "value": label("Its value: text as it is, anything else as JSON."),
}
