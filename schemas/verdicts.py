"""The words of verdicts, doubts and findings, and the thresholds behind them."""

LEVEL = 0.05
CLAIM_LEVEL = LEVEL / 6  # shared by bias, overconfidence, the slope, segments, comparisons and corrections
FEWEST_EVENTS, FEWEST_BLOCKS = 10, 4
ALARM_WEALTH = 20
MOSTLY_COVERED = 0.5  # past this share of pairs in events with every answer priced, a bias is the overround

NO_VERDICT = ("too_few_events", "not_detected", "awaiting_outcomes", "in_doubt")
BIAS_VERDICTS = ("too_high", "too_low")
CONFIDENCE_VERDICTS = ("too_extreme", "too_timid")
PAIRED_VERDICTS = ("worse", "better")
CORRECTION_VERDICTS = ("hurts", "helps")
DETECTED = (*BIAS_VERDICTS, *CONFIDENCE_VERDICTS, *PAIRED_VERDICTS, *CORRECTION_VERDICTS)

# In order: a finding takes the first that applies.
DOUBTS = {
    "look_ahead": "the horizon counts from the close, or the prices are results",
    "no_events": "it rests on questions with neither an event nor a date, not declared independent",
    "one_swing": "it does not hold when blocks of days are the clusters",
    "price_rule": "it is about last prices, and the same pairs' midpoints do not show it",
    "many_looks": "it fails Holm's correction among the rows that are read together",
}

FINDING_KINDS = (
    "sample",
    "field",
    "comparison",
    "skill",
    "cycles",
    "side",
    "bias",
    "overconfidence",
    "slope",
    "segment",
    "correction",
    "monitor",
)
