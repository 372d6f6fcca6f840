-- name: lock
SELECT catalog_version FROM store FOR UPDATE

-- name: changes
-- What changed after version $1. There is one row even if nothing did.
SELECT catalog_version, kind, key, id, data
FROM store LEFT JOIN resources ON version > $1
ORDER BY version

-- name: write
-- Writes version $1. A resource that is deleted, or replaced by another, loses its bin.
WITH changed AS (
    SELECT * FROM unnest($2::text[], $3::text[], $4::bigint[], $5::bytea[]) AS _(kind, key, id, data)
), disowned AS (
    DELETE FROM owners
    WHERE id = ANY (ARRAY(
        SELECT (
            SELECT id FROM resources AS stored
            WHERE (stored.kind, stored.key) = (changed.kind, changed.key)
              AND stored.data IS NOT NULL AND (changed.data IS NULL OR changed.id <> stored.id)
        ) FROM changed
    ))
    RETURNING bin
), discarded AS (
    INSERT INTO discarded_bins SELECT bin FROM disowned
), owned AS (
    INSERT INTO owners SELECT id FROM changed WHERE data IS NOT NULL ON CONFLICT DO NOTHING
), written AS (
    INSERT INTO resources SELECT kind, key, id, $1, data FROM changed
    ON CONFLICT (kind, key) DO UPDATE
    SET id = excluded.id, version = excluded.version, data = excluded.data
)
UPDATE store SET catalog_version = $1 RETURNING pg_notify($6, $1::bigint::text)
