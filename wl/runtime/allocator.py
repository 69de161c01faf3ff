"""Settings for the whole process, so only the `wl` command makes them, and never the library."""

import ctypes
import gc
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """glibc hands large tensors back to the kernel at once, and faulting them in again costs more than using them."""
    if platform.libc_ver()[0] == "glibc":
        for threshold in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(threshold, 2**30)


def collect_garbage_seldom() -> None:
    """Importing torch makes a million lasting objects, and searching them for cycles slows every start."""
    gc.set_threshold(200_000)
