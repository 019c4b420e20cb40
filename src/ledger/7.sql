-- Number 0 is the standing queue, and has no row.
CREATE TABLE batches (
    number INTEGER PRIMARY KEY,
    -- Where the user stood.
    folder TEXT NOT NULL,
    file TEXT NOT NULL,
    budget_usd REAL,
    -- What its jobs' calls count toward limits.
    counted_usd REAL NOT NULL DEFAULT 0,
    -- All else, as JSON.
    record TEXT NOT NULL
) STRICT;

CREATE TABLE queue (
    number INTEGER PRIMARY KEY,
    job TEXT NOT NULL UNIQUE,
    batch INTEGER NOT NULL,
    -- What tells its card from the others of the file, and a hash of that card.
    name TEXT NOT NULL,
    digest TEXT NOT NULL,
    -- waiting, leased or ended
    state TEXT NOT NULL DEFAULT 'waiting',
    -- How many of the jobs that it needs are not done.
    unmet INTEGER NOT NULL DEFAULT 0,
    -- The process that has it. Times are in seconds since 1970.
    holder TEXT,
    until REAL NOT NULL DEFAULT 0,
    -- It rises whenever the entry changes hands, and only the latest holder may write.
    fence INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX queue_by_state ON queue (batch, state, unmet, number);

DROP INDEX live_jobs;
CREATE INDEX live_jobs ON jobs (id, status) WHERE status IN ('queued', 'running');

CREATE TABLE needs (
    job TEXT NOT NULL,
    need TEXT NOT NULL,
    PRIMARY KEY (job, need)
) STRICT, WITHOUT ROWID;
CREATE INDEX needs_by_need ON needs (need);

-- Whoever finishes a job, a person with `resume` too, frees those that need it.
CREATE TRIGGER need_is_met AFTER UPDATE OF status ON jobs WHEN (new.status = 'done') != (old.status = 'done') BEGIN
    UPDATE queue SET unmet = unmet + iif(new.status = 'done', -1, 1) WHERE job IN (SELECT job FROM needs WHERE need = new.id);
END;

-- The queued jobs whose work has reached their folder, in that order.
CREATE TABLE landings (
    number INTEGER PRIMARY KEY,
    batch INTEGER NOT NULL,
    job TEXT NOT NULL UNIQUE,
    -- Its folder, its files and its checks, as JSON.
    record TEXT NOT NULL
) STRICT;
CREATE INDEX landings_by_batch ON landings (batch, number);

-- A source that has answered 429 is left alone by every job until then.
CREATE TABLE pauses (
    source TEXT PRIMARY KEY,
    until REAL NOT NULL
) STRICT;

CREATE TRIGGER call_is_added AFTER INSERT ON calls BEGIN
    UPDATE batches SET counted_usd = counted_usd + new.counted_usd WHERE number = (SELECT batch FROM queue WHERE job = new.job);
END;

CREATE TRIGGER call_is_changed AFTER UPDATE OF counted_usd ON calls BEGIN
    UPDATE batches SET counted_usd = counted_usd + new.counted_usd - old.counted_usd
        WHERE number = (SELECT batch FROM queue WHERE job = new.job);
END;

CREATE TRIGGER call_is_dropped AFTER DELETE ON calls BEGIN
    UPDATE batches SET counted_usd = counted_usd - old.counted_usd WHERE number = (SELECT batch FROM queue WHERE job = old.job);
END;
