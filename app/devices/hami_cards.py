"""The cards that HAMi's plugin publishes on a node, in all three of its formats."""

from collections.abc import Sequence
from typing import Any

import orjson

from app.devices.cards import Card, Links
from app.devices.hami_mig import read_profiles
from app.devices.indexed import MOST_CARDS
from app.devices.mig import Instances
from app.model.scalars import go_bool, go_int
from app.model.shared import shared

_JSON_FIELDS = {"id": str, "count": int, "devmem": int, "devcore": int, "type": str, "numa": int}
_JSON_FIELDS |= {"health": bool, "index": int, "mode": str}
_LARGEST = 2**31 - 1


def read_register(text: str, cordoned: Sequence[str]) -> tuple[Card, ...]:
    """Raises ValueError if any part is unreadable, as HAMi does."""
    records = _from_json(text) if text.lstrip().startswith("[") else _from_text(text)
    ids, indices = [r["id"] for r in records], [r["index"] for r in records]
    if not all(ids) or len(set(ids)) < len(ids) or len(ids) > MOST_CARDS:
        raise ValueError("its cards do not each have an id of their own")
    if not all(0 <= r[name] <= _LARGEST for r in records for name in ("count", "devmem", "devcore", "index")):
        raise ValueError("a number is out of range")
    numbered = len(set(indices)) == len(indices)  # the oldest format has no index
    return tuple(sorted(_card(record, numbered, cordoned) for record in records))


def read_links(text: str | None, cards: Sequence[Card]) -> Links:
    """From the published scores; without them, cards of one NUMA node are closer than others."""
    try:
        scores = {entry["uuid"]: entry["score"] for entry in orjson.loads(text or "[]")}
        links = tuple(tuple(int(scores.get(a.id, {}).get(b.id, 0)) for b in cards) for a in cards)
    except (ValueError, TypeError, KeyError, AttributeError):
        links = ()
    if not any(map(any, links)):
        several = len({card.numa for card in cards}) > 1
        links = tuple(tuple(int(a.numa == b.numa) for b in cards) for a in cards) if several else ()
    return shared(links)


def _from_json(text: str) -> list[dict[str, Any]]:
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
        records.append(record | {"migProfiles": given.get("migProfiles")})
    return records


def _from_text(text: str) -> list[dict[str, Any]]:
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


def _card(record: dict[str, Any], numbered: bool, cordoned: Sequence[str]) -> Card:
    instances, closed = _instances(record.get("migProfiles")) if record["mode"] == "mig" else ((), "")
    if "nvidia" not in record["type"].lower():
        closed = "not an NVIDIA card"
    elif not record["devmem"]:  # the limiter would read a grant of 0 as no limit
        closed = "its memory is unknown"
    elif record["id"] in cordoned:
        closed = "cordoned"
    return Card(
        shared(record["id"]),
        memory=record["devmem"],
        cores=record["devcore"],
        slots=record["count"],
        healthy=record["health"],
        model=shared(record["type"]),
        mode=shared(record["mode"] or "hami-core"),
        driver_index=record["index"] if numbered else None,
        closed=closed,
        numa=record["numa"],
        instances=instances,
    )


def _instances(profiles: object) -> tuple[Instances, str]:
    """Or why there are none."""
    if not profiles:
        return (), "it is in MIG mode but lists no migProfiles; dynamic MIG needs HAMi 2.10 or later"
    try:
        return read_profiles(profiles), ""
    except ValueError as error:
        return (), f"its MIG profiles cannot be read: {error}"
