-- Times are milliseconds on the broker's clock. Every `data` column is encrypted.
--
-- A queue table swings between empty and millions of rows faster than its statistics follow, and
-- on wrong statistics the planner takes any index that fits. So each index here is shaped, by its
-- key or its WHERE clause, to fit only the statements that are meant to use it.

CREATE TABLE store (
    only_row        boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    format          integer NOT NULL,  -- how many migrations have been applied
    wrapped_key     bytea NOT NULL,    -- the data key, encrypted with the operator's key
    catalog_version bigint NOT NULL DEFAULT 0
);

-- The broker's time is the database's plus `skew`, which makes up for each step that the
-- database's clock has taken back. Otherwise every deadline would be put off by as much.
CREATE TABLE clock (
    skew   float8 NOT NULL,
    latest float8 NOT NULL  -- the broker's time at the last heartbeat
);
INSERT INTO clock VALUES (0, 0);

-- The catalog. A deleted definition stays for a while with no data, so that nodes hear of it.
CREATE TABLE resources (
    kind    text COLLATE "C",
    key     text COLLATE "C",
    id      bigint NOT NULL,
    version bigint NOT NULL,
    data    bytea,
    PRIMARY KEY (kind, key)
);
CREATE INDEX resources_by_version ON resources (version);

-- What a resource owns lies in its bin. Purging a queue gives it a new bin and deleting it leaves
-- it none, so both take one row's work. The old bin is emptied in the background.
CREATE SEQUENCE bins;
CREATE TABLE owners (
    id  bigint PRIMARY KEY,
    bin bigint NOT NULL DEFAULT nextval('bins')
);
CREATE TABLE discarded_bins (
    bin          bigint PRIMARY KEY,
    discarded_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE FUNCTION bin_of(owner bigint) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    found_bin bigint;
BEGIN
    SELECT bin INTO STRICT found_bin FROM owners WHERE id = owner;  -- raises no_data_found
    RETURN found_bin;
END $$;

-- A message's key is one value that sorts by bin and then by sequence.
CREATE FUNCTION key_of(bin bigint, sequence bigint) RETURNS bytea LANGUAGE sql IMMUTABLE
    RETURN int8send(bin) || int8send(sequence);

CREATE FUNCTION keys_of(owner bigint, sequences bigint[]) RETURNS bytea[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    bin bigint := bin_of(owner);
BEGIN
    RETURN ARRAY(SELECT key_of(bin, sequence) FROM unnest(sequences) AS sequence);
END $$;

CREATE SEQUENCE sequences;
CREATE TABLE messages (
    bin               bigint NOT NULL,
    sequence          bigint NOT NULL,
    visible_at        bigint NOT NULL,  -- 0 while it has been neither delayed nor leased
    first_received_at bigint NOT NULL,
    sent_at           bigint NOT NULL,
    receive_count     integer NOT NULL,
    size              integer NOT NULL,
    key               bytea PRIMARY KEY,
    tenant            text COLLATE "C",  -- in a standard queue: the group, or '' for none
    fifo_group        text COLLATE "C",  -- in a FIFO queue: the group
    data              bytea NOT NULL
);
ALTER TABLE messages ALTER data SET STORAGE EXTERNAL;  -- ciphertext does not compress
CREATE INDEX messages_fresh ON messages (bin, tenant, sequence)
    WHERE visible_at = 0 AND tenant IS NOT NULL;
CREATE INDEX messages_delayed ON messages (bin, visible_at, sequence)
    WHERE visible_at > 0 AND receive_count = 0;
CREATE INDEX messages_leased ON messages (bin, visible_at, sequence)
    WHERE visible_at > 0 AND receive_count > 0;
-- A lease changes the last column. Were the key unchanged, PostgreSQL would search each full page
-- for old versions to drop, which is slow, though these rows are about to be deleted.
CREATE INDEX messages_by_age ON messages (bin, sent_at, receive_count) WHERE sent_at >= 0;
CREATE INDEX messages_by_fifo_group ON messages (bin, fifo_group, sequence)
    WHERE fifo_group IS NOT NULL;
-- Spelt in two halves, so that each is read through its index.
CREATE VIEW timed_messages AS
    SELECT * FROM messages WHERE visible_at > 0 AND receive_count = 0
    UNION ALL
    SELECT * FROM messages WHERE visible_at > 0 AND receive_count > 0;

-- A row for each FIFO group that has messages, so that a lease never scans past blocked ones.
CREATE SEQUENCE turns;
CREATE TABLE fifo_groups (
    bin        bigint,
    head       bigint NOT NULL,   -- the sequence of its first message
    visible_at bigint NOT NULL,   -- and when that is visible
    turn       bigint NOT NULL,   -- ready groups are served in this order
    ready      boolean NOT NULL,  -- whether visible_at is known to have passed
    name       text COLLATE "C",
    PRIMARY KEY (bin, name)
);
CREATE INDEX fifo_groups_ready ON fifo_groups (bin, turn) WHERE ready;
CREATE INDEX fifo_groups_blocked ON fifo_groups (bin, visible_at, turn) WHERE NOT ready;

-- The size of a bin is the sum of its rows here. Each connection adds to a row of its own, so
-- that writers never wait for one another's commit. Delayed messages are tallied by the second in
-- which they fall due, so the rows of seconds to come tell how many are still delayed.
CREATE TABLE tallies (
    bin      bigint,
    due      bigint,  -- in seconds; 0 for a message that was not delayed, or has been received
    backend  integer,
    messages bigint NOT NULL,
    bytes    bigint NOT NULL,
    PRIMARY KEY (bin, due, backend)
) WITH (fillfactor = 50);

CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    sign integer := CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END;
BEGIN
    INSERT INTO tallies AS old_row
    SELECT bin, CASE receive_count WHEN 0 THEN visible_at / 1000 ELSE 0 END, pg_backend_pid(),
           sign * count(*), sign * sum(size)
    FROM changed GROUP BY 1, 2
    ON CONFLICT (bin, due, backend) DO UPDATE
    SET messages = old_row.messages + excluded.messages, bytes = old_row.bytes + excluded.bytes;
    RETURN NULL;
END $$;
CREATE TRIGGER tally_added AFTER INSERT ON messages
    REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION tally();
CREATE TRIGGER tally_removed AFTER DELETE ON messages
    REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION tally();

CREATE TABLE marks (
    bin        bigint,
    expires_at bigint NOT NULL,
    digest     bytea,  -- keyed, since a deduplication id may be the hash of a body
    data       bytea NOT NULL,
    PRIMARY KEY (bin, digest)
);
CREATE INDEX marks_by_expiry ON marks (expires_at) WHERE expires_at >= 0;

CREATE TABLE records (
    expires_at bigint NOT NULL,
    shelf      bytea,  -- UTF-8, which sorts in the order of code points
    key        bytea,
    data       bytea NOT NULL,
    PRIMARY KEY (shelf, key)
);
ALTER TABLE records ALTER data SET STORAGE EXTERNAL;
CREATE INDEX records_by_expiry ON records (expires_at) WHERE expires_at < 4611686018427387904;

-- Which node runs each background job. A claim lasts as long as the node's session, so it need
-- not outlive a crash.
CREATE UNLOGGED TABLE jobs (
    name text COLLATE "C" PRIMARY KEY,
    node bigint NOT NULL
);

-- Dead rows gather just where a lease begins to look. So vacuum early and at full speed, always
-- clean the indexes, and never truncate, which would lock the table.
DO $$
DECLARE
    busy text;
BEGIN
    FOREACH busy IN ARRAY ARRAY['messages', 'fifo_groups', 'marks', 'tallies', 'records'] LOOP
        EXECUTE format(
            'ALTER TABLE %I SET (autovacuum_vacuum_threshold = 5000,'
            ' autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0,'
            ' vacuum_index_cleanup = on, vacuum_truncate = false,'
            ' toast.vacuum_index_cleanup = on, toast.vacuum_truncate = false)', busy);
    END LOOP;
END $$;
