"""Telling the C allocator to reuse the blocks that frames and chunks are read into."""

import ctypes
import functools
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


@functools.cache
def reuse_freed_memory() -> None:
    """Dask has glibc hand memory back at once, so every block is paged in afresh: a third of the time."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_TRIM_THRESHOLD, 96 << 20)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
