"""Keeping a server's memory level, however many different questions it is asked."""

import ctypes
import platform
import sys

# The caches of text functions are sized for a study, which replays the same answers. A server seldom sees one twice.
MAX_MEMOISED = 1024


def tidy() -> None:
    """Empty the large caches of text functions, and give the heap's free pages back to the system.

    Cached results lie scattered among freed activations, so glibc's heap would otherwise keep its high-water mark.
    """
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("selfrag.")]
    for function in [value for module in modules for value in vars(module).copy().values()]:
        if callable(function) and hasattr(function, "cache_info") and function.cache_info().currsize > MAX_MEMOISED:
            function.cache_clear()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
