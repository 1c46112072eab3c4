-- One row per scored ledger row.
CREATE VIEW pairs AS
SELECT ledger.*  -- noqa: AM04
FROM ledger
WHERE ledger.status = 'scored'
