-- The rows whose weighted means are the scores of events with one winner, each of which weighs 1 in all.
-- `given` has the pairs of such events that are wholly scored, and a `place` where their sides have an order.
WITH cumulative AS (
    SELECT
        series,
        cluster,
        answers,
        sum(p) OVER up_to_here AS p,
        sum(y) OVER up_to_here AS y,
        row_number() OVER up_to_here AS step
    FROM given
    WHERE place IS NOT NULL
    WINDOW up_to_here AS (PARTITION BY series, event ORDER BY place)
)

SELECT
    2 * series AS pool,
    cluster,
    cancels,
    1 / answers AS w,
    p,
    y,
    answers * (p - y) * (p - y) AS x,
    answers * (1 - 2 * p) AS swing
FROM given
UNION ALL
-- The ranked probability score is the Brier score of a ladder: "this answer or an earlier one".
SELECT
    2 * series + 1 AS pool,
    cluster,
    FALSE AS cancels,
    1 / (answers - 1) AS w,
    p,
    CAST(y AS TINYINT) AS y,
    (p - y) * (p - y) AS x,
    1 - 2 * p AS swing
FROM cumulative
WHERE step < answers
