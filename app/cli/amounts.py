"""Amounts rounded as people say them. `-o json` has the exact ones."""

from app.model.quantity import CPU, MEMORY


def spoken(resource: str, amount: float) -> str:
    if resource == CPU:
        return f"{amount:.0f}m" if 0 < amount < 1000 else rounded(amount / 1000)
    if resource in (MEMORY, "ephemeral-storage") or resource.startswith("hugepages-"):
        for power, prefix in reversed(list(enumerate("KMGTP", 1))):
            if amount >= 1024**power:
                return f"{rounded(amount / 1024**power)}{prefix}i"
    return rounded(amount)


def rounded(number: float, places: int = 2) -> str:
    """Never with an exponent."""
    return f"{number:.{places}f}".rstrip("0").removesuffix(".")
