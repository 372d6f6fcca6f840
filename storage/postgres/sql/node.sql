-- Opening the store, and a node's session.
--
-- Advisory locks of two numbers begin with the schema's id, so that stores can share a database:
-- 1 is held while migrating, and 2 is shared by all who use the store. A lock of one number is a
-- resource's id, or a node's if it is negative.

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
-- The broker's time and the catalog's version. $1 is the time by this node's own reckoning. A
-- shortfall of under a quarter of a second is drift, and the node is the one to give way.
UPDATE clock SET (skew, latest) = (
    SELECT new_skew, raw + new_skew
    FROM (SELECT extract(epoch FROM clock_timestamp())::float8 * 1000 AS raw) AS reading,
    LATERAL (SELECT greatest(latest, $1) - raw AS needed) AS shortfall,
    LATERAL (SELECT CASE WHEN needed > skew + 250 THEN needed ELSE skew END AS new_skew) AS _
)
RETURNING latest, (SELECT catalog_version FROM store)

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
