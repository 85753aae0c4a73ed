"""A real `berth serve` on a snapshot, which needs no control plane."""

import json

import pytest

from app.builders.batch_objects import a_gang, a_queue
from app.builders.objects import running_vgpu_pod, vgpu_node, vgpu_pod, whole_node, whole_pod
from tests.e2e.forked_berth import ForkedBerth
from tests.local.browser import browser, page
from tests.local.campus import FLAGS, campus

__all__ = ["browser", "page"]

MARKUP = "<img src=x onerror=document.title='run'>[bold]\x1b[2J"


@pytest.fixture(scope="session")
def objects():
    return [
        vgpu_node("gpu-1", cards=1),
        whole_node("gpu-2", cards=5),
        running_vgpu_pod("hog", node="gpu-1", card=0, memory=12_000),
        whole_pod("big", cards=8, node="gpu-2"),
        vgpu_pod("waits", memory=8_000),
        vgpu_pod("odd", annotations={"scheduling.volcano.sh/queue-name": MARKUP}),
        a_queue("team", weight=2),
        *a_gang("gang", 2, queue="team"),
    ]


@pytest.fixture(scope="session")
def serve_snapshot(tmp_path_factory):
    started = []

    def serve(items, *flags):
        folder = tmp_path_factory.mktemp("snapshot")
        (folder / "cluster.json").write_text(json.dumps({"kind": "List", "items": items}))
        started.append(
            berth := ForkedBerth(
                folder / "none", folder / "berth.log", [f"--snapshot={folder / 'cluster.json'}", *flags]
            )
        )
        berth.start()
        return berth

    yield serve
    for berth in started:
        berth.kill()


@pytest.fixture(scope="session")
def served(serve_snapshot, objects):
    return serve_snapshot(objects)


@pytest.fixture(scope="session")
def realistic(serve_snapshot):
    return serve_snapshot(campus(), *FLAGS)
