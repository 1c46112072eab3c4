-- One row per forecaster, question, horizon and price rule.
-- `quoted` holds prices in its state's steps of billionths, volumes in millionths and times in microseconds.
CREATE VIEW ledger AS
SELECT  -- noqa: AM04
    states.forecaster,
    questions.namespace,
    questions.question,
    states.horizon,
    states.price_rule,
    questions.event,
    make_timestamptz(coalesce(quoted.cutoff, epoch_us(questions.scheduled) - states.counts_back)) AS cutoff,
    make_timestamptz(quoted.quoted_at) AS quoted_at,
    quoted.bid * states.price_step / 1e9 AS bid,
    quoted.ask * states.price_step / 1e9 AS ask,
    quoted.p * states.price_step / 1e9 AS p,
    states.y,
    states.status,
    coalesce(states.exclusion, questions.reason) AS reason,
    states.adjustment,
    (coalesce(quoted.cutoff, epoch_us(questions.scheduled) - states.counts_back) - quoted.quoted_at) / 36e8
        AS age_hours,
    (quoted.ask - quoted.bid) * states.price_step / 1e9 AS spread,
    quoted.volume / 1e6 AS volume,
    questions.title,
    questions.rules,
    questions.note,
    questions.side,
    questions.category,
    questions.cycle,
    questions.scheduled,
    CASE WHEN states.counts_back IS NULL THEN make_timestamptz(quoted.due_at) ELSE questions.scheduled END AS due_at,
    questions.opened,
    questions.outcome,
    questions.payout,
    questions.resolved_at,
    states.source,
    states.file,
    CAST(quoted.line AS BIGINT) AS line,
    states.horizon_hours,
    -- noqa: disable=RF02,AM04
    -- The scheduled date, and the sources' own columns
    questions.* EXCLUDE (
        question_id, namespace, question, event, title, rules, note, side, category, cycle,
        scheduled, opened, outcome, payout, resolved_at, reason
    )
    -- noqa: enable=RF02,AM04
FROM stored.quoted
INNER JOIN stored.states ON quoted.state = states.state
INNER JOIN questions ON quoted.question_id = questions.question_id
