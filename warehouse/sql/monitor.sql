-- One row per series and day on which its priced questions fell due, in order: what the monitor would bet on.
WITH events AS (
    SELECT
        series,
        due_day,
        avg(p) AS price,
        avg(coalesce(y, 0)) AS yes,
        1 - count(y) / count(*) AS open,
        count(*) - count(y) AS pending,
        min(priced_at) AS first_quote,
        max(due_at) AS last_due
    FROM pairs
    GROUP BY series, due_day, event
)

SELECT
    series,
    avg(price) AS price,
    avg(yes) AS yes,
    avg(open) AS open,
    CAST(sum(pending) AS BIGINT) AS pending,
    min(first_quote) AS first_quote,
    max(last_due) AS last_due
FROM events
GROUP BY series, due_day
ORDER BY series, due_day
