-- The calls, summed by the quarter of an hour, since every time zone's midnight falls on one.
CREATE TABLE spending (
    quarter INTEGER NOT NULL,
    folder TEXT NOT NULL,
    worker TEXT NOT NULL,
    role TEXT NOT NULL,
    subscription INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    -- How many of them have no known price, and how many are estimates.
    unpriced INTEGER NOT NULL,
    estimated INTEGER NOT NULL,
    input INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    output INTEGER NOT NULL,
    reasoning INTEGER NOT NULL,
    cost_usd REAL NOT NULL,
    counted_usd REAL NOT NULL,
    PRIMARY KEY (quarter, folder, worker, role, subscription)
) STRICT, WITHOUT ROWID;

-- A row that is put in here adds that call to `spending`, or with the sign -1 takes it out.
CREATE VIEW bookings (call, sign) AS SELECT 0, 0;
CREATE TRIGGER book INSTEAD OF INSERT ON bookings BEGIN
    INSERT INTO spending SELECT
        started_at / 900,
        coalesce((SELECT folder FROM jobs WHERE id = job), (SELECT folder FROM conversations WHERE id = substr(job, 1, instr(job, '#') - 1)), ''),
        worker, role, subscription, new.sign, new.sign * (cost_usd IS NULL), new.sign * estimated,
        new.sign * input, new.sign * cached, new.sign * cache_write, new.sign * output, new.sign * reasoning,
        new.sign * ifnull(cost_usd, 0), new.sign * counted_usd
    FROM calls WHERE number = new.call
    ON CONFLICT DO UPDATE SET
        calls = calls + excluded.calls, unpriced = unpriced + excluded.unpriced, estimated = estimated + excluded.estimated,
        input = input + excluded.input, cached = cached + excluded.cached, cache_write = cache_write + excluded.cache_write,
        output = output + excluded.output, reasoning = reasoning + excluded.reasoning,
        cost_usd = cost_usd + excluded.cost_usd, counted_usd = counted_usd + excluded.counted_usd;
END;
INSERT INTO bookings SELECT number, 1 FROM calls;
CREATE TRIGGER book_new AFTER INSERT ON calls BEGIN INSERT INTO bookings VALUES (new.number, 1); END;
CREATE TRIGGER unbook_changed BEFORE UPDATE ON calls BEGIN INSERT INTO bookings VALUES (old.number, -1); END;
CREATE TRIGGER book_changed AFTER UPDATE ON calls BEGIN INSERT INTO bookings VALUES (new.number, 1); END;
CREATE TRIGGER unbook_dropped BEFORE DELETE ON calls BEGIN INSERT INTO bookings VALUES (old.number, -1); END;
DROP INDEX calls_by_time;
CREATE INDEX calls_by_thread ON calls (thread) WHERE thread NOT NULL;

CREATE INDEX troubled_jobs ON jobs (number) WHERE status IN ('needs_user', 'failed', 'over_limit', 'error', 'interrupted');

-- The calls in each log of the user's own agents. A row outlasts its file.
CREATE TABLE logs (
    path TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    -- A `logs::calls::Log`, in postcard's format.
    record BLOB NOT NULL
) STRICT;
