"""Reading and writing single pods. Every write names the UID, so it cannot hit a namesake."""

from collections.abc import Mapping

import orjson

from app.kube.client import MERGE_PATCH, Client
from app.kube.errors import KubeError, Rejected
from app.kube.paths import segment
from app.model.limits import CLAIM_STATUS
from app.model.pod import ADMITTED, GATE, NOMINATED, Pod
from app.model.scalars import write_time
from app.model.shared import Json

_STRATEGIC_PATCH = "application/strategic-merge-patch+json"
_ANNOTATION_BYTES = 64 * 1024  # the API server checks a pod's annotations, but not a Binding's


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

    async def why_binding_is_denied(self, pod: Pod, node: str) -> str:
        """By a dry run, which admission policies and webhooks judge as they would the real one."""
        binding = {
            "kind": "Binding",
            "metadata": {"name": pod.name, "uid": pod.uid},
            "target": {"name": node},
        }
        try:
            await self._client.call("POST", f"{_path(pod.namespace, pod.name)}/binding?dryRun=All", binding)
        except KubeError as error:
            return f"its Binding would be denied: {error}" if is_denial(error) else ""
        return ""

    async def nominate(self, pod: Pod, node: str, annotations: Mapping[str, str]) -> None:
        """Only if the pod has not changed since. No node clears the nomination."""
        notes = {**annotations, NOMINATED: node or None}
        patch = {
            "metadata": {"uid": pod.uid, "resourceVersion": str(pod.version), "annotations": notes},
            "status": {"nominatedNodeName": node or None},
        }
        await self._client.send(
            "PATCH", f"{_path(pod.namespace, pod.name)}/status", orjson.dumps(patch), MERGE_PATCH
        )

    async def name_limit_claim(self, pod: Pod, version: str, status: Json | None) -> int:
        """Only if the pod has not changed since. Returns its new version."""
        patch = {"metadata": {"uid": pod.uid, "resourceVersion": version}, "status": {CLAIM_STATUS: status}}
        written = await self._client.call(
            "PATCH", f"{_path(pod.namespace, pod.name)}/status", patch, MERGE_PATCH
        )
        return int(written["metadata"]["resourceVersion"])

    async def try_status(self, pod: Pod) -> None:
        """A dry run, which raises if its status may not be written."""
        path = f"{_path(pod.namespace, pod.name)}/status?dryRun=All"
        await self._client.call("PATCH", path, {"metadata": {"uid": pod.uid}}, MERGE_PATCH)

    async def annotate(self, pod: Pod, annotations: Mapping[str, str], version: str = "") -> None:
        """With a `version`, only if the pod has not changed since."""
        metadata: Json = {"uid": pod.uid, "annotations": annotations}
        if version:
            metadata["resourceVersion"] = version
        await self._client.call("PATCH", _path(pod.namespace, pod.name), {"metadata": metadata}, MERGE_PATCH)

    async def ungate(self, pod: Pod, now: float) -> None:
        """Other controllers' gates stay, whatever becomes of them meanwhile."""
        patch = {
            "metadata": {"uid": pod.uid, "annotations": {ADMITTED: write_time(now)}},
            "spec": {"schedulingGates": [{"name": GATE, "$patch": "delete"}]},
        }
        await self._client.send(
            "PATCH", _path(pod.namespace, pod.name), orjson.dumps(patch), _STRATEGIC_PATCH
        )

    async def label(self, pod: Pod, labels: Mapping[str, str]) -> int:
        """Returns the pod's new version."""
        patch = {"metadata": {"uid": pod.uid, "labels": labels}}
        written = await self._client.call("PATCH", _path(pod.namespace, pod.name), patch, MERGE_PATCH)
        return int(written["metadata"]["resourceVersion"])

    async def evict(self, pod: Pod, *, dry_run: bool, grace: int | None = None) -> None:
        """A pod that has gone already, or been replaced by a namesake, counts as evicted.

        A `grace` replaces the pod's own grace period, even if it is longer.
        """
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": {
                "preconditions": {"uid": pod.uid},
                "gracePeriodSeconds": grace,
                "dryRun": ["All"] if dry_run else None,
            },
        }
        # Webhooks are told of a dry run only if the query names it too.
        query = "?dryRun=All" if dry_run else ""
        try:
            await self._client.call("POST", f"{_path(pod.namespace, pod.name)}/eviction{query}", eviction)
        except Rejected as error:
            if error.status != 404 and not (error.status == 409 and "UID" in str(error)):
                raise


def is_denial(error: KubeError) -> bool:
    """Roles, an admission policy or a webhook said no, so trying again will not help."""
    return isinstance(error, Rejected) and error.status in (400, 403, 422)


def _path(namespace: str, name: str) -> str:
    return f"/api/v1/namespaces/{segment(namespace)}/pods/{segment(name)}"
