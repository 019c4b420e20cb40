-- Sources whose subscription has fallen back on paid credits.
CREATE TABLE credits (
    source TEXT PRIMARY KEY,
    -- A word in the names of the affected models, or empty for all models.
    models TEXT NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;

-- An earlier parser wrote the record, so the file is parsed again if it still exists.
ALTER TABLE logs ADD COLUMN is_stale INTEGER NOT NULL DEFAULT 0;
UPDATE logs SET is_stale = 1 WHERE agent IN ('claude', 'codex');
