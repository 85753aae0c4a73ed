import pytest

from app.lab.objects import a_container
from app.model.request import pod_request


def cpu(amount, name="main", **fields):
    return a_container(name, {"cpu": amount}, **fields)


def sidecar(amount):
    return cpu(amount, "sidecar", restartPolicy="Always")


def running_with(amount, **status):
    return {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": amount}}}], **status}


INFEASIBLE = [{"type": "PodResizePending", "reason": "Infeasible"}]
BOTH = {"name": "main", "resources": {"limits": {"cpu": 4}, "requests": {"cpu": 1}}}


@pytest.mark.parametrize(
    ("spec", "status", "cores"),
    [
        pytest.param({"containers": [cpu(1), cpu(2)]}, {}, 3, id="containers add up"),
        pytest.param({"containers": [BOTH]}, {}, 1, id="a request wins over a limit"),
        pytest.param({"initContainers": [cpu(3), cpu(4)]}, {}, 4, id="init containers run one by one"),
        pytest.param({"initContainers": [sidecar(1)]}, {}, 3, id="a sidecar stays"),
        pytest.param({"initContainers": [sidecar(1), cpu(4)]}, {}, 5, id="it runs beside later init ones"),
        pytest.param({"initContainers": [cpu(4), sidecar(1)]}, {}, 4, id="but not beside earlier ones"),
        pytest.param({"overhead": {"cpu": 1}}, {}, 3, id="overhead is added"),
        pytest.param({"resources": {"requests": {"cpu": 6}}}, {}, 6, id="the pod's own request wins"),
        pytest.param({"resources": {"limits": {"cpu": 6}}}, {}, 2, id="the pod's own limit does not"),
        pytest.param({}, running_with(5), 5, id="shrinking holds the old amount"),
        pytest.param({}, running_with(1), 2, id="growing holds the new one"),
        pytest.param({}, running_with(1, conditions=INFEASIBLE), 1, id="unless it is infeasible"),
    ],
)
def test_a_request_follows_kubernetes(spec, status, cores):
    assert pod_request({"containers": [cpu(2)], **spec}, status) == {"cpu": cores * 1000, "pods": 1}


def test_every_kind_of_resource_is_counted():
    limits = {"ephemeral-storage": "1Gi", "hugepages-2Mi": "4Mi", "example.com/fpga": 2, "memory": 0}
    assert pod_request({"containers": [a_container(limits=limits)]}, {}) == {
        "ephemeral-storage": 2**30,
        "hugepages-2Mi": 2**22,
        "example.com/fpga": 2,
        "pods": 1,
    }
