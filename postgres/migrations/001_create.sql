-- The schema may have been made beforehand, for a role that cannot create one.
DO $$ BEGIN
    IF to_regnamespace('{ns}') IS NULL THEN CREATE SCHEMA {ns}; END IF;
END $$;

CREATE TABLE {ns}.meta (
    version      integer NOT NULL,
    installation text    NOT NULL
);
INSERT INTO {ns}.meta VALUES (1, left(replace(gen_random_uuid()::text, '-', ''), 12));

-- Columns are ordered so that none needs padding.
CREATE TABLE {ns}.jobs (
    id          uuid        PRIMARY KEY,
    created_at  timestamptz NOT NULL,
    finished_at timestamptz,
    shelf       bigint      NOT NULL, -- a hash of tenant, type and status
    attempts    integer     NOT NULL,
    duplicates  integer     NOT NULL DEFAULT 0,
    status      text        COLLATE "C" NOT NULL,
    tenant      text        COLLATE "C" NOT NULL,
    type        text        COLLATE "C" NOT NULL,
    key         text        COLLATE "C" NOT NULL,
    fingerprint bytea,
    payload     bytea,
    original    bytea,
    extras      bytea,
    cause       text,
    result      bytea
);
CREATE INDEX jobs_listed ON {ns}.jobs (shelf, created_at);

CREATE TABLE {ns}.due (
    id          uuid        PRIMARY KEY,
    owner       bigint      NOT NULL,
    shelf       bigint      NOT NULL, -- a hash of type
    claim       bigint      NOT NULL DEFAULT 0,
    run_at      timestamptz NOT NULL,
    announce_at timestamptz,
    since       timestamptz,
    place       bigint      NOT NULL,
    line        uuid,
    priority    integer     NOT NULL,
    attempt     integer     NOT NULL,
    spent       integer     NOT NULL,
    crashes     integer     NOT NULL,
    size        integer     NOT NULL,
    type        text        COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);
CREATE INDEX due_owned ON {ns}.due (owner, shelf, priority, run_at);
CREATE INDEX due_lined ON {ns}.due (line, place) WHERE line IS NOT NULL;
CREATE INDEX due_unannounced ON {ns}.due (announce_at) WHERE announce_at IS NOT NULL;

CREATE TABLE {ns}.lines (
    id   uuid   PRIMARY KEY,
    last bigint NOT NULL
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);

CREATE TABLE {ns}.types (
    name    text    PRIMARY KEY,
    paused  boolean NOT NULL DEFAULT false,
    next_at timestamptz
);

CREATE TABLE {ns}.names (
    name  text PRIMARY KEY,
    value text NOT NULL
);

CREATE TABLE {ns}.schedules (
    id      uuid        PRIMARY KEY,
    last_at timestamptz NOT NULL
);

CREATE TABLE {ns}.counts (
    at     timestamptz NOT NULL,
    n      bigint      NOT NULL,
    tenant text        COLLATE "C" NOT NULL,
    type   text        COLLATE "C" NOT NULL,
    metric text        COLLATE "C" NOT NULL,
    cause  text        COLLATE "C" NOT NULL,
    PRIMARY KEY (at, tenant, type, metric, cause)
) WITH (fillfactor = 50);

CREATE TABLE {ns}.count_log (LIKE {ns}.counts)
    WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);

CREATE TABLE {ns}.failures (
    job     uuid        NOT NULL,
    seq     bigint      GENERATED ALWAYS AS IDENTITY,
    at      timestamptz NOT NULL,
    attempt integer     NOT NULL,
    error   text        NOT NULL,
    PRIMARY KEY (job, seq)
);

CREATE TABLE {ns}.outbox (
    seq             bigint      GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at      timestamptz NOT NULL,
    next_at         timestamptz,
    line            uuid,
    refusals        integer     NOT NULL DEFAULT 0,
    drop_unroutable boolean     NOT NULL,
    message_id      text        NOT NULL,
    exchange        text        NOT NULL,
    routing_key     text        NOT NULL,
    content_type    text        NOT NULL,
    headers         text        NOT NULL,
    body            bytea       NOT NULL,
    error           text
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);
CREATE INDEX outbox_next ON {ns}.outbox ((refusals > 0), next_at, seq);
CREATE INDEX outbox_lined ON {ns}.outbox (line, seq) WHERE line IS NOT NULL;

CREATE TABLE {ns}.intake (
    seq     bigint      GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    next_at timestamptz NOT NULL DEFAULT '2000-01-01Z',
    tenant  text        NOT NULL,
    type    text        NOT NULL,
    key     text        NOT NULL,
    payload bytea       NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);
CREATE INDEX intake_next ON {ns}.intake (next_at, seq);

CREATE TABLE {ns}.processes (
    id         bigint      PRIMARY KEY,
    beats      bigint      NOT NULL,
    started_at timestamptz NOT NULL,
    seen_at    timestamptz NOT NULL,
    pid        bigint      NOT NULL,
    host       text        NOT NULL
);

CREATE FUNCTION {ns}.submit(type text, key text, payload text, tenant text DEFAULT '')
RETURNS void LANGUAGE sql AS $$
    INSERT INTO {ns}.intake (type, key, payload, tenant) VALUES ($1, $2, convert_to($3, 'UTF8'), $4)
$$;

CREATE FUNCTION {ns}.publish(
    exchange text, routing_key text, body text,
    headers text DEFAULT NULL, content_type text DEFAULT NULL, message_id text DEFAULT NULL,
    drop_unroutable boolean DEFAULT false)
RETURNS text LANGUAGE sql AS $$
    INSERT INTO {ns}.outbox (created_at, next_at, exchange, routing_key, body, headers, content_type, message_id, drop_unroutable)
    VALUES (clock_timestamp(), clock_timestamp(), $1, $2, convert_to($3, 'UTF8'), coalesce($4::json::text, ''),
            coalesce($5, ''), coalesce(nullif($6, ''), gen_random_uuid()::text), $7)
    RETURNING outbox.message_id
$$;

-- JSON has no implicit cast to text. A bare literal or parameter still goes to the functions above.
DO $do$ DECLARE kind text; BEGIN
    FOREACH kind IN ARRAY ARRAY['json', 'jsonb'] LOOP
        EXECUTE format($f$
            CREATE FUNCTION {ns}.submit(type text, key text, payload %1$s, tenant text DEFAULT '')
            RETURNS void LANGUAGE sql AS $$ SELECT {ns}.submit($1, $2, $3::text, $4) $$;

            CREATE FUNCTION {ns}.publish(
                exchange text, routing_key text, body %1$s,
                headers text DEFAULT NULL, content_type text DEFAULT NULL, message_id text DEFAULT NULL,
                drop_unroutable boolean DEFAULT false)
            RETURNS text LANGUAGE sql AS $$ SELECT {ns}.publish($1, $2, $3::text, $4, $5, $6, $7) $$
        $f$, kind);
    END LOOP;
END $do$;
