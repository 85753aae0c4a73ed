"""Reading and writing single ResourceClaims. Every write names the version, since a patch replaces lists."""

from collections.abc import Container, Sequence

from app.dra.resource_claims import DRA, FINALIZER, Consumer, ResourceClaim, read_resource_claim
from app.kube.client import MERGE_PATCH, Client
from app.kube.errors import KubeError
from app.kube.paths import segment
from app.kube.pods import is_denial
from app.ledger import remains
from app.model.decoding import UNREADABLE
from app.model.quantity import read_resources
from app.model.shared import Json

CLAIM_COUNT = f"count/resourceclaims.{DRA}"  # in a ResourceQuota


class ResourceClaims:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def read(self, known: ResourceClaim) -> ResourceClaim | None:
        """By a list, which needs no further right. None if it has gone."""
        listed = await self._client.get(
            _all_in(known.namespace), {"fieldSelector": f"metadata.name={known.name}"}
        )
        return next((c for c in map(_read, listed["items"] or ()) if c.uid == known.uid), None)

    async def create(self, namespace: str, manifest: Json, *, dry_run: bool = False) -> ResourceClaim:
        return _read(await self._client.call("POST", _all_in(namespace) + "?dryRun=All" * dry_run, manifest))

    async def delete(self, known: ResourceClaim) -> None:
        """It stays for as long as it has the finalizer."""
        await self._client.call("DELETE", _path(known), {"preconditions": {"uid": known.uid}})

    async def protect(self, known: ResourceClaim) -> ResourceClaim:
        """kube-controller-manager frees only an allocation that has the finalizer."""
        return await self._patch(known, "", {"finalizers": [*known.finalizers, FINALIZER]})

    async def unprotect(self, known: ResourceClaim) -> ResourceClaim:
        return await self._patch(known, "", {"finalizers": [f for f in known.finalizers if f != FINALIZER]})

    async def annotate(self, known: ResourceClaim, annotations: Json) -> ResourceClaim:
        return await self._patch(known, "", {"annotations": annotations})

    async def reserve(
        self, known: ResourceClaim, consumers: Sequence[Consumer], allocation: Json | None = None
    ) -> ResourceClaim:
        """An allocation that it has stays."""
        listed = [
            {"uid": c.uid, "name": c.name, "resource": c.resource, "apiGroup": c.group} for c in consumers
        ]
        status = {"reservedFor": listed or None} | ({"allocation": allocation} if allocation else {})
        return await self._patch(known, "/status", {}, status)

    async def deallocate(self, known: ResourceClaim) -> ResourceClaim:
        return await self._patch(
            known, "/status", {}, dict.fromkeys(("reservedFor", "allocation", "devices"))
        )

    async def why_writing_is_denied(self, known: ResourceClaim) -> str:
        try:
            for part in ("", "/status"):
                await self._client.call(
                    "PATCH", f"{_path(known)}{part}?dryRun=All", {"metadata": {}}, MERGE_PATCH
                )
        except KubeError as error:
            return f"ResourceClaim {known.key} could not be written: {error}" if is_denial(error) else ""
        return ""

    async def quota_left(self, namespace: str, resources: Container[str]) -> list[tuple[str, str, int]]:
        """Each ResourceQuota's name, with what it leaves of each of these. Empty if they cannot be read."""
        try:
            quotas = await self._client.get(f"/api/v1/namespaces/{segment(namespace)}/resourcequotas")
        except KubeError:
            return []
        return [
            (quota["metadata"]["name"], resource, max(hard - used.get(resource, 0), 0))
            for quota in quotas["items"] or ()
            for used in [read_resources(quota["status"].get("used"))]
            for resource, hard in read_resources(quota["status"].get("hard")).items()
            if resource in resources
        ]

    async def _patch(
        self, known: ResourceClaim, part: str, metadata: Json, status: Json | None = None
    ) -> ResourceClaim:
        patch: Json = {"metadata": {"uid": known.uid, "resourceVersion": str(known.version), **metadata}}
        patch |= {"status": status} if status else {}
        return _read(await self._client.call("PATCH", _path(known) + part, patch, MERGE_PATCH))


def _read(obj: Json) -> ResourceClaim:
    """As the cache does, which also names one that cannot be read."""
    try:
        return read_resource_claim(obj)
    except UNREADABLE as error:
        return read_resource_claim(remains.of_resource_claim(obj, str(error)))


def _all_in(namespace: str) -> str:
    return f"/apis/{DRA}/v1/namespaces/{segment(namespace)}/resourceclaims"


def _path(known: ResourceClaim) -> str:
    return f"{_all_in(known.namespace)}/{segment(known.name)}"
