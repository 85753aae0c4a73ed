"""The spelling and type of every field of the API, as the client's generated models know them."""

from collections.abc import Iterator


def fields_of(model: str) -> Iterator[tuple[str, str]]:
    """Each field's key and type, such as ("initContainers", "list[V1Container]")."""
    from kubernetes_asyncio.client import models  # it takes longer to load than most commands take to run

    generated = getattr(models, model)
    return ((generated.attribute_map[name], kind) for name, kind in generated.openapi_types.items())
