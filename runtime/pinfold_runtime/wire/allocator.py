"""Tuning the C allocator, once large messages turn up."""

import contextlib
import sys
from functools import cache

LARGE_BYTES = 128 << 10

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def keep_freed_memory() -> None:
    """glibc hands each large buffer back to the kernel, and then faults the next one in anew."""
    if sys.platform == "linux":
        import ctypes

        with contextlib.suppress(AttributeError):  # musl has no such setting
            tune = ctypes.CDLL(None).mallopt
            tune(_M_MMAP_THRESHOLD, 8 << 20)
            tune(_M_TRIM_THRESHOLD, 16 << 20)
