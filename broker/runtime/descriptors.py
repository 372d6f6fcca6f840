"""File descriptors that no socket may keep.

The broker needs a few at any moment, to import a module, read certificates or open a store's file.
The system always gives the lowest free number, so a high one means that all below it are in use.
"""

import resource

RESERVE = 32


def left_above(descriptor: int) -> int:
    """At most how many more files the process can open, just after it has got this descriptor."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return RESERVE if limit == resource.RLIM_INFINITY else limit - 1 - descriptor
