-- Times are microseconds since 1970, and job ids are 16 bytes.

CREATE TABLE {ns}_meta (
    version      INTEGER NOT NULL,
    installation TEXT    NOT NULL
);
INSERT INTO {ns}_meta VALUES (1, lower(hex(randomblob(6))));

CREATE TABLE {ns}_jobs (
    id          BLOB    NOT NULL UNIQUE,
    created_at  INTEGER NOT NULL,
    finished_at INTEGER,
    shelf       INTEGER NOT NULL, -- a hash of tenant, type and status
    attempts    INTEGER NOT NULL,
    duplicates  INTEGER NOT NULL DEFAULT 0,
    status      TEXT    NOT NULL,
    tenant      TEXT    NOT NULL,
    type        TEXT    NOT NULL,
    key         TEXT    NOT NULL,
    fingerprint BLOB,
    cause       TEXT,
    extras      BLOB,
    result      BLOB,
    payload     BLOB,
    original    BLOB
);
CREATE INDEX {ns}_jobs_listed ON {ns}_jobs (shelf, created_at);

CREATE TABLE {ns}_due (
    id          BLOB    NOT NULL UNIQUE,
    owner       INTEGER NOT NULL,
    shelf       INTEGER NOT NULL, -- a hash of type
    claim       INTEGER NOT NULL DEFAULT 0,
    run_at      INTEGER NOT NULL,
    announce_at INTEGER,
    since       INTEGER,
    place       INTEGER NOT NULL,
    line        BLOB,
    priority    INTEGER NOT NULL,
    attempt     INTEGER NOT NULL,
    spent       INTEGER NOT NULL,
    crashes     INTEGER NOT NULL,
    size        INTEGER NOT NULL,
    type        TEXT    NOT NULL
);
CREATE INDEX {ns}_due_owned ON {ns}_due (owner, shelf, priority, run_at);
CREATE INDEX {ns}_due_lined ON {ns}_due (line, place) WHERE line IS NOT NULL;
CREATE INDEX {ns}_due_unannounced ON {ns}_due (announce_at) WHERE announce_at IS NOT NULL;

CREATE TABLE {ns}_lines (
    id   BLOB    PRIMARY KEY,
    last INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE {ns}_types (
    name    TEXT    PRIMARY KEY,
    paused  INTEGER NOT NULL DEFAULT 0,
    next_at INTEGER
) WITHOUT ROWID;

CREATE TABLE {ns}_names (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE {ns}_schedules (
    id      BLOB    PRIMARY KEY,
    last_at INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE {ns}_counts (
    at     INTEGER NOT NULL,
    tenant TEXT    NOT NULL,
    type   TEXT    NOT NULL,
    metric TEXT    NOT NULL,
    cause  TEXT    NOT NULL,
    n      INTEGER NOT NULL,
    PRIMARY KEY (at, tenant, type, metric, cause)
) WITHOUT ROWID;

CREATE TABLE {ns}_count_log AS SELECT * FROM {ns}_counts;

CREATE TABLE {ns}_failures (
    seq     INTEGER PRIMARY KEY,
    job     BLOB    NOT NULL,
    at      INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    error   TEXT    NOT NULL
);
CREATE INDEX {ns}_failures_job ON {ns}_failures (job);

-- AUTOINCREMENT never uses a number twice, so a slow relay cannot remove a newer row in its own row's place.
CREATE TABLE {ns}_outbox (
    seq             INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at      INTEGER NOT NULL,
    next_at         INTEGER,
    line            BLOB,
    refusals        INTEGER NOT NULL DEFAULT 0,
    drop_unroutable INTEGER NOT NULL,
    message_id      TEXT    NOT NULL,
    exchange        TEXT    NOT NULL,
    routing_key     TEXT    NOT NULL,
    content_type    TEXT    NOT NULL,
    headers         TEXT    NOT NULL,
    error           TEXT,
    body            BLOB    NOT NULL
);
CREATE INDEX {ns}_outbox_next ON {ns}_outbox (refusals > 0, next_at);
CREATE INDEX {ns}_outbox_lined ON {ns}_outbox (line) WHERE line IS NOT NULL;

CREATE TABLE {ns}_intake (
    seq     INTEGER PRIMARY KEY AUTOINCREMENT,
    next_at INTEGER NOT NULL DEFAULT 1,
    tenant  TEXT    NOT NULL,
    type    TEXT    NOT NULL,
    key     TEXT    NOT NULL,
    payload BLOB    NOT NULL
);
CREATE INDEX {ns}_intake_next ON {ns}_intake (next_at);

CREATE TABLE {ns}_processes (
    id         INTEGER PRIMARY KEY,
    beats      INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    seen_at    INTEGER NOT NULL,
    pid        INTEGER NOT NULL,
    host       TEXT    NOT NULL
);

CREATE VIEW {ns}_submit AS SELECT type, key, payload, tenant FROM {ns}_intake;
CREATE TRIGGER {ns}_submit_insert INSTEAD OF INSERT ON {ns}_submit BEGIN
    INSERT INTO {ns}_intake (type, key, payload, tenant)
    VALUES (NEW.type, NEW.key, CAST(NEW.payload AS BLOB), coalesce(NEW.tenant, ''));
END;

CREATE VIEW {ns}_publish AS
    SELECT exchange, routing_key, body, headers, content_type, message_id, drop_unroutable FROM {ns}_outbox;
CREATE TRIGGER {ns}_publish_insert INSTEAD OF INSERT ON {ns}_publish BEGIN
    INSERT INTO {ns}_outbox (created_at, next_at, exchange, routing_key, body, headers, content_type, message_id, drop_unroutable)
    SELECT now, now, NEW.exchange, NEW.routing_key, CAST(NEW.body AS BLOB), coalesce(NEW.headers, ''),
        coalesce(NEW.content_type, ''), coalesce(nullif(NEW.message_id, ''), lower(hex(randomblob(16)))),
        coalesce(NEW.drop_unroutable IS TRUE, 0)
    FROM (SELECT CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER) * 1000 AS now);
END;
