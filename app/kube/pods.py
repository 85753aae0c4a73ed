"""Reading and writing single pods. Every write names the UID, so it cannot hit a namesake."""

from collections.abc import Mapping
from urllib.parse import quote

from app.kube.client import MERGE_PATCH, Client
from app.kube.errors import Rejected
from app.model.pod import Pod
from app.model.shared import Json

_ANNOTATION_BYTES = 64 * 1024  # the API server checks a pod's annotations, but not a Binding's


def segment(name: str) -> str:
    """A name as one piece of a path, whatever it holds."""
    return quote(name, safe="") if name.strip(".") else name.replace(".", "%2E")


class Pods:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def read(self, namespace: str, name: str) -> Json | None:
        try:
            return await self._client.get(_path(namespace, name))
        except Rejected as error:
            if error.status == 404:
                return None
            raise

    async def bind(self, pod: Pod, version: str, node: str, annotations: Mapping[str, str]) -> None:
        """The annotations land on the pod in the same write as its node, or not at all."""
        if sum(map(len, annotations.values())) > _ANNOTATION_BYTES:
            raise Rejected(422, "the allocation is too long for an annotation")
        metadata = {"name": pod.name, "uid": pod.uid, "resourceVersion": version, "annotations": annotations}
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": node}}
        await self._client.call("POST", f"{_path(pod.namespace, pod.name)}/binding", binding)

    async def annotate(self, pod: Pod, annotations: Mapping[str, str], version: str = "") -> None:
        """With a `version`, only if the pod has not changed since."""
        metadata: Json = {"uid": pod.uid, "annotations": annotations}
        if version:
            metadata["resourceVersion"] = version
        await self._client.call("PATCH", _path(pod.namespace, pod.name), {"metadata": metadata}, MERGE_PATCH)


def _path(namespace: str, name: str) -> str:
    return f"/api/v1/namespaces/{segment(namespace)}/pods/{segment(name)}"
