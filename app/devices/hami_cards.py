"""The cards that HAMi's plugins publish on a node, in all three of their formats."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import orjson

from app.devices.cards import Card, Links
from app.devices.indexed import MOST_CARDS
from app.model.scalars import go_bool, go_int
from app.model.shared import shared

_JSON_FIELDS = {"id": str, "count": int, "devmem": int, "devcore": int, "type": str, "numa": int}
_JSON_FIELDS |= {"health": bool, "index": int, "mode": str}
_LARGEST = 2**31 - 1

Record = dict[str, Any]  # one card, by the names of the JSON format


def read_register(text: str) -> list[Record]:
    """In the order of their ids. Raises ValueError if any part is unreadable, as HAMi does."""
    records = _from_json(text) if text.lstrip().startswith("[") else _from_text(text)
    ids, indices = [r["id"] for r in records], [r["index"] for r in records]
    if not all(ids) or len(set(ids)) < len(ids) or len(ids) > MOST_CARDS:
        raise ValueError("its cards do not each have an id of their own")
    if not all(0 <= r[name] <= _LARGEST for r in records for name in ("count", "devmem", "devcore", "index")):
        raise ValueError("a number is out of range")
    if len(set(indices)) < len(indices):  # the oldest format has no index
        records = [record | {"index": None} for record in records]
    return sorted(records, key=itemgetter("id"))


def plain_card(record: Record) -> Card:
    return Card(
        shared(record["id"]),
        memory=record["devmem"],
        cores=record["devcore"],
        slots=record["count"],
        healthy=record["health"],
        model=shared(record["type"]),
        mode=shared(record["mode"] or "hami-core"),
        driver_index=record["index"],
        closed="" if record["devmem"] else "its memory is unknown",  # a limiter would read 0 as no limit
        numa=record["numa"],
    )


def read_links(text: str | None, cards: Sequence[Card]) -> Links:
    """From the published scores; without them, cards of one NUMA node are closer than others."""
    try:
        scores = {entry["uuid"]: entry["score"] for entry in orjson.loads(text or "[]")}
        links = tuple(tuple(int(scores.get(a.id, {}).get(b.id, 0)) for b in cards) for a in cards)
    except (ValueError, TypeError, KeyError, AttributeError):
        links = ()
    return shared(links) if any(map(any, links)) else numa_links(cards)


def numa_links(cards: Sequence[Card]) -> Links:
    if len({card.numa for card in cards}) < 2:
        return ()
    return shared(tuple(tuple(int(a.numa == b.numa) for b in cards) for a in cards))


def _from_json(text: str) -> list[Record]:
    """Zero values are left out, so a card without `health` is unhealthy."""
    records = []
    for given in orjson.loads(text):
        if not isinstance(given, dict):
            raise ValueError("a card is not an object")
        record = {
            name: kind() if given.get(name) is None else given[name] for name, kind in _JSON_FIELDS.items()
        }
        if wrong := [name for name, kind in _JSON_FIELDS.items() if type(record[name]) is not kind]:
            raise ValueError(f"{wrong[0]} has the wrong type")
        records.append(given | record)
    return records


def _from_text(text: str) -> list[Record]:
    if ":" not in text:
        raise ValueError("it is neither JSON nor a list of records that end in a colon")
    records = []
    for fields in (piece.split(",") for piece in text.split(":") if piece):
        if len(fields) not in (7, 9):
            raise ValueError(f"a record has {len(fields)} fields, not 7 or 9")
        readers: dict[type, Any] = {str: str, int: go_int, bool: go_bool}
        pairs = zip(_JSON_FIELDS.items(), [*fields, "0", ""], strict=False)
        record = {name: readers[kind](field) for (name, kind), field in pairs}
        if wrong := [name for name, value in record.items() if value is None]:
            raise ValueError(f"{wrong[0]} cannot be read")
        records.append(record)
    return records
