"""How much more memory this process can take. Only Linux says."""

import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fanq.core.runtime.cgroups import cgroup_folders

_PROC = Path("/proc")
_CGROUP_FILES = {
    "cgroup2": ("memory.max", "memory.current", ""),
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
"""By version: the limit, the usage, and the prefix of the totals in `memory.stat`."""


class Limit(NamedTuple):
    total: int
    free: int


def tightest_limit() -> Limit | None:
    """Of the machine, the containers around the process, and its `ulimit -v` and `-d`."""
    with suppress(OSError):
        limits = [_of_machine(), *_of_process()]
        limits += _of_cgroups(limits[0].total)
        return min(limits, key=lambda limit: limit.free)
    return None


def resident_bytes() -> int:
    return _bytes_of(b"VmRSS", _read(_PROC, "self/status"))


def _of_machine() -> Limit:
    figures = _read(_PROC, "meminfo")
    free = _bytes_of(b"MemAvailable", figures) + _bytes_of(b"SwapFree", figures)
    return Limit(_bytes_of(b"MemTotal", figures), free)


def _of_process() -> Iterator[Limit]:
    for kind, used in (resource.RLIMIT_AS, b"VmSize"), (resource.RLIMIT_DATA, b"VmData"):
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            yield Limit(limit, limit - _bytes_of(used, _read(_PROC, "self/status")))


def _of_cgroups(machine_total: int) -> Iterator[Limit]:
    for version, folder in cgroup_folders(_PROC, "memory"):
        limit_file, usage_file, prefix = _CGROUP_FILES[version]
        with suppress(OSError):  # not every cgroup controls memory
            limit = _read(folder, limit_file).strip()
            if limit == b"max" or int(limit) >= machine_total:
                continue
            stat = dict(map(str.split, _read(folder, "memory.stat").decode().splitlines()))
            # The usage includes cached files, which the kernel drops before it kills anything.
            cached = sum(int(stat.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
            yield Limit(int(limit), int(limit) - int(_read(folder, usage_file)) + cached)


def _read(folder: Path, name: str) -> bytes:
    """Twice as quick as pathlib. The test kit's broker measures anew in each test."""
    with open(f"{folder}/{name}", "rb", buffering=0) as file:
        return file.readall()


def _bytes_of(name: bytes, figures: bytes) -> int:
    """From a line such as `MemTotal:  8388608 kB`."""
    return int(figures.rpartition(name + b":")[2].partition(b"kB")[0]) * 1024
