import time

_EPOCH = time.time() - time.monotonic()


def now() -> float:
    """Comparable with the cluster's timestamps, but it never jumps when the machine's clock is set."""
    return _EPOCH + time.monotonic()
