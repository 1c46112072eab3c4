-- One row per ledger row that differs between `old_rows` and `new_rows`, with both of its states.
-- Fingerprints find the few that differ, so that only those are joined on their text.
WITH differing AS MATERIALIZED (
    SELECT coalesce(old_rows.fingerprint, new_rows.fingerprint) AS fingerprint
    FROM old_rows
    FULL JOIN new_rows ON old_rows.fingerprint = new_rows.fingerprint
    WHERE old_rows.fingerprint IS NULL OR new_rows.fingerprint IS NULL
),

gone AS (
    SELECT old_rows.* FROM old_rows
    SEMI JOIN differing ON old_rows.fingerprint = differing.fingerprint
),

come AS (
    SELECT new_rows.* FROM new_rows
    SEMI JOIN differing ON new_rows.fingerprint = differing.fingerprint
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
