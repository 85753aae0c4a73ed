"""Brings news of pods into the store, and lets the oldest go. Each call runs under the writers' lock."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence

from sqlalchemy import ColumnElement, Connection, delete, insert, or_, select

from app.history.database import upsert
from app.history.endings import DISRUPTED, VANISHED
from app.history.periods import DAY
from app.history.runs import Run, ran_together, resumes, run_of
from app.history.schema import DAYS, NAMES, RUNS, STAYS
from app.history.stays import Sighting, Stay, merged
from app.history.usage import Sums
from app.history.watches import forget_watches, last_watched

SELECT_STAYS = select(*(STAYS.c[name] for name in Stay._fields))
SELECT_RUNS = select(*(RUNS.c[name] for name in Run._fields))

_AT_ONCE = 1000


def write(connection: Connection, sightings: Sequence[Sighting], kept_since: int) -> None:
    known = {stay.uid: stay for stay in _stays(connection, STAYS.c.uid.in_([s.uid for s, _ in sightings]))}
    vouched, sums = last_watched(connection), Sums(kept_since)
    changed, fresh = list[Stay](), list[Sighting]()
    for sighting in sightings:
        news = sighting.stay
        if old := known.get(news.uid):
            if old.end is None and news.end is not None and not news.is_exact:
                news = news._replace(end=max(news.end, vouched))
            if (new := merged(old, news)) != old:
                changed.append(new)
                sums.follow(old, new)
        elif news.end is None or news.end >= kept_since:
            fresh.append(sighting)
            sums.follow(None, news)
    if changed or fresh:
        _write_with_runs(connection, changed, [stay for stay, _ in fresh])
        sums.write(connection)
    if names := [
        {"uid": stay.uid, "name": name, "namespace": stay.namespace, "start": stay.start}
        for stay, names in fresh
        for name in names
    ]:
        connection.execute(insert(NAMES), names)


def close_vanished(
    connection: Connection, existing: Container[str], version: int, surely_before: int, kept_since: int
) -> None:
    """Ends the stays of pods that went while nobody watched, at the last time that somebody did.

    `existing` is as of `version`. Another replica may have written newer pods, which are left alone.
    Those that started `surely_before` are not newer, even if the versions have begun anew with a new etcd.
    """
    is_older = or_(STAYS.c.version <= version, STAYS.c.start < surely_before)
    going = connection.scalars(select(STAYS.c.uid).where(STAYS.c.end.is_(None), is_older))
    gone = [uid for uid in going if uid not in existing]
    for at in range(0, len(gone), _AT_ONCE):
        stays = _stays(connection, STAYS.c.uid.in_(gone[at : at + _AT_ONCE]))
        ended = (stay._replace(end=stay.told_at or 0, is_exact=False, **VANISHED._asdict()) for stay in stays)
        write(connection, [Sighting(stay, ()) for stay in ended], kept_since)


def prune(connection: Connection, before: int, most_ended: int | None) -> bool:
    """Drops some of what ended before then, or beyond so many pods. Returns whether more is left."""
    if most_ended is not None:
        newest = select(STAYS.c.end).where(STAYS.c.end.is_not(None)).order_by(STAYS.c.end.desc())
        last_dropped = connection.scalar(newest.offset(most_ended).limit(1))
        before = before if last_dropped is None else max(before, last_dropped + 1)
    forget_watches(connection, before)  # first, so that no answer claims to know of what is half gone
    connection.execute(delete(DAYS).where(DAYS.c.day <= before - DAY))
    old = connection.execute(
        select(STAYS.c.uid, STAYS.c.run).where(STAYS.c.end < before).limit(_AT_ONCE)
    ).all()
    if old:
        uids, runs = zip(*old, strict=True)
        connection.execute(delete(STAYS).where(STAYS.c.uid.in_(uids)))
        connection.execute(delete(NAMES).where(NAMES.c.uid.in_(uids)))
        connection.execute(delete(RUNS).where(RUNS.c.id.in_(runs), RUNS.c.end < before))
    return len(old) == _AT_ONCE


def _write_with_runs(connection: Connection, changed: list[Stay], fresh: list[Stay]) -> None:
    runs = _runs(connection, RUNS.c.id.in_({stay.run for stay in changed})) if changed else {}
    runs |= _gangs_beside(connection, fresh)
    members: defaultdict[str, dict[str, Stay]] = defaultdict(dict)  # by run and UID
    gangs = [run.id for run in runs.values() if run.gang_key]
    for stay in (*(_stays(connection, STAYS.c.run.in_(gangs)) if gangs else ()), *changed):
        members[stay.run][stay.uid] = stay
    stays = [*changed, *_sort_into_runs(fresh, runs.values(), members)]
    now = {run: run_of(list(members[run].values()), runs.get(run)) for run in {stay.run for stay in stays}}
    _link_to_evicted(connection, now, [run for run in now.values() if run.id not in runs])
    upsert(connection, STAYS, [stay._asdict() for stay in stays])
    upsert(connection, RUNS, [run._asdict() for run in now.values()])


def _gangs_beside(connection: Connection, fresh: Sequence[Stay]) -> dict[str, Run]:
    """The runs that these pods may be joining."""
    if not (joining := [stay for stay in fresh if stay.gang_key]):
        return {}
    return _runs(
        connection,
        RUNS.c.lineage.in_({stay.lineage for stay in joining}),
        RUNS.c.gang_key.in_({stay.gang_key for stay in joining}),
        or_(RUNS.c.end.is_(None), RUNS.c.end >= min(stay.start for stay in joining)),
    )


def _sort_into_runs(
    fresh: Iterable[Stay], runs: Iterable[Run], members: defaultdict[str, dict[str, Stay]]
) -> list[Stay]:
    """Adds each to `members` as well."""
    of_gang, placed = defaultdict[str, list[str]](list), []
    for known in runs:
        of_gang[known.gang_key].append(known.id)
    for stay in sorted(fresh, key=lambda stay: (stay.start, stay.submit, stay.uid)):
        beside = (each for run in of_gang[stay.gang_key] for each in members[run].values())
        fellow = next((each for each in beside if ran_together(stay, each)), None) if stay.gang_key else None
        stay = stay._replace(run=fellow.run if fellow else stay.uid)
        if not fellow:
            of_gang[stay.gang_key].append(stay.run)
        members[stay.run][stay.uid] = stay
        placed.append(stay)
    return placed


def _link_to_evicted(connection: Connection, now: dict[str, Run], begun: Collection[Run]) -> None:
    """Each run that has begun goes on with the job of an evicted one, if there is one. Changes `now`."""
    if not begun:
        return
    lineages = RUNS.c.lineage.in_({run.lineage for run in begun})
    stored = _runs(connection, lineages, RUNS.c.outcome.in_(list(map(str, DISRUPTED))), ~RUNS.c.is_resumed)
    evicted = defaultdict[str, list[Run]](list)
    for run in sorted((stored | now).values(), key=lambda run: -(run.stopped or 0)):
        if run.outcome in DISRUPTED:
            evicted[run.lineage].append(run)
    for run in sorted(begun, key=lambda run: (run.start, run.submit, run.id)):
        latest = (now.get(each.id, each) for each in evicted[run.lineage])
        if earlier := next((each for each in latest if resumes(run, each)), None):
            now[earlier.id] = earlier._replace(is_resumed=True)
            now[run.id] = now[run.id]._replace(job=earlier.job)


def _stays(connection: Connection, *where: ColumnElement[bool]) -> list[Stay]:
    return list(map(Stay._make, connection.execute(SELECT_STAYS.where(*where))))


def _runs(connection: Connection, *where: ColumnElement[bool]) -> dict[str, Run]:
    return {row.id: Run._make(row) for row in connection.execute(SELECT_RUNS.where(*where))}
