"""A large cluster's objects, worked out from their numbers, at the size that a real API server sends."""

import random

import orjson

from app.lab.objects import VGPU_MEMORY, VGPU_NUMBER, Json, a_pod, card_uuid, running_vgpu_pod, vgpu_node

PODS_PER_NODE = 30
CARDS = 8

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


def _template(pod: Json) -> bytes:
    pod["metadata"] |= {"uid": "@uid", "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    pod["spec"]["containers"][0]["resources"]["limits"] |= {"cpu": "@cpu", "memory": "4Gi"}
    pod |= {"metadata": pod["metadata"] | _BULK, "status": {"phase": "Running"}}
    return orjson.dumps(pod).replace(card_uuid("@node", 0).encode(), b"@card")


_GPU_POD = _template(running_vgpu_pod("@name", node="@node", card=0, memory=987654321))
_CPU_POD = _template(a_pod("@name", node="@node"))
