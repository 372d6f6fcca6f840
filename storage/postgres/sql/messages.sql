-- Statements for both kinds of queue. $1 is the queue's id unless it says otherwise, and `bin_of`
-- raises if that queue is gone. A message whose sent_at is not above the "cutoff" has expired,
-- whether or not it has been swept away yet.

-- name: insert
-- One array for each column, beginning with the queues' ids. An array may end early, and the rest
-- then have the usual value: the first queue, the next sequence, no group or content, or 0.
INSERT INTO messages
SELECT bin, sequence, coalesce(visible_at, 0), coalesce(first_received_at, 0), sent_at,
       coalesce(receive_count, 0), size, key_of(bin, sequence),
       CASE WHEN fifo_group IS NULL THEN coalesce(tenant, '') END, fifo_group, data, content
FROM (
    SELECT CASE WHEN owner IS NULL THEN (SELECT bin_of(($1::bigint[])[1]))  -- looked up once
                ELSE coalesce((SELECT bin FROM owners WHERE id = owner), bin_of(owner))
           END AS bin,
           coalesce(nullif(given_sequence, 0), nextval('sequences')) AS sequence, *
    FROM (
        SELECT nullif(unnest($1::bigint[]), ($1::bigint[])[1]) AS owner,
               unnest($2::bigint[]) AS given_sequence, unnest($3::bigint[]) AS visible_at,
               unnest($4::bigint[]) AS first_received_at, unnest($5::integer[]) AS receive_count,
               unnest($6::text[]) AS tenant, unnest($7::text[]) AS fifo_group,
               unnest($8::bigint[]) AS sent_at, unnest($9::integer[]) AS size,
               unnest($10::bytea[]) AS data, unnest($11::bigint[]) AS content
    ) AS given
) AS arriving

-- name: insert_usual
-- As `insert`, for one standard queue and only usual values, and quicker to start. $2 when each was
-- sent, $3 sizes, $4 data.
INSERT INTO messages
SELECT bin, sequence, 0, 0, sent_at, 0, size, key_of(bin, sequence), '', NULL, data
FROM (
    SELECT (SELECT bin_of($1)) AS bin, nextval('sequences') AS sequence,
           unnest($2::bigint[]) AS sent_at, unnest($3::integer[]) AS size, unnest($4::bytea[]) AS data
) AS arriving

-- name: prepare
-- The catalog's version, and $1 new sequences.
SELECT catalog_version, ARRAY(SELECT nextval('sequences') FROM generate_series(1, $1)) FROM store

-- name: skip_sequences
SELECT setval('sequences', $1) WHERE nextval('sequences') < $1::bigint

-- name: stored_bytes
SELECT coalesce(sum(bytes), 0)::bigint FROM tallies
WHERE bin NOT IN (SELECT bin FROM discarded_bins)

-- name: fetch
-- $2 sequences, $3 cutoff.
SELECT data, sequence, visible_at, receive_count, first_received_at, content_of(content) AS shared
FROM messages
WHERE key = ANY (keys_of($1, $2)) AND sent_at > $3

-- name: peek
-- $2 after, $3 cutoff, $4 limit.
SELECT data, sequence, visible_at, receive_count, first_received_at, content_of(content) AS shared
FROM messages
WHERE key > key_of((SELECT bin_of($1)), $2) AND key < key_of((SELECT bin_of($1)) + 1, 0)
  AND sent_at > $3
ORDER BY key LIMIT $4

-- name: set_visible_at
-- $2 sequences, $3 their times, $4 cutoff.
UPDATE messages SET visible_at = ($3::bigint[])[array_position($2, sequence)]
WHERE key = ANY (keys_of($1, $2)) AND sent_at > $4
RETURNING sequence

-- name: renew
-- $2 sequences, $3 the receive counts that they must have, $4 their times, $5 cutoff.
UPDATE messages SET visible_at = change.until
FROM unnest($2::bigint[], $3::bigint[], $4::bigint[]) AS change(wanted, receives, until)
WHERE key = ANY (keys_of($1, $2)) AND sequence = change.wanted
  AND receive_count = change.receives AND sent_at > $5
RETURNING sequence, receive_count, fifo_group

-- name: delete
-- $2 sequences.
DELETE FROM messages WHERE key = ANY (keys_of($1, $2))

-- name: await_standby
-- A commit that wrote nothing does not wait for a synchronous standby. But a delete that finds
-- nothing may repeat one that has not reached the standby. A row's lock is a write, and this kind
-- of lock on this row holds up no one.
SELECT FROM clock WHERE current_setting('synchronous_standby_names') <> '' FOR KEY SHARE

-- name: take_sources
-- The entries that transactions consume: $2 sequences, $3 cutoff.
DELETE FROM messages WHERE key = ANY (keys_of($1, $2)) AND sent_at > $3
RETURNING sequence, fifo_group

-- name: take_dead_letters
-- $2 sequences, $3 now. Another node may have moved or leased one since it was seen.
DELETE FROM messages WHERE key = ANY (keys_of($1, $2)) AND visible_at <= $3
RETURNING data, sequence, visible_at, receive_count, first_received_at, content_of(content) AS shared

-- name: expire
-- $2 cutoff, $3 limit.
DELETE FROM messages WHERE key = ANY (ARRAY(
    SELECT key FROM messages
    WHERE bin = (SELECT bin_of($1)) AND sent_at >= 0 AND sent_at <= $2
    ORDER BY sent_at LIMIT $3 FOR UPDATE SKIP LOCKED
))
RETURNING fifo_group

-- name: expire_and_read
-- As expire, but it stops after the message that brings their size to $4 bytes.
DELETE FROM messages WHERE key = ANY (ARRAY(
    SELECT key FROM (
        SELECT key, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS bytes_before FROM (
            SELECT key, size FROM messages
            WHERE bin = (SELECT bin_of($1)) AND sent_at >= 0 AND sent_at <= $2
            ORDER BY sent_at LIMIT $3 FOR UPDATE SKIP LOCKED
        ) AS due
    ) AS summed WHERE bytes_before < $4
))
RETURNING fifo_group, size, data

-- name: purge
WITH before AS (
    SELECT bin FROM owners WHERE id = $1 FOR UPDATE
), renewed AS (
    UPDATE owners SET bin = nextval('bins') FROM before WHERE id = $1
)
INSERT INTO discarded_bins SELECT bin FROM before RETURNING bin

-- name: in_flight
-- And whether over 1,000 have expired and wait for the sweep. $2 now, $3 cutoff.
SELECT count(*), (
    SELECT true FROM messages WHERE bin = (SELECT bin_of($1)) AND sent_at >= 0 AND sent_at <= $3
    ORDER BY sent_at DESC OFFSET 1000 LIMIT 1
) IS NOT NULL
FROM messages
WHERE bin = (SELECT bin_of($1)) AND visible_at > 0 AND visible_at > $2
  AND receive_count > 0 AND sent_at > $3

-- name: count
-- For those of queues $1 that exist, with cutoffs $2: the first message if it is under $4 bytes,
-- and the counts at time $3. The work grows with what is in flight or has just expired, and not
-- with the backlog.
SELECT first.*, id, tallied.total - expired.total AS total, leased.in_flight,
    tallied.delayed + due_this_second.delayed - expired.delayed AS delayed,
    leased.groups, leased.tenants,
    least(leased.first_visible_at, (
        SELECT min(visible_at) FROM messages
        WHERE bin = queue.bin AND visible_at > 0 AND receive_count = 0 AND visible_at > $3
    )) AS first_visible_at,
    (SELECT min(sent_at) FROM messages WHERE bin = queue.bin AND sent_at >= 0 AND sent_at > cutoff)
        AS first_sent_at
FROM unnest($1::bigint[], $2::bigint[]) AS asked(id, cutoff)
CROSS JOIN LATERAL (SELECT bin FROM owners WHERE id = asked.id LIMIT 1) AS queue
CROSS JOIN LATERAL (
    SELECT coalesce(sum(messages), 0)::bigint AS total,
           coalesce(sum(messages) FILTER (WHERE due > $3::bigint / 1000), 0)::bigint AS delayed
    FROM tallies WHERE bin = queue.bin
) AS tallied
CROSS JOIN LATERAL (
    SELECT count(*) AS delayed FROM messages
    WHERE bin = queue.bin AND visible_at > 0 AND receive_count = 0
      AND visible_at > $3 AND visible_at < ($3 / 1000 + 1) * 1000
) AS due_this_second
CROSS JOIN LATERAL (
    SELECT count(*) AS total,
           count(*) FILTER (WHERE receive_count = 0 AND visible_at > $3) AS delayed
    FROM messages WHERE bin = queue.bin AND sent_at >= 0 AND sent_at <= cutoff
) AS expired
CROSS JOIN LATERAL (
    SELECT count(*) AS in_flight, count(DISTINCT fifo_group) AS groups,
           count(nullif(tenant, '')) AS tenants, min(visible_at) AS first_visible_at
    FROM messages
    WHERE bin = queue.bin AND visible_at > 0 AND receive_count > 0
      AND visible_at > $3 AND sent_at > cutoff
) AS leased
LEFT JOIN LATERAL (
    SELECT CASE WHEN size < $4 THEN data END AS data,
           sequence, visible_at, receive_count, first_received_at
    FROM messages
    WHERE key > key_of(queue.bin, 0) AND key < key_of(queue.bin + 1, 0) AND sent_at > cutoff
    ORDER BY key LIMIT 1
) AS first ON true

-- name: next_visible
-- For queues with ids $1, kinds $2 and cutoffs $3: when a lease may next find something. It is 0
-- for one that is gone, so that its waiters learn of it. $4 is now. A FIFO group is freed
-- by its head's expiry too, and no head expires before the oldest message does.
SELECT id, CASE
    WHEN queue.bin IS NULL THEN 0
    WHEN fifo THEN coalesce(
        (SELECT 0 FROM fifo_groups
         WHERE bin = queue.bin AND ready AND visible_at <= $4 ORDER BY turn LIMIT 1),
        least(
            (SELECT visible_at FROM fifo_groups
             WHERE bin = queue.bin AND NOT ready ORDER BY visible_at LIMIT 1),
            (SELECT min(sent_at) FROM messages WHERE bin = queue.bin AND sent_at >= 0)
            + ($4 - cutoff)))
    ELSE coalesce(
        (SELECT 0 FROM messages
         WHERE bin = queue.bin AND visible_at = 0 AND tenant IS NOT NULL AND sent_at > cutoff
         ORDER BY tenant DESC, sequence DESC LIMIT 1),
        least(
            (SELECT visible_at FROM messages
             WHERE bin = queue.bin AND visible_at > 0 AND receive_count = 0 AND sent_at > cutoff
             ORDER BY visible_at LIMIT 1),
            (SELECT visible_at FROM messages
             WHERE bin = queue.bin AND visible_at > 0 AND receive_count > 0 AND sent_at > cutoff
             ORDER BY visible_at LIMIT 1)))
END
FROM unnest($1::bigint[], $2::boolean[], $3::bigint[]) AS asked(id, fifo, cutoff)
LEFT JOIN LATERAL (SELECT bin FROM owners WHERE id = asked.id LIMIT 1) AS queue ON true
