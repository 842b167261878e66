"""Process resources: glibc allocator tuning and the usable CPU count."""

import ctypes
import os
import platform
import sys

# mallopt parameters, from <malloc.h>.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4
M_ARENA_MAX = -8

IS_GLIBC = platform.libc_ver()[0] == 'glibc'


def configure_allocator() -> None:
    """Keep image-sized blocks on the heap; by default each is mapped and page-faulted anew."""
    if IS_GLIBC:
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 512 << 20)
        libc.mallopt(M_ARENA_MAX, 1)  # per-thread arenas ignore the settings above


def trim_heap() -> None:
    """Return free heap pages to the system, such as those left by a change of image size."""
    if IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def get_usable_cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == 'linux' else os.cpu_count() or 1
