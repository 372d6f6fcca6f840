"""Moves SQLite's write-ahead log into the database file on a disk that has no room for both.

SQLite empties its log only after copying all of it. If the disk fills first, the log can neither
be emptied nor grow, and nothing can be written again. Here the log shrinks from its end as the
file grows. It is renamed first, since SQLite must not read it half moved, and each step can be
repeated after a crash. The format: https://www.sqlite.org/fileformat2.html#the_write_ahead_log
"""

import os
from pathlib import Path
from typing import BinaryIO

from fanq.core.runtime.log import log
from fanq.storage.embedded.sqlite.file_format import (
    FRAME_BYTES,
    FRAME_HEADER_BYTES,
    LOG_HEADER_BYTES,
    PAGE_BYTES,
    PAGE_COUNT_OFFSET,
)
from fanq.storage.embedded.sqlite.reserve import Reserve, free_bytes
from fanq.storage.syncing import sync_file, sync_folder

_MOST_FRAMES_PER_SYNC = 256
_SPARE_BYTES = 2**20


def empty_stuck_log(folder: Path) -> None:
    """Call it with the folder locked and the log mended, before SQLite opens the file."""
    file, wal, moving = folder / "fanq.db", folder / "fanq.db-wal", folder / "fanq.db-moving"
    if not moving.exists():
        needed = _SPARE_BYTES + (wal.stat().st_size if wal.exists() else 0)
        if free_bytes(folder) >= needed:
            return
        from fanq.storage.embedded.sqlite.wal import committed_frames

        frames, reserve = committed_frames(wal) if wal.exists() else 0, Reserve(folder)
        # No more than it takes, since whatever filled the disk may still be writing.
        reserve.resize(reserve.size - _SPARE_BYTES - frames * PAGE_BYTES)
        if frames * PAGE_BYTES <= free_bytes(folder):
            return
        with wal.open("r+b", buffering=0) as source:
            _keep_frames(source, frames)
        wal.rename(moving)
        sync_folder(folder)
    with moving.open("r+b", buffering=0) as source, file.open("r+b", buffering=0) as target:
        _move(folder, source, target)
    moving.unlink()
    sync_folder(folder)
    log.warning("the disk is full: emptied the write-ahead log to make room")


def _move(folder: Path, source: BinaryIO, target: BinaryIO) -> None:
    count = (os.fstat(source.fileno()).st_size - LOG_HEADER_BYTES) // FRAME_BYTES
    pages = [int.from_bytes(os.pread(source.fileno(), 4, _offset(n))) for n in range(count)]
    latest = {page: frame for frame, page in enumerate(pages)}

    def content(frame: int) -> bytes:
        return os.pread(source.fileno(), PAGE_BYTES, _offset(frame) + FRAME_HEADER_BYTES)

    def copy(frames: list[int]) -> None:
        for frame in frames:
            _write(target, content(frame), (pages[frame] - 1) * PAGE_BYTES)
        sync_file(target.fileno())

    def label(frames: list[int], new_pages: list[int]) -> None:
        """Say which page each frame holds; 0 for none."""
        for frame, page in zip(frames, new_pages, strict=True):
            pages[frame] = page
            _write(source, page.to_bytes(4), _offset(frame))
        sync_file(source.fileno())

    # Or else an older frame of a page would count once the latest had been cut off.
    outdated = [frame for frame, page in enumerate(pages) if page and latest[page] != frame]
    label(outdated, [0] * len(outdated))
    # Page 1 is in the file already, and in every log that has made the file longer.
    if first := [frame for frame, page in enumerate(pages) if page == 1]:
        copy(first)
        label(first, [0])
    # The first room comes from filling the unused frames with the last ones.
    unused = [frame for frame, page in enumerate(pages) if not page]
    count -= len(unused)
    gaps = [frame for frame in unused if frame < count]
    last = [frame for frame in range(count, len(pages)) if pages[frame]]
    for gap, frame in zip(gaps, last, strict=True):
        _write(source, content(frame), _offset(gap) + FRAME_HEADER_BYTES)
    sync_file(source.fileno())
    label(gaps, [pages[frame] for frame in last])
    _keep_frames(source, count)
    while count:
        step = max(1, min(count, free_bytes(folder) // PAGE_BYTES // 2, _MOST_FRAMES_PER_SYNC))
        copy(list(range(count - step, count)))
        count -= step
        _keep_frames(source, count)
    # Free pages at the file's end may never have been written.
    target.truncate(int.from_bytes(os.pread(target.fileno(), 4, PAGE_COUNT_OFFSET)) * PAGE_BYTES)
    sync_file(target.fileno())


def _write(file: BinaryIO, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(file.fileno(), data, offset)
        data, offset = data[written:], offset + written


def _keep_frames(file: BinaryIO, count: int) -> None:
    file.truncate(_offset(count))
    sync_file(file.fileno())


def _offset(frame: int) -> int:
    return LOG_HEADER_BYTES + frame * FRAME_BYTES
