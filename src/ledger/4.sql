-- For a call by a vendor's agent: its name for the conversation, and whether a subscription covers the call.
ALTER TABLE calls ADD COLUMN thread TEXT;
ALTER TABLE calls ADD COLUMN subscription INTEGER NOT NULL DEFAULT 0;

-- The latest that an agent has reported of each window of its subscription.
CREATE TABLE quota (
    source TEXT NOT NULL,
    name TEXT NOT NULL,
    -- A word in the names of the models that it limits. NULL when it limits all.
    models TEXT,
    -- From 0 to 1.
    used REAL NOT NULL,
    -- Seconds since 1970. NULL when the agent did not say.
    resets_at INTEGER,
    seen_at INTEGER NOT NULL,
    PRIMARY KEY (source, name)
) STRICT;

-- The agents whose login has turned out to be a metered account, and when.
CREATE TABLE metered_logins (
    source TEXT PRIMARY KEY,
    seen_at INTEGER NOT NULL
) STRICT;
