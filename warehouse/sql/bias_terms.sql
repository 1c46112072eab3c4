-- One row per resolved pair. Each `of_` column is a mean to take: `x` is the pair's value, and `swing` is x if the
-- outcome is YES less x if it is NO.
SELECT
    pool,
    cluster,
    cancels,
    are_copies,
    w,
    p,
    y,
    { 'x': p - y, 'swing': -1e0 } AS of_bias,
    { 'x': sign(p - 0.5) * (p - y), 'swing': -1e0 * sign(p - 0.5) } AS of_overconfidence,
    { 'x': (p - y) * (p - y), 'swing': 1 - 2 * p } AS of_brier,
    { 'x': y / p - 1, 'swing': 1 / p } AS of_return
FROM pairs
WHERE y IS NOT NULL
