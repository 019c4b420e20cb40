CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    folder TEXT NOT NULL,
    status TEXT NOT NULL,
    stop_requested INTEGER NOT NULL DEFAULT 0,
    -- The whole job, as JSON.
    record TEXT NOT NULL
) STRICT;
CREATE INDEX jobs_by_folder ON jobs (folder, number);
CREATE INDEX live_jobs ON jobs (id) WHERE status IN ('queued', 'running');

-- One row for each model call, written before the call is sent.
CREATE TABLE calls (
    number INTEGER PRIMARY KEY,
    job TEXT NOT NULL,
    role TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    worker TEXT NOT NULL,
    -- Seconds since 1970.
    started_at INTEGER NOT NULL,
    input INTEGER NOT NULL,
    cached INTEGER NOT NULL DEFAULT 0,
    cache_write INTEGER NOT NULL DEFAULT 0,
    output INTEGER NOT NULL DEFAULT 0,
    reasoning INTEGER NOT NULL DEFAULT 0,
    -- NULL when the price is unknown.
    cost_usd REAL,
    -- What counts toward limits: the most that the call can cost, until it is settled.
    counted_usd REAL NOT NULL,
    estimated INTEGER NOT NULL DEFAULT 1
) STRICT;
CREATE INDEX calls_by_job ON calls (job);
CREATE INDEX calls_by_time ON calls (started_at, counted_usd);

CREATE TABLE steps (
    number INTEGER PRIMARY KEY,
    job TEXT NOT NULL,
    role TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    seconds REAL NOT NULL,
    -- One transcript event, as JSON.
    event TEXT NOT NULL
) STRICT;
CREATE INDEX steps_by_job ON steps (job, role, seconds);
