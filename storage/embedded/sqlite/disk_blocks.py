"""Takes and frees a file's disk blocks without changing its length. Only Linux can."""

import sys
from collections.abc import Callable
from functools import cache

_KEEP_SIZE, _PUNCH_HOLE = 1, 2


def preallocate(descriptor: int, offset: int, length: int) -> bool:
    return _fallocate()(descriptor, _KEEP_SIZE, offset, length) == 0


def punch_hole(descriptor: int, offset: int, length: int) -> bool:
    return _fallocate()(descriptor, _KEEP_SIZE | _PUNCH_HOLE, offset, length) == 0


@cache
def _fallocate() -> Callable[[int, int, int, int], int]:
    if sys.platform != "linux":
        return lambda *_: -1
    import ctypes

    function = ctypes.CDLL(None).fallocate
    function.argtypes = ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64
    return function
