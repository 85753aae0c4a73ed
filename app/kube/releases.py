"""Kubernetes' releases, each known by its minor version: 34 for v1.34.3."""

import re


def minor_of(version: str) -> int | None:
    """Vendors add to a version, as in v1.33.5-eks-113cf36 and v1.33.4+k3s1."""
    found = re.match(r"v?1\.([0-9]{1,4})(?!\w)", version)
    return int(found[1]) if found else None
