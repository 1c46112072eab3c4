-- One row per ledger row, in numbers alone. The report reads this where it needs nothing of the questions.
CREATE VIEW stored.picks AS
SELECT
    states.series,
    quoted.question_id,
    states.status_id AS status,
    states.y,
    quoted.volume,
    quoted.p * states.price_step AS p
FROM stored.quoted
INNER JOIN stored.states ON quoted.state = states.state
