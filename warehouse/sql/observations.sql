-- One row per pair in each view: the three means of `weighted`, in the form that mean_interval takes.
-- Prices are billionths held in doubles, so equally weighted errors sum exactly.
CREATE OR REPLACE VIEW errors AS
SELECT
    cell,
    cluster,
    w,
    p - 1e9 * y AS x,
    1e9 AS swing,
    p * (1e9 - p) AS fair
FROM weighted;

CREATE OR REPLACE VIEW overreaches AS
SELECT
    cell,
    cluster,
    w,
    sign(p - 5e8) * (p - 1e9 * y) AS x,
    sign(p - 5e8) * 1e9 AS swing,
    p * (1e9 - p) AS fair
FROM weighted;

CREATE OR REPLACE VIEW squared_errors AS
SELECT
    cell,
    cluster,
    w,
    (p - 1e9 * y) * (p - 1e9 * y) AS x,
    1e9 * (1e9 - 2e0 * p) AS swing,
    0e0 AS fair
FROM weighted;
