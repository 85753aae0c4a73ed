"""The nodes that a request brings whole."""

from collections.abc import Container, Iterator, Mapping

import orjson

from app.model.decoding import UNREADABLE
from app.model.documents import BadDocument
from app.model.shared import Json
from app.web.manifests import Node
from app.web.parts import LONGEST_NAME, Part, checked

_MOST_IN_A_NODE = 20_000  # values; a node is read again between the verbs
_MOST_TAINTS = 100  # each is compared with each toleration

# Of nodes that Berth has not seen. The reader keeps such things, to share them.
_MOST_QUANTITIES = 400_000
_MOST_TEXT = 48 * 2**20


class SentNodes(Mapping[str, Json]):
    """They are kept as text, and parsed again if they are wanted, which few are."""

    def __init__(self, node_list: Part, known: Container[str]) -> None:
        self._parts: dict[str, Part] = {}
        self._quantities = self._text = 0
        (items,) = node_list.fields("items")
        for part in items.objects() if items else ():
            self._parts[self._name_of(part, known)] = part

    def __getitem__(self, name: str) -> Json:
        part = self._parts[name]
        return checked(Node, part.parsed(), part.path).root

    def __contains__(self, name: object) -> bool:
        return name in self._parts

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def as_sent(self) -> dict[str, orjson.Fragment]:
        """kube-scheduler goes on to score the nodes that we return, so they must come back whole."""
        return {name: orjson.Fragment(bytes(part.raw)) for name, part in self._parts.items()}

    def _name_of(self, part: Part, known: Container[str]) -> str:
        given = part.parsed(_MOST_IN_A_NODE)
        try:
            if given["metadata"]["name"] in known:
                return str(given["metadata"]["name"])
        except UNREADABLE:
            pass
        node = checked(Node, given, part.path).root
        name: str | None = node["metadata"].get("name")
        if name is None:
            raise BadDocument(f"{part.path}.metadata.name is missing")
        if len(name) > LONGEST_NAME:
            raise BadDocument(f"{part.path}.metadata.name has more than {LONGEST_NAME} characters")
        self._charge(node, part.path)
        return name

    def _charge(self, node: Json, path: str) -> None:
        status, taints = node.get("status", {}), node.get("spec", {}).get("taints", ())
        if len(taints) > _MOST_TAINTS:
            raise BadDocument(f"{path} has more than {_MOST_TAINTS} taints")
        quantities = status.get("allocatable") or status.get("capacity", {})
        self._quantities += len(quantities)
        if self._quantities > _MOST_QUANTITIES:
            raise BadDocument(f"the nodes hold more than {_MOST_QUANTITIES:,} quantities")
        notes = [node["metadata"].get(key) for key in ("labels", "annotations")]
        self._text += len(orjson.dumps([notes, taints, quantities]))
        if self._text > _MOST_TEXT:
            raise BadDocument(
                f"the nodes' labels, annotations and taints are larger than {_MOST_TEXT // 2**20} MiB"
            )
