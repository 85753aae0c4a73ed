"""What each informer feeds."""

from collections.abc import Set
from dataclasses import dataclass

from app.ledger.ledger import Ledger
from app.ledger.reader import Reader
from app.model.shared import Json


@dataclass(frozen=True)
class NodeSink:
    ledger: Ledger
    reader: Reader

    def upsert(self, obj: Json) -> None:
        self.ledger.put_node(self.reader.offer(obj))

    def delete(self, obj: Json) -> None:
        self.ledger.drop_node(obj["metadata"]["name"])

    def retain(self, uids: Set[str], version: int) -> None:
        self.ledger.retain_nodes(uids)


@dataclass(frozen=True)
class PodSink:
    ledger: Ledger
    reader: Reader

    def upsert(self, obj: Json) -> None:
        self.ledger.put_pod(self.reader.task(obj))

    def delete(self, obj: Json) -> None:
        self.ledger.drop_pod(obj["metadata"]["uid"])

    def retain(self, uids: Set[str], version: int) -> None:
        self.ledger.retain_pods(uids, version)
