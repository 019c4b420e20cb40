-- A user's own conversation with a lead agent, as its hooks show it. It is dropped after a month of silence.
CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    folder TEXT NOT NULL,
    -- Seconds since 1970.
    seen_at INTEGER NOT NULL,
    -- All else, as JSON.
    record TEXT NOT NULL
) STRICT;
CREATE INDEX conversations_by_time ON conversations (seen_at);

-- Its latest events, where it is supervised.
CREATE TABLE conversation_events (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    event TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_conversation ON conversation_events (conversation, number);

-- What waits for the next conversation in a folder.
CREATE TABLE handoffs (
    folder TEXT PRIMARY KEY,
    -- The lead that it is for, or else any but the sender.
    receiver TEXT,
    sender TEXT,
    -- The conversation that it sums up.
    conversation TEXT,
    written_at INTEGER NOT NULL,
    text TEXT NOT NULL
) STRICT;

-- The time of the newest note that there was when a lead last looked, in nanoseconds.
CREATE TABLE looks (
    lead TEXT NOT NULL,
    folder TEXT NOT NULL,
    newest INTEGER NOT NULL,
    PRIMARY KEY (lead, folder)
) STRICT;
