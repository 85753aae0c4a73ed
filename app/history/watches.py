"""The periods in which some Berth watched the cluster, and told the store all that it saw."""

from sqlalchemy import Connection, delete, func, insert, select, update

from app.history.periods import Period
from app.history.schema import WATCHES


def note_watch(connection: Connection, period: Period, goes_on: bool) -> bool:
    touching = (WATCHES.c.end >= period.start, WATCHES.c.start <= period.end)
    known = [Period(*row) for row in connection.execute(select(WATCHES).where(*touching))]
    if goes_on and not any(each.start <= period.start for each in known):
        return False
    start, end = min(each.start for each in (period, *known)), max(each.end for each in (period, *known))
    connection.execute(delete(WATCHES).where(*touching))
    connection.execute(insert(WATCHES).values(start=start, end=end))
    return True


def last_watched(connection: Connection) -> int:
    """The stays that have no end were still going then."""
    return connection.scalar(select(func.max(WATCHES.c.end))) or 0


def watched(connection: Connection) -> list[Period]:
    return [Period(*row) for row in connection.execute(select(WATCHES).order_by(WATCHES.c.start))]


def forget_watches(connection: Connection, before: int) -> None:
    connection.execute(delete(WATCHES).where(WATCHES.c.end <= before))
    connection.execute(update(WATCHES).where(WATCHES.c.start < before).values(start=before))
