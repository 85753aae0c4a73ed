"""`berth crds`."""

from enum import StrEnum
from typing import Annotated

from app.cli.options import option


class Kind(StrEnum):
    QUEUE = "queue"
    PODGROUP = "podgroup"


def crds(kind: Annotated[Kind | None, option("--only", "Print just this one.")] = None) -> None:
    """Print the CRDs. Use `kubectl create`, not `apply`, so that an existing PodGroup CRD is left alone."""
    import orjson
    import yaml

    from app.model.crds import pod_group_crd, queue_crd

    chosen = [
        crd()
        for name, crd in ((Kind.QUEUE, queue_crd), (Kind.PODGROUP, pod_group_crd))
        if kind in (None, name)
    ]
    # Through JSON, or YAML would write shared parts as anchors.
    print(yaml.safe_dump_all(orjson.loads(orjson.dumps(chosen)), sort_keys=False), end="")
