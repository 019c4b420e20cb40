-- One row for each action of a job, on the disk before the action starts.
CREATE TABLE actions (
    number INTEGER PRIMARY KEY,
    job TEXT NOT NULL,
    -- The card's place in the job, from 0.
    card INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    name TEXT NOT NULL,
    -- A JSON object.
    arguments TEXT NOT NULL,
    -- asked, approved, started, succeeded or failed
    state TEXT NOT NULL,
    output TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX actions_by_job ON actions (job);
