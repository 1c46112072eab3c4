-- One row per quote in the lake. A row that came with a horizon and no time has `horizon` and a null `time`.
CREATE OR REPLACE TEMP VIEW quotes AS
SELECT
    timelines.forecaster,
    timelines.namespace,
    timelines.question,
    timelines.label AS horizon,
    make_timestamptz(nullif(lake_rows.time, -4611686018427387904)) AS time,
    lake_rows.last * timelines.price_step / 1e9 AS last,
    nullif(lake_rows.bid, 0) * timelines.price_step / 1e9 AS bid,
    nullif(lake_rows.ask * timelines.price_step, 1000000000) / 1e9 AS ask,
    lake_rows.volume / 1e6 AS volume,
    lake_files.name AS file,
    lake_rows.line
FROM lake_rows
INNER JOIN timelines ON lake_rows.chunk = timelines.chunk AND lake_rows.series = timelines.timeline
INNER JOIN lake_files ON coalesce(lake_rows.file, 0) + timelines.first_input = lake_files.file
