-- One row per trade that stands in more than one chunk: the volume that its extra copies add.
-- Of fills that look alike, there are as many as the fullest file has.
WITH by_file AS (
    SELECT
        timeline,
        time,
        volume,
        (last, bid, ask, sequence, trade_id) AS trade,
        count(*) AS copies,
        count(DISTINCT coalesce(other_cells, 0)) AS fills
    FROM suspects
    GROUP BY timeline, time, volume, trade, file
)

SELECT
    timeline,
    time,
    CAST(volume * (sum(copies) - max(fills)) AS BIGINT) AS repeated
FROM by_file
GROUP BY timeline, time, volume, trade
HAVING sum(copies) > max(fills)
