"""Fixtures for the tests that need a real control plane. Each pytest worker starts one, on first use."""

import pytest

from app.lab.lab import Lab

pytest.register_assert_rewrite("tests.e2e.stage")

from tests.e2e.stage import Stage  # noqa: E402
from tests.e2e.workloads import WORKLOAD_KINDS  # noqa: E402

FAILED = pytest.StashKey[bool]()


def pytest_configure(config):
    config.addinivalue_line("markers", "serve(*flags, direct=False): Berth's flags; direct skips the proxy")
    config.addinivalue_line("markers", "overbooks: the test leaves something overbooked on purpose")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (stage := getattr(item, "funcargs", {}).get("shared_stage")):
        item.stash[FAILED] = True
        report.sections.append(("Berth's log", stage.berth.log(60)))
        report.sections.append(("kube-scheduler's log", stage.scheduler.log(10)))
    return report


@pytest.fixture(scope="session")
def shared_stage(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        stage = Stage(lab)
        yield stage
        stage.proxy.close()


@pytest.fixture
def stage(shared_stage, request):
    """An empty cluster, with Berth behind a real kube-scheduler. It is audited when the test ends."""
    serve = request.node.get_closest_marker("serve") or pytest.mark.serve.mark
    shared_stage.serve(*serve.args, **serve.kwargs)
    yield shared_stage
    failed = True
    try:
        if not request.node.stash.get(FAILED, False):
            shared_stage.check(overbooked=request.node.get_closest_marker("overbooks") is not None)
            failed = False
    finally:
        shared_stage.clear(keep_berth=not failed)


@pytest.fixture
def cluster(stage):
    return stage.cluster


@pytest.fixture
def berth(stage):
    return stage.berth


@pytest.fixture
def kubelets(stage):
    return stage.kubelets


@pytest.fixture
def proxy(stage):
    return stage.proxy


@pytest.fixture
def controllers(stage):
    """Calling it starts the real controllers of those names, until the test ends."""
    started = []
    yield lambda *names: started.append(stage.lab.start_controllers(*names))
    for process in started:
        process.kill()
    for kind in WORKLOAD_KINDS:
        stage.cluster.delete_all(kind)


@pytest.fixture(params=["live", "across a restart"])
def checkpoint(stage, request):
    """Runs the test twice. Calling it lets Berth catch up, and in the second run restarts Berth."""
    return stage.settle if request.param == "live" else stage.restart


def pytest_collection_modifyitems(items):
    """The longest test goes first, and tests with the same flags follow each other, to spare restarts."""

    def order(item):
        serve = item.get_closest_marker("serve")
        return (
            "soak" not in item.nodeid,
            "stage" not in item.fixturenames,
            str(serve and (serve.args, serve.kwargs)),
        )

    items.sort(key=order)
