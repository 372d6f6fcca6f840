"""The store of a single node: indexes in memory, and SQLite to make them durable.

    store      the port's steps, on the indexes below
    backlog    one queue's slots: `standard` and `fifo` order them, `timeline` hides them
    index, run containers of slots that neither a resize nor the garbage collector can stall on
    marks      deduplication marks
    journal    each commit's changes as one row, and their replay at start
    pages      where a checkpoint settles the messages that outlive the journal
    commit     group commit
    records    logs, archives and blobs
    database   the file, its lock, schema and key

With `--memory` there is no journal, and the rest is the same.
"""
