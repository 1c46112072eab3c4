-- One row per cell of `priced` that has a price for every answer of some event in `covered`.
WITH whole_events AS (
    SELECT
        priced.cell,
        count(*) AS answers,
        (sum(priced.p) - 1e9) / 1e7 AS overround_pp
    FROM priced
    INNER JOIN covered ON priced.event = covered.event
    WHERE priced.source IS NOT NULL
    GROUP BY priced.cell, priced.event, covered.answers
    HAVING count(*) = covered.answers
),

sizes AS (
    SELECT
        cell,
        count(*) AS questions
    FROM priced
    GROUP BY cell
)

SELECT
    whole_events.cell,
    count(*) AS events,
    sum(whole_events.answers) / sizes.questions AS covered_share,
    avg(whole_events.overround_pp) AS overround_pp,
    min(whole_events.overround_pp) AS overround_min_pp,
    max(whole_events.overround_pp) AS overround_max_pp
FROM whole_events
INNER JOIN sizes ON whole_events.cell = sizes.cell
GROUP BY whole_events.cell, sizes.questions
