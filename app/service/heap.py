"""Gives freed memory back to the system.

Each TLS connection has a large buffer, and glibc keeps the gaps that those leave in its heap. Where watches
are often cut, they add a tenth to the process in ten minutes.
"""

import asyncio
import ctypes
import platform

_EVERY = 10


async def keep_trimming() -> None:
    if platform.libc_ver()[0] != "glibc":  # the call is an extension of glibc's
        return
    trim = ctypes.CDLL(None).malloc_trim
    while True:
        await asyncio.sleep(_EVERY)
        trim(0)
