"""Fixtures for the tests that need a real control plane. Each pytest worker starts one, on first use."""

import gc
import os

import pytest

from app.lab.errors import LabError
from app.lab.gates import GATES_OF_1_36, gates_asked_for
from app.lab.lab import Lab
from app.lab.operators.job_sets import JOB_SET
from app.lab.operators.leader_worker_sets import LEADER_WORKER_SET
from app.lab.operators.running import CONTROLLERS, Operators
from app.lab.programs import find_programs, minor_version
from tests.lab.postgresql import PostgreSQL

pytest.register_assert_rewrite("tests.e2e.stage", "tests.e2e.dra")

from tests.e2e.dra import Dra  # noqa: E402
from tests.e2e.stage import Stage  # noqa: E402
from tests.e2e.workloads import WORKLOAD_KINDS  # noqa: E402

FAILED = pytest.StashKey[bool]()

# The workers already keep every core busy, so more threads in a program only spin and hand work around.
# Go also takes a tenth less CPU time if it collects less often.
THRIFTY = {"GOMAXPROCS": "1", "OPENBLAS_NUM_THREADS": "1", "GOGC": "400"}


def pytest_configure(config):
    gc.set_threshold(50_000)  # as in `berth serve`, the collector need not look at every few hundred objects
    os.environ.update(THRIFTY | dict(os.environ))
    config.addinivalue_line("markers", "serve(*flags, direct=False): Berth's flags; direct skips the proxy")
    config.addinivalue_line("markers", "overbooks: the test leaves something overbooked on purpose")
    config.addinivalue_line("markers", "dra: needs resource.k8s.io/v1, so is deselected before 1.34")
    config.addinivalue_line("markers", "policy: needs admission policies, so is deselected before 1.30")


def pytest_sessionstart():
    """A control plane that the user has chosen badly stops the run with one message."""
    if is_chosen():
        try:
            gates_asked_for(find_programs())
        except LabError as error:
            raise pytest.UsageError(error) from None


def pytest_report_header():
    if not is_chosen():
        return None
    programs = find_programs()
    gates = ", with 1.36's default gates" if gates_asked_for(programs) else ""
    return f"control plane: Kubernetes 1.{minor_version(programs)} from {programs}{gates}"


def is_chosen():
    return any(map(os.environ.get, ("BERTH_PROGRAMS", "BERTH_KUBERNETES_VERSION", "BERTH_DEFAULT_GATES")))


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk the modules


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


@pytest.fixture(scope="session")
def gated_stage(tmp_path_factory):
    """With 1.36's default gates. A module chooses it by overriding `shared_stage`."""
    with Lab(tmp_path_factory.mktemp("gated"), feature_gates=GATES_OF_1_36) as lab:
        stage = Stage(lab)
        yield stage
        stage.proxy.close()


@pytest.fixture(scope="session")
def postgresql():
    """Each test takes a `new_database()`."""
    with PostgreSQL("fsync=off", "shared_buffers=16MB") as server:
        yield server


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
    for kind in (JOB_SET, LEADER_WORKER_SET, *WORKLOAD_KINDS):
        for namespace in {item["metadata"]["namespace"] for item in stage.cluster.items(kind)}:
            stage.cluster.delete_all(kind, namespace)


@pytest.fixture
def operators(stage, controllers):
    """Stand-ins for JobSet's and LeaderWorkerSet's operators, and the real controllers that they need."""
    controllers(*CONTROLLERS)
    with Operators(stage.lab.control_plane) as running:
        yield running


@pytest.fixture
def dra(stage, request):
    """The drivers' classes, a template for one GPU, and the controller. It has an audit of its own."""
    dra = Dra(stage)
    yield dra
    try:
        if not request.node.stash.get(FAILED, False):
            dra.check()
    finally:
        dra.auditor.stop()


@pytest.fixture(params=["live", "across a restart"])
def checkpoint(stage, request):
    """Runs the test twice. Calling it lets Berth catch up, and in the second run restarts Berth."""
    return stage.settle if request.param == "live" else stage.restart


def pytest_collection_modifyitems(config, items):
    """The longest tests go first. Tests with the same control plane and flags follow each other.

    That spares restarts, and most workers never need the second control plane, which is costly even idle.
    """
    for marker, first_version in (("dra", 34), ("policy", 30)):
        needing = [item for item in items if item.get_closest_marker(marker)]
        if needing and minor_version(find_programs()) < first_version:
            config.hook.pytest_deselected(items=needing)
            items[:] = [item for item in items if item not in needing]

    def order(item):
        serve = item.get_closest_marker("serve")
        return (
            not any(long in item.nodeid for long in ("soak", "test_histories.py", "test_manual.py")),
            "stage" not in item.fixturenames,
            "gated_stage" not in item.fixturenames,
            str(serve and (serve.args, serve.kwargs)),
        )

    items.sort(key=order)
