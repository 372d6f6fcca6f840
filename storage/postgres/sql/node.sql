-- Opening the store, and a node's session.
--
-- Advisory locks of two numbers begin with the schema's id, so that stores can share a database:
-- 1 is held while migrating, and 2 is shared by all who use the store. A lock of one number is a
-- resource's id. If it is negative, it is a node's, or that of a FIFO queue's groups.

-- name: schema_id
SELECT oid::integer FROM pg_namespace WHERE nspname = current_schema()

-- name: lock_schema
SELECT pg_advisory_xact_lock($1, 1)

-- name: has_store
SELECT EXISTS (SELECT FROM pg_class WHERE relnamespace = $1::integer::oid AND relname = 'store')

-- name: read_store
SELECT format, wrapped_key FROM store

-- name: write_store
INSERT INTO store (format, wrapped_key) VALUES ($1, $2)
ON CONFLICT (only_row) DO UPDATE SET format = excluded.format

-- name: rewrap_key
UPDATE store SET wrapped_key = $1

-- name: share_store
SELECT pg_try_advisory_lock_shared($1, 2)

-- name: monopolise_store
SELECT pg_try_advisory_lock($1, 2)

-- name: monopolise_store_briefly
SELECT pg_try_advisory_xact_lock($1, 2)

-- name: prepare_connection
-- A statement that its node has given up on must not wait on for a lock. And commits wait for the
-- disk: every value but 'off' does that, and is the operator's to choose. The value is set even
-- if it is kept, or else a reload of the server's configuration could turn it off.
SET lock_timeout = '20s';
SELECT set_config(
    'synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), false
)

-- name: begin_session
-- The session ends if the node falls silent for $2 milliseconds, and so frees its jobs.
SELECT pg_advisory_lock($1),
       set_config('idle_session_timeout', $2::integer::text, false),
       set_config('synchronous_commit', 'off', false)

-- name: heartbeat
-- $1 is the broker's time by this node, or 0 if the node is unsure of it, and is kept if no other
-- node has got further. `skew` is its lead over the database's clock at that moment, unless that is
-- mere drift. Both are returned as they were before.
WITH reading AS (
    SELECT extract(epoch FROM clock_timestamp())::float8 * 1000 AS raw,
           skew AS last_skew, latest AS last_latest
    FROM clock
)
UPDATE clock SET
    latest = greatest(latest, $1),
    skew = CASE WHEN $1 < greatest(latest, 1) THEN skew
                WHEN abs($1 - raw) > 250 THEN $1 - raw ELSE 0 END
FROM reading
RETURNING raw, last_skew, last_latest, (SELECT catalog_version FROM store)

-- name: has_boots
SELECT to_regclass(quote_ident(current_schema()) || '.boots') IS NOT NULL

-- name: lacks_boots_and_may_create
SELECT to_regclass(quote_ident(current_schema()) || '.boots') IS NULL
   AND has_schema_privilege(current_schema(), 'CREATE')

-- name: create_boots
-- For each boot of a node's machine, the broker's time less the uptime, in nanoseconds. A node that
-- restarts learns from it how long it was down. These are hints that no node needs, so the table
-- is no part of the format.
CREATE TABLE boots (id text PRIMARY KEY, uptime_offset bigint NOT NULL)

-- name: read_boot
SELECT uptime_offset FROM boots WHERE id = $1

-- name: write_boot
-- An offset is about the time of its boot, so the thousand latest boots are kept.
WITH oldest AS (
    DELETE FROM boots
    WHERE id <> $1 AND id IN (SELECT id FROM boots ORDER BY uptime_offset DESC OFFSET 1000)
)
INSERT INTO boots VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET uptime_offset = $2

-- name: lacks_server_and_may_create
SELECT to_regclass(quote_ident(current_schema()) || '.server') IS NULL
   AND has_schema_privilege(current_schema(), 'CREATE')

-- name: create_server
-- When the server that nodes last used was started. Like `boots`, it is no part of the format.
CREATE TABLE server AS SELECT pg_postmaster_start_time() AS started_at

-- name: skip_lost_sequences
-- A standby that was behind, or a restored backup, would give out the sequences of lost messages
-- again, and their receipts would delete the new ones. So each new server begins over a billion
-- further on: at random, since the last such jump may have been lost too.
DO $$ BEGIN
    IF to_regclass(quote_ident(current_schema()) || '.server') IS NOT NULL THEN
        UPDATE server SET started_at = pg_postmaster_start_time()
        WHERE started_at <> pg_postmaster_start_time();
        IF FOUND THEN
            PERFORM setval('sequences', nextval('sequences') + (2 ^ 30 * (1 + random()))::bigint);
        END IF;
    END IF;
END $$

-- name: notify
SELECT pg_notify($1, payload) FROM unnest($2::text[]) AS payload

-- name: claim_jobs
-- A node holds the lock of its id for as long as it lives, so a lock that is free names a dead one.
INSERT INTO jobs SELECT name, $1 FROM unnest($2::text[]) AS name ORDER BY name
ON CONFLICT (name) DO UPDATE SET node = excluded.node
WHERE pg_try_advisory_xact_lock_shared(jobs.node)
RETURNING name

-- name: release_jobs
DELETE FROM jobs WHERE node = $1 AND name = ANY ($2::text[])
