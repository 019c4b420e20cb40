-- One row for each attempt that the gates passed or rejected. The router learns from these.
CREATE TABLE outcomes (
    number INTEGER PRIMARY KEY,
    job TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    worker TEXT NOT NULL,
    -- Who had failed the card before, as a JSON array.
    after TEXT NOT NULL,
    kind TEXT NOT NULL,
    difficulty INTEGER NOT NULL,
    -- Who wrote the check that could prove the result: given, planned, examined or missing.
    proof TEXT NOT NULL,
    -- NULL when the result was rejected.
    grade TEXT,
    -- The person's: right, wrong or undone.
    opinion TEXT,
    -- NULL when the price is unknown.
    cost_usd REAL,
    seconds REAL NOT NULL,
    UNIQUE (job, attempt)
) STRICT;
-- It holds all that the router reads, so that a worker's latest attempts lie on a few pages.
CREATE INDEX outcomes_by_worker
    ON outcomes (worker, number, after, kind, difficulty, proof, grade, opinion, cost_usd, seconds);

CREATE INDEX examiner_calls ON calls (worker, job) WHERE role = 'examiner';
