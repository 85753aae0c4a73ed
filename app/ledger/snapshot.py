"""Fills a ledger from the output of `kubectl get`, with no cluster."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any

from app.ledger.intake import put_node, put_pod
from app.ledger.kinds import MATTERING_IN_ANY_VERSION, STORES, store_config_map
from app.ledger.ledger import Ledger
from app.ledger.reader import Reader
from app.model.decoding import UNREADABLE
from app.model.documents import BadDocument
from app.model.scalars import read_time
from app.model.shared import Json


def load_snapshot(documents: Iterable[Any], ledger: Ledger, reader: Reader) -> None:
    ledger.reader = reader
    kinds = Counter(put_object(obj, ledger, reader) for obj in objects_in(documents))
    if not kinds["ResourceSlice"] and not ledger.dra.resource_claims:
        ledger.dra.set_blind("the snapshot has no resourceclaims, resourceslices or deviceclasses")
    deque(ledger.dra.catch_up(), 0)
    ledger.jobs.follow_queues(ledger.nodes)
    if not kinds["Node"]:
        found = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        holds = f"{found}, but no nodes" if found else "no nodes, nor any other object"
        raise BadDocument(f"it holds {holds}; save it with: kubectl get nodes,pods -A -o json")


def objects_in(documents: Iterable[Any], inherited: Json | None = None) -> Iterator[Json]:
    """Lists are opened. The items of a typed list, as the API server sends it, get its kind."""
    for document in documents:
        if isinstance(document, list):
            yield from objects_in(document, inherited)
        elif not isinstance(document, dict):
            raise BadDocument(f"a document must be an object, not {str(document)[:40]!r}")
        elif isinstance(document.get("items"), list):
            kind = str(document.get("kind", "")).removesuffix("List")
            yield from objects_in(document["items"], {"kind": kind, "apiVersion": document.get("apiVersion")})
        else:
            yield (inherited or {}) | document


def put_object(obj: Json, ledger: Ledger, reader: Reader) -> str:
    """Returns its kind. Kinds that play no part in scheduling are passed over."""
    kind, metadata = str(obj.get("kind") or ""), obj.get("metadata")
    if not kind or not isinstance(metadata, dict) or not metadata.get("name"):
        raise BadDocument(f"an object has no {'metadata.name' if kind else 'kind'}: {str(obj)[:80]}")
    namespace, name = str(metadata.get("namespace") or "default"), str(metadata["name"])
    try:
        _check_time(metadata.get("creationTimestamp"))
        metadata |= {
            "name": name,
            "namespace": namespace,
            "uid": str(metadata.get("uid") or f"{namespace}/{name}"),
        }
        for field in ("labels", "annotations"):
            metadata[field] = {
                str(key): _as_text(value) for key, value in (metadata.get(field) or {}).items()
            }
        if kind == "Node":
            put_node(ledger, reader, name, obj)
        elif kind == "Pod":
            put_pod(ledger, reader, obj)
        elif kind == "ConfigMap":
            store_config_map(reader, ledger, namespace, name, obj)
        elif store := STORES.get((str(obj.get("apiVersion")), kind)):
            store(ledger, namespace, name, obj)
        elif watched := MATTERING_IN_ANY_VERSION.get((str(obj.get("apiVersion")).rpartition("/")[0], kind)):
            watched.put(ledger, namespace, name, obj)  # which sets it aside
    except UNREADABLE as error:
        raise BadDocument(f"{kind} {name} cannot be read: {error}") from error
    return kind


def _check_time(created: object) -> None:
    """A YAML library may have respelt every time in the file. Pods would then seem to date from 1970."""
    if created and read_time(str(created)) is None:
        raise ValueError(f"its creationTimestamp {str(created)[:40]!r} is not like 2026-03-04T05:06:07Z")


def _as_text(value: object) -> str:
    """An editor may have dropped the quotes that kubectl writes."""
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)
