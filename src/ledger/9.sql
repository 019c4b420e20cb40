-- For each folder, the job that the user last went back to. It is `last` until a job is newer than `newest`.
CREATE TABLE revisits (
    folder TEXT PRIMARY KEY,
    job TEXT NOT NULL,
    newest INTEGER NOT NULL
) STRICT;
