"""Giving freed memory back to the system, in a process that is ours."""

import ctypes

import trio

_EVERY_SECONDS = 10


async def keep_heap_trimmed() -> None:
    """glibc keeps what a burst of large messages made it take. Other C libraries lack this call."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        while True:
            await trio.sleep(_EVERY_SECONDS)
            trim(ctypes.c_size_t(0))
