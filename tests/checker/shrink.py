"""Makes a failing history as small as it can be while it still fails."""

_REQUIRED = ("do", "name", "settings", "events")


def shrink(history, fails):
    """Sweeps over the smaller variants, and goes on from the same position after each success."""
    position, improved = 0, False
    while True:
        variants = list(_smaller(history))
        while position < len(variants) and not fails(variants[position]):
            position += 1
        if position < len(variants):
            history, improved = variants[position], True
        elif improved:
            position, improved = 0, False
        else:
            return history


def _smaller(value):
    """Each value that is one step simpler, the large steps first."""
    if isinstance(value, list):
        for at in reversed(range(len(value)) if len(value) > 1 else ()):
            yield value[:at] + value[at + 1 :]
        for at, item in enumerate(value):
            yield from ([*value[:at], simpler, *value[at + 1 :]] for simpler in _smaller(item))
    elif isinstance(value, dict):
        for key in value:
            if key not in _REQUIRED:
                yield {other: item for other, item in value.items() if other != key}
        for key, item in value.items():
            yield from (value | {key: simpler} for simpler in _smaller(item))
    elif isinstance(value, int) and 1 < value <= 8:
        yield value - 1
