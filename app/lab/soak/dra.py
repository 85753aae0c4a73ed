"""The soak's pool of nodes whose GPUs come through DRA, where the API server has it."""

import contextlib
from typing import Any

from app.lab.cluster import Cluster
from app.lab.dra_audit import DraAuditor
from app.lab.dra_cluster import CONTROLLER, serves_dra
from app.lab.dra_objects import a_template, dra_pod, driver_classes, nvidia_slice
from app.lab.errors import LabError
from app.lab.lab import Lab
from app.lab.objects import Json, a_node
from app.lab.waiting import wait_until

DRA = "dra"  # the pool


def node(name: str, cards: int, **fields: Any) -> Json:
    """Its cards are in a slice: see `publish_devices`."""
    return a_node(name, **fields)


def pod(name: str, memory: int, **fields: Any) -> Json:
    """It takes a whole card."""
    return dra_pod(name, **fields)


def publish_devices(cluster: Cluster, nodes: int, cards: int) -> None:
    slices = [nvidia_slice(f"{DRA}-{number}", cards) for number in range(nodes)]
    cluster.create_all([*driver_classes(), a_template(), *slices])


def start(lab: Lab, stack: contextlib.ExitStack) -> DraAuditor | None:
    """Starts the controller, and an auditor that ends with the stack."""
    if not serves_dra(lab.cluster):
        return None
    lab.start_controllers(CONTROLLER)
    auditor = DraAuditor(lab.cluster)
    stack.callback(auditor.stop)
    return auditor


def violations(auditor: DraAuditor) -> list[str]:
    """Once the jobs and the faults have stopped."""
    with contextlib.suppress(LabError):
        wait_until(lambda: not auditor.unsettled(), "unused devices to be freed", timeout=45)
    return auditor.violations() + auditor.unsettled()
