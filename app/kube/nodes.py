from collections.abc import Mapping

from app.kube.client import MERGE_PATCH, Client
from app.kube.paths import segment


class Nodes:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def annotations(self, name: str) -> tuple[dict[str, str], str]:
        """As they are now, and the node's version."""
        metadata = (await self._client.get(f"/api/v1/nodes/{segment(name)}"))["metadata"]
        return metadata.get("annotations") or {}, metadata["resourceVersion"]

    async def annotate(self, name: str, annotations: Mapping[str, str | None], version: str) -> None:
        """Only if the node has not changed since `version`. None removes a key."""
        patch = {"metadata": {"resourceVersion": version, "annotations": annotations}}
        await self._client.call("PATCH", f"/api/v1/nodes/{segment(name)}", patch, MERGE_PATCH)
