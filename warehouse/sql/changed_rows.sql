-- One row per ledger row that differs between `old_rows` and `new_rows`, with both of its states.
-- Fingerprints find the few that differ, so that only those are joined on their text.
WITH gone AS (
    SELECT old_rows.* FROM old_rows
    WHERE old_rows.fingerprint NOT IN (SELECT new_rows.fingerprint FROM new_rows)
),

come AS (
    SELECT new_rows.* FROM new_rows
    WHERE new_rows.fingerprint NOT IN (SELECT old_rows.fingerprint FROM old_rows)
)

SELECT
    coalesce(come.forecaster, gone.forecaster) AS forecaster,
    coalesce(come.horizon, gone.horizon) AS horizon,
    coalesce(come.price_rule, gone.price_rule) AS price_rule,
    coalesce(come.namespace, gone.namespace) AS namespace,
    coalesce(come.question, gone.question) AS question,
    coalesce(come.title, gone.title) AS title,
    coalesce(come.side, gone.side) AS side,
    come.description != gone.description AS is_redescribed,
    gone.state AS old,
    come.state AS new
FROM gone
FULL JOIN come
    ON
        gone.forecaster = come.forecaster
        AND gone.horizon = come.horizon
        AND gone.price_rule = come.price_rule
        AND gone.namespace = come.namespace
        AND gone.question = come.question
