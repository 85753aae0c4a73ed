"""What each informer feeds."""

from collections.abc import Callable, Set
from dataclasses import dataclass, field

from app.history.recorder import Recorder
from app.ledger.blind_spots import NODES, PODS
from app.ledger.intake import put_node, put_pod
from app.ledger.ledger import Ledger
from app.ledger.reader import Reader
from app.model.shared import Json


@dataclass(frozen=True)
class NodeSink:
    ledger: Ledger
    reader: Reader

    def upsert(self, obj: Json) -> None:
        put_node(self.ledger, self.reader, obj["metadata"]["name"], obj)

    def delete(self, obj: Json) -> None:
        put_node(self.ledger, self.reader, obj["metadata"]["name"], None)

    def retain(self, uids: Set[str], version: int) -> None:
        self.ledger.retain_nodes(uids)
        self.ledger.blind_spots.retain(NODES, uids)


@dataclass
class PodSink:
    ledger: Ledger
    reader: Reader
    recorder: Recorder | None = None  # it needs what the ledger does not keep: how a pod has ended

    def upsert(self, obj: Json) -> None:
        if self.recorder:
            self.recorder.saw(obj)
        put_pod(self.ledger, self.reader, obj)

    def delete(self, obj: Json) -> None:
        if self.recorder:
            self.recorder.saw(obj, is_deleted=True)
        put_pod(self.ledger, self.reader, obj, is_deleted=True)

    def retain(self, uids: Set[str], version: int) -> None:
        if self.recorder:
            self.recorder.retain(uids)
        self.ledger.retain_pods(uids, version)
        self.ledger.blind_spots.retain(PODS, uids)


@dataclass(frozen=True)
class NamedSink:
    """For a kind that is looked up by name. `store` takes a namespace, a name, and the object or None."""

    store: Callable[[str, str, Json | None], None]
    listed: Callable[[], None] = lambda: None
    _uids: dict[tuple[str, str], str] = field(default_factory=dict)

    def upsert(self, obj: Json) -> None:
        self._uids[_name_of(obj)] = obj["metadata"]["uid"]
        self.store(*_name_of(obj), obj)

    def delete(self, obj: Json) -> None:
        self._uids.pop(_name_of(obj), None)
        self.store(*_name_of(obj), None)

    def retain(self, uids: Set[str], version: int) -> None:
        for name in [name for name, uid in self._uids.items() if uid not in uids]:
            del self._uids[name]
            self.store(*name, None)
        self.listed()


def _name_of(obj: Json) -> tuple[str, str]:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
