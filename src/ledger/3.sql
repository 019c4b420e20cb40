-- What has been sent to a running job, until the job takes it.
CREATE TABLE messages (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    job TEXT NOT NULL,
    text TEXT NOT NULL
) STRICT;
