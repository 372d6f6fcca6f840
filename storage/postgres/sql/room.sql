-- The reserve, and the size of the tables. The reserve holds no data, so it is no part of the
-- store's format: it is made when it is first needed, and may be dropped at any time.

-- name: store_bytes
SELECT coalesce(sum(pg_total_relation_size(to_regclass(name))), 0)::bigint
FROM unnest(ARRAY[
    'messages', 'contents', 'released_contents', 'records', 'marks', 'fifo_groups', 'tallies',
    'resources'
]) AS name

-- name: reserve_bytes
-- Null if the store has never had one.
SELECT pg_relation_size(to_regclass('fanq_reserve'))

-- name: reserve_is_released
-- Null if a crash or a failover has emptied it.
SELECT released FROM fanq_reserve LIMIT 1

-- name: create_reserve
-- With this fill factor each row takes a page of its own. The columns have a fixed width: others
-- would bring an index, and emptying that needs free space.
CREATE UNLOGGED TABLE IF NOT EXISTS fanq_reserve (
    released boolean, a name, b name, c name, d name, e name, f name, g name
) WITH (fillfactor = 10, autovacuum_enabled = off)

-- name: lock_reserve
LOCK fanq_reserve

-- name: truncate_reserve
TRUNCATE fanq_reserve

-- name: flush_rollback
-- A rollback is not synced. If a crash loses that of an unlogged table's TRUNCATE, recovery stops
-- with `could not create file: File exists`. This commit syncs it, and needs no free space.
SET LOCAL synchronous_commit = local;
SELECT FROM clock FOR UPDATE

-- name: delete_reserve
DELETE FROM fanq_reserve

-- name: vacuum_reserve
VACUUM fanq_reserve

-- name: fill_reserve
INSERT INTO fanq_reserve
SELECT $2, '', '', '', '', '', '', '' FROM generate_series(0, $1::bigint / 8192)

-- name: table_bytes
-- What table $1 takes, and roughly what its rows need. The tallies are exact. For the other tables
-- there are only statistics, by which long values lie in a TOAST table in rows of 2 KB.
SELECT pg_total_relation_size(oid), CASE
    WHEN relname IN ('messages', 'contents') THEN (
        SELECT coalesce(sum(bytes + 1000 * messages), 0)::bigint FROM tallies
        WHERE (bin = 0) = (relname = 'contents')
    )
    ELSE live * 1000 + least(pg_stat_get_live_tuples(reltoastrelid) * 2000, live * 300000)
END
FROM pg_class, pg_stat_get_live_tuples(oid) AS live WHERE oid = $1::text::regclass

-- name: bytes_of_first_rows
-- Enough of them to tell whether the table is small.
SELECT coalesce(sum({size}), 0)::bigint + count(*) * 500 FROM (SELECT * FROM {table} LIMIT 20000) AS _

-- name: new_transaction
SELECT pg_current_xact_id()::xid

-- name: has_older_transactions
-- Whether any could keep a vacuum from removing what was deleted before transaction $1.
SELECT EXISTS (
    SELECT FROM pg_stat_activity
    WHERE age(backend_xid) > age($1::xid)
       OR (age(backend_xmin) > age($1::xid) AND datname = current_database())
)

-- name: cut_table
VACUUM (TRUNCATE true, SKIP_LOCKED) {table}

-- name: rewrite_table
-- If it waited for a lock, as for a backup's, every call would wait behind it.
VACUUM (FULL, SKIP_LOCKED) {table}

-- name: file_of_table
SELECT pg_relation_filenode($1::text::regclass)
