"""Reads the database file's list of free pages. The write-ahead log must have been copied to it.

SQLite lists free pages in a chain of trunk pages, and uses those of the first trunk first:
https://www.sqlite.org/fileformat2.html#the_freelist
"""

import os
import struct
from collections.abc import Iterator

from fanq.storage.embedded.sqlite.database import Corrupt
from fanq.storage.embedded.sqlite.file_format import FIRST_TRUNK_OFFSET, PAGE_BYTES


def trunks(descriptor: int) -> Iterator[tuple[int, int]]:
    """Each trunk's page number, and how many pages it lists."""
    [trunk] = _numbers(descriptor, FIRST_TRUNK_OFFSET, 1)
    while trunk:
        following, count = _numbers(descriptor, offset_of(trunk), 2)
        yield trunk, count
        trunk = following


def leaves(descriptor: int, trunk: int, count: int) -> tuple[int, ...]:
    return _numbers(descriptor, offset_of(trunk) + 8, count)


def offset_of(page: int) -> int:
    return (page - 1) * PAGE_BYTES


def _numbers(descriptor: int, offset: int, count: int) -> tuple[int, ...]:
    data = os.pread(descriptor, min(4 * count, PAGE_BYTES - offset % PAGE_BYTES), offset)
    if len(data) < 4 * count:  # they would reach past their page, or past the file's end
        raise Corrupt("The store cannot be read: its list of free pages is damaged.")
    return struct.unpack(f">{count}I", data)
