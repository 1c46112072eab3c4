-- One row per quote that stands in more than one run: the volume that its extra copies add.
SELECT
    series,
    time,
    CAST(volume * (count(*) - 1) AS BIGINT) AS repeated
FROM suspects
GROUP BY series, time, last, bid, ask, volume, sequence
HAVING count(*) > 1
