"""A large cluster's objects, worked out from their numbers, at the size that a real API server sends."""

import random
import time
from collections.abc import Iterator

import orjson

from app.lab.batch_objects import a_gang, a_job, a_queue
from app.lab.objects import (
    VGPU_MEMORY,
    VGPU_NUMBER,
    Json,
    a_pod,
    card_uuid,
    running_vgpu_pod,
    vgpu_node,
    vgpu_pod,
)
from app.model.scalars import write_time
from app.placement.refusal import Reason, Refusal

PODS_PER_NODE = 30
CARDS = 8
QUEUES = 50

_BULK: Json = {"managedFields": [{"fieldsV1": {f"f:field{n}": {".": {}, "f:inner": {}} for n in range(60)}}]}


def node_name(number: int) -> str:
    return f"gpu-node-{number:05}"


def node(number: int) -> bytes:
    built = vgpu_node(node_name(number), cards=CARDS, cpu=128, memory="512Gi")
    built["metadata"] |= {"uid": f"00000000-0000-0000-0001-{number:012}", "resourceVersion": "1", **_BULK}
    return orjson.dumps(built)


def pods_on(number: int, all_full: bool) -> list[bytes]:
    """One pod on each card, and others without GPUs. The cards of every second node are full."""
    rng, name = random.Random(number), node_name(number)
    pods = []
    for at in range(PODS_PER_NODE):
        memory = 16_000 if all_full or number % 2 else rng.randrange(1, 8) * 1000
        template = _GPU_POD if at < CARDS else _CPU_POD
        fields = {
            b"@name": f"worker-{number}-{at}-7d9f8c6b5",
            b"@uid": f"00000000-0000-0000-0002-{number * PODS_PER_NODE + at:012}",
            b"@card": card_uuid(name, at),
            b"@node": name,
            b"@cpu": str(rng.randrange(1, 4)),
            b"987654321": str(memory),
        }
        for mark, text in fields.items():
            template = template.replace(mark, text.encode())
        pods.append(template)
    return pods


def probe_pod(name: str, memory: int, millicores: int) -> Json:
    limits: dict[str, int | str] = {VGPU_NUMBER: 1, VGPU_MEMORY: memory, "cpu": f"{millicores}m"}
    return a_pod(name, limits)


def queues() -> list[bytes]:
    built = [a_queue(f"queue-{number}", weight=1 + number % 3, reclaimable=False) for number in range(QUEUES)]
    built.append(a_queue("default", reclaimable=False))
    return [
        orjson.dumps(queue | {"metadata": queue["metadata"] | {"uid": queue["metadata"]["name"]}})
        for queue in built
    ]


def backlog(pods: int) -> Iterator[Json]:
    """Jobs of ten refused pods. Each pod needs more than half a card, and every fifth job is a gang."""
    refused = {"type": "PodScheduled", "status": "False", "message": Refusal(Reason.CARDS_BUSY).message}
    for job in range(pods // 10):
        build = a_gang if job % 5 == 4 else a_job
        for pod in build(
            f"job{job}", 10, vgpu_pod, queue=f"queue-{job % QUEUES}", memory=9000 + 1000 * (job % 7)
        ):
            pod["metadata"] |= {
                "uid": pod["metadata"]["name"],
                "resourceVersion": "1",
                "creationTimestamp": write_time(time.time()),
            }
            yield pod | {"status": {"conditions": [refused]}}


def with_volume(pod: Json) -> Json:
    claim = {"claimName": f"data-{pod['metadata']['name']}"}
    return pod | {"spec": pod["spec"] | {"volumes": [{"name": "data", "persistentVolumeClaim": claim}]}}


def _template(pod: Json) -> bytes:
    pod["metadata"] |= {"uid": "@uid", "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    pod["spec"]["containers"][0]["resources"]["limits"] |= {"cpu": "@cpu", "memory": "4Gi"}
    pod |= {"metadata": pod["metadata"] | _BULK, "status": {"phase": "Running"}}
    return orjson.dumps(pod).replace(card_uuid("@node", 0).encode(), b"@card")


_GPU_POD = _template(running_vgpu_pod("@name", node="@node", card=0, memory=987654321))
_CPU_POD = _template(a_pod("@name", node="@node"))
