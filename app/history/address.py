"""The URL of a store. Its password is kept out of all that Berth says."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

_FORMS = "use sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE"
_POSTGRESQL = ("postgresql", "postgres", "postgresql+psycopg")
_HIDDEN = "***"


@dataclass(frozen=True)
class Address:
    url: URL = field(repr=False)
    shown: str

    @property
    def is_sqlite(self) -> bool:
        return self.url.get_backend_name() == "sqlite"

    @property
    def is_memory(self) -> bool:
        return self.is_sqlite and not self.url.database

    def scrubbed(self, text: str) -> str:
        """A driver's error may quote what it was given."""
        in_query = (values for key, values in self.url.normalized_query.items() if "password" in key)
        for secret in filter(None, [self.url.password, *(value for each in in_query for value in each)]):
            text = text.replace(secret, _HIDDEN).replace(quote(secret, safe=""), _HIDDEN)
        return text


MEMORY = Address(make_url("sqlite://"), "memory")


def read_address(text: str) -> Address:
    """Raises a ValueError that names the URL. A Secret's value often ends in a line break."""
    shown = without_password(text := text.strip())
    try:
        url: URL | None = make_url(text)
    except (ArgumentError, ValueError):
        url = None  # their words may quote the password, so the error is not chained
    if flaw := _flaw(url):
        raise ValueError(f"{shown!r} {flaw}")
    assert url
    return Address(url if url.drivername == "sqlite" else url.set(drivername="postgresql+psycopg"), shown)


def without_password(text: str) -> str:
    """Also of a text that is no URL, so it hides whatever might be one."""
    text = re.sub(r"(?is)(pass(?:word|wd)?\s*=|pwd\s*=).*", rf"\1{_HIDDEN}", text)
    scheme = found[0] if (found := re.match(r"[\w+.-]*:/+", text)) else ""
    user, colon, rest = text.removeprefix(scheme).partition(":")
    if "@" in rest:
        rest = f"{_HIDDEN}@{rest.rpartition('@')[2]}"
    elif colon and not (re.match(r"\d{1,5}(/|$)", rest) or user.startswith("[") or "@" in user):
        rest = _HIDDEN  # the host may have been left out
    return scheme + user + colon + rest


def _flaw(url: URL | None) -> str:
    if url is None:
        return f"is not a URL; {_FORMS}"
    if url.drivername == "sqlite":
        return _flaw_of_file(url)
    if url.drivername not in _POSTGRESQL:
        return f"names a kind of database that Berth does not know; {_FORMS}"
    if "@" in (url.host or "") + (url.database or ""):
        return "has more than one @; write one in a password as %40"
    if url.port is not None and not 0 < url.port < 65_536:
        return "has a port that is not between 1 and 65535"
    if not (url.host or url.query.get("host")):
        return f"names no host; {_FORMS}"
    from psycopg import pq  # it takes a while to load, and SQLite does without it

    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    if not known.issuperset(url.query):
        return "has an option after its ? that PostgreSQL does not know"
    return ""


def _flaw_of_file(url: URL) -> str:
    if url.host or url.username or url.query or url.database in (None, "", ":memory:"):
        return "is not of the form sqlite:///FILE; an absolute path makes it four slashes"
    file = Path(url.database or "").absolute()
    if file.is_dir():
        return "names a folder, and not a file in it"
    return "" if file.parent.is_dir() else f"is in the folder {file.parent}, which does not exist"
