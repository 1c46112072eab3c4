-- One row per series of a range and question that it scored: the question's mean over the horizons that it has.
SELECT
    series,
    question_id,
    count(*) AS points,
    avg(p / 1e9) AS p,
    any_value(y) AS y,
    avg(pow(p / 1e9 - y, 2)) AS x,
    1 - 2 * avg(p / 1e9) AS swing
FROM scored
GROUP BY series, question_id
ORDER BY series, question_id
