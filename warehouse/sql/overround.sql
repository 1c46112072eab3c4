-- One row per series that has a price for every answer of some event. Controls are not among `pairs`.
WITH whole_events AS (
    SELECT
        series,
        answers,
        -- Prices have nine places, so this rounding is exact.
        round(100 * (sum(p) - 1), 7) AS overround_pp
    FROM pairs
    WHERE answers > 0
    GROUP BY series, event, answers
    HAVING count(*) = answers
),

sizes AS (
    SELECT
        series,
        count(*) AS questions
    FROM pairs
    GROUP BY series
)

SELECT
    whole_events.series,
    count(*) AS events,
    sum(whole_events.answers) / sizes.questions AS covered_share,
    avg(whole_events.overround_pp) AS overround_pp,
    min(whole_events.overround_pp) AS overround_min_pp,
    max(whole_events.overround_pp) AS overround_max_pp
FROM whole_events
INNER JOIN sizes ON whole_events.series = sizes.series
GROUP BY whole_events.series, sizes.questions
