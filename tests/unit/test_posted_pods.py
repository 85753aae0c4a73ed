"""A posted pod reaches the reader whole, spelled and typed as the API server would have stored it."""

import subprocess
import sys

import pytest

from app.model.documents import BadDocument, read_documents
from app.web.manifests import Pod
from app.web.parts import checked


def tidied(text):
    return checked(Pod, read_documents(text.encode())[0]).root


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        pytest.param("RUNTIMECLASSNAME: a", {"runtimeClassName": "a"}, id="a field that Berth does not read"),
        pytest.param("notYet: {Known: [1]}", {"notYet": {"Known": [1]}}, id="one that Kubernetes lacks"),
        pytest.param(
            "Volumes: [{persistentvolumeclaim: {CLAIMNAME: 7}}]",
            {"volumes": [{"persistentVolumeClaim": {"claimName": "7"}}]},
            id="keys in any case, at any depth",
        ),
        pytest.param(
            "nodeSelector: {Name: true, b: 1, c: null, 4: 12:30}",
            {"nodeSelector": {"Name": "true", "b": "1", "c": "", "4": "12:30"}},
            id="labels keep their case and become text",
        ),
        pytest.param("overhead: {cpu: 0.5}", {"overhead": {"cpu": "0.5"}}, id="a number for a quantity"),
        pytest.param("priority: '5'\n  affinity: null", {"priority": 5}, id="null is a missing field"),
    ],
)
def test_what_is_typed_and_what_is_read(typed, stored):
    assert tidied(f"spec:\n  containers: [{{}}]\n  {typed}") == {"spec": {"containers": [{}], **stored}}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("{containers: []}", "spec.containers: List should have at least 1 item"),
        ("{containers: [{}], volumes: [{ephemeral: 1}]}", "spec.volumes[0].ephemeral must be an object"),
        ("{containers: [{name: [a]}]}", "spec.containers[0].name must be text"),
        ("{containers: [{}], overhead: {cpu: lots}}", "spec.overhead.cpu: 'lots' is not a quantity"),
        ("{containers: [{}], priority: 2147483648}", "spec.priority"),
    ],
)
def test_a_mistake_is_named_by_its_field(spec, message):
    with pytest.raises(BadDocument) as error:
        tidied(f"spec: {spec}")
    assert str(error.value).startswith(message)


def test_the_schema_is_not_built_until_a_pod_is_posted():
    check = "import sys, app.web.application, app.web.manifests as m; sys.exit(m.Pod.__pydantic_complete__)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
