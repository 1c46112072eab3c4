-- One row per forecaster, question, horizon and price rule.
-- Picks hold prices in billionths, volumes in millionths and times in microseconds.
CREATE VIEW ledger AS
SELECT  -- noqa: AM04
    series.forecaster,
    questions.namespace,
    questions.question,
    series.horizon,
    series.price_rule,
    questions.event,
    make_timestamptz(coalesce(picks.cutoff, epoch_us(questions.scheduled) - series.counts_back)) AS cutoff,
    make_timestamptz(picks.quoted_at) AS quoted_at,
    picks.bid / 1e9 AS bid,
    picks.ask / 1e9 AS ask,
    picks.p / 1e9 AS p,
    CAST(picks.y AS INTEGER) AS y,
    statuses.name AS status,
    coalesce(names.exclusions[picks.exclusion + 1], questions.reason) AS reason,
    names.adjustments[picks.adjustment + 1] AS adjustment,
    (coalesce(picks.cutoff, epoch_us(questions.scheduled) - series.counts_back) - picks.quoted_at) / 36e8 AS age_hours,
    (picks.ask - picks.bid) / 1e9 AS spread,
    picks.volume / 1e6 AS volume,
    questions.title,
    questions.rules,
    questions.note,
    questions.side,
    questions.category,
    questions.cycle,
    questions.scheduled,
    CASE WHEN series.counts_back IS NULL THEN make_timestamptz(picks.due_at) ELSE questions.scheduled END AS due_at,
    questions.opened,
    questions.outcome,
    questions.payout,
    questions.resolved_at,
    names.sources[picks.source + 1] AS source,
    names.files[picks.file + 1] AS file,
    CAST(picks.line AS BIGINT) AS line,
    series.horizon_hours,
    -- noqa: disable=RF02,AM04
    -- The scheduled date, and the sources' own columns
    questions.* EXCLUDE (
        question_id, namespace, question, event, title, rules, note, side, category, cycle,
        scheduled, opened, outcome, payout, resolved_at, reason
    )
    -- noqa: enable=RF02,AM04
FROM stored.picks
INNER JOIN questions ON picks.question_id = questions.question_id
INNER JOIN stored.series ON picks.series = series.series
INNER JOIN stored.statuses ON picks.status = statuses.id
CROSS JOIN stored.names
