"""Process-wide settings that make small models faster on a CPU. The command line applies them; the library does not."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    """Call before torch is imported."""
    # OpenMP threads that spin for long stall each other, tenfold, as soon as anything else wants a core.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    if platform.libc_ver()[0] == "glibc":
        # Or each large activation is mapped, zeroed and unmapped anew.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
