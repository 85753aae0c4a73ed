"""The history's store, in SQLite and in a real PostgreSQL."""

import random
import sqlite3
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Timer

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, event, func, inspect, select, text

from app.builders.batch_objects import QUEUE_NAME, a_gang, a_job
from app.builders.objects import GPU, whole_node, whole_pod
from app.history.address import MEMORY, read_address
from app.history.answers import RunQuery
from app.history.errors import StoreError
from app.history.periods import DAY, HOUR, Period
from app.history.schema import METADATA, VERSION_TABLE
from app.history.store import Store
from app.lab.process import free_port
from tests.bench.history import a_month
from tests.local.recorded import ALWAYS, Recorded
from tests.unit.world import START

YEAR = 365 * DAY


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request, tmp_path):
    if request.param == "sqlite":
        return read_address(f"sqlite:///{tmp_path / 'history.db'}")
    return read_address(request.getfixturevalue("postgresql").new_database())


@pytest.fixture
def open_store(address):
    opened = []
    yield lambda retention=YEAR: opened.append(Store(address, retention)) or opened[-1]
    for store in opened:
        store.close()


@pytest.fixture
def sql(address):
    engine = create_engine(address.url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        yield connection
    engine.dispose()


def test_the_migrations_make_the_schema_also_if_replicas_start_at_once(open_store, sql):
    with ThreadPoolExecutor(3) as pool:
        assert (
            list(pool.map(lambda store: store.stays("a", "b"), [open_store() for _ in range(3)])) == [[]] * 3
        )
    assert (
        compare_metadata(MigrationContext.configure(sql, opts={"version_table": VERSION_TABLE}), METADATA)
        == []
    )
    for name, table in METADATA.tables.items():  # which Alembic does not compare
        assert inspect(sql).get_pk_constraint(name)["constrained_columns"] == table.primary_key.columns.keys()


@pytest.mark.parametrize("address", ["sqlite"], indirect=True)
def test_a_new_file_that_another_replica_has_locked_is_waited_for(open_store, tmp_path):
    with closing(sqlite3.connect(tmp_path / "history.db", check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        Timer(0.3, other.rollback).start()
        assert open_store().stays("a", "b") == []


def test_a_newer_schema_is_refused_and_left_alone(open_store, sql):
    running = open_store()
    running.note_watch(Period(1, 2))
    sql.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '99'"))
    for store in (running, open_store()):
        with pytest.raises(StoreError, match="version 99, from a newer Berth"):
            store.note_watch(Period(2, 3))
    assert sql.execute(select(METADATA.tables["berth_watches"])).all() == [(1, 2)]


def test_usage_is_the_sum_of_the_pods_whoever_tells_what_and_how_often(open_store):
    draw, now, replicas = random.Random(1), START + 1234, [open_store(), open_store()]
    told = list(a_month(300, now))
    told = [
        each._replace(stay=each.stay._replace(end=None)) if at % 20 == 0 else each
        for at, each in enumerate(told)
    ]
    going = [each._replace(stay=each.stay._replace(end=None)) for each in told]
    guessed = [
        each._replace(stay=each.stay._replace(end=each.stay.start + draw.randrange(DAY), is_exact=False))
        for each in told[:200]
        if each.stay.end
    ]

    def tell(store):
        accounts = [told, going, guessed, told]
        random.Random(replicas.index(store)).shuffle(accounts)
        for account in accounts:
            for at in range(0, len(account), 100):
                store.tell(account[at : at + 100], now)

    replicas[0].stays("", "")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(tell, replicas))
    replicas[0].note_watch(Period(now - 31 * DAY, now))

    def seconds(stay, since, until):
        return stay.gpus * max(min(stay.end or now, until) - max(stay.start, since), 0)

    midnight = now // DAY * DAY
    bounds = [
        now,
        midnight,
        midnight - 9 * DAY,
        *(now - draw.randrange(31 * DAY) for _ in range(4)),
        now - 99,
    ]
    for since, until in ((a, b) for a in bounds for b in bounds if a < b):
        expected = Counter()
        for stay, _ in told:
            expected[stay.pool, GPU] += seconds(stay, since, until)
        assert +Counter(replicas[1].usage(Period(since, until), "pool", now)[1]) == +expected
    for since, step in ((now - 3 * DAY, HOUR), (now - 20 * DAY, DAY)):
        bars = sum(
            map(Counter, replicas[1].usage_over_time(Period(since, now), step, now)[1].values()), Counter()
        )
        starts = range(since // step * step, now, step)
        assert bars == {at: sum(seconds(s, max(at, since), at + step) for s, _ in told) for at in starts}


@pytest.mark.parametrize("oldest_first", [True, False])
def test_pages_give_each_run_of_the_period_once(open_store, oldest_first):
    store, period = open_store(), Period(START - 20 * DAY, START - 5 * DAY)
    # Several start in the same second, as a page ends.
    told = [s._replace(stay=s.stay._replace(start=s.stay.start // DAY * DAY)) for s in a_month(200, START)]
    store.tell(told, START)
    query, found = RunQuery(period, limit=7, oldest_first=oldest_first), []
    while page := store.runs(query, START)[1]:
        found += page
        query = query._replace(after=(page[-1].start, page[-1].id))
    within = [stay for stay, _ in told if stay.end >= period.start and stay.start <= period.end]
    assert sorted(run.id for run in found) == sorted(stay.uid for stay in within)
    assert [run.start for run in found] == sorted((stay.start for stay in within), reverse=not oldest_first)


def test_a_search_finds_an_ended_pod_however_many_have_ended_since(open_store):
    store, told = open_store(), list(a_month(20, START))
    store.tell(told, START)
    oldest = min((stay for stay, _ in told), key=lambda stay: stay.end)
    words = [f"{oldest.namespace}/{oldest.name}".upper() + " ", oldest.outcome]
    assert [stay.uid for stay in store.latest_ended(1, words)] == [oldest.uid]
    assert store.latest_ended(1, ["%"]) == store.latest_ended(1, ["\0"]) == []


def test_what_is_past_its_retention_goes_and_answers_say_so(open_store, sql):
    world = Recorded(open_store(retention=2 * DAY), whole_node("n"), *a_gang("g", 2), *a_job("j", 2))
    world.after(DAY).finish("g-0", "j-0").after(5 * DAY).write()
    now = int(world.now)
    assert not world.store.prune(now)
    known, used = world.store.usage(ALWAYS, "queue", now)
    assert known.period.start == (now - 2 * DAY) // DAY * DAY
    assert used == {("default", GPU): 2 * (now - known.period.start)}
    assert world.store.stays("default", "pod/j-0") == []
    assert world.finish("g-1", "j-1").runs("name", "pods", "duration") == [
        ("g", 2, 6 * DAY),
        ("j-1", 1, 6 * DAY),
    ]

    world.store.prune(now + 4 * DAY)
    assert {sql.scalar(select(func.count()).select_from(table)) for table in METADATA.tables.values()} == {0}


def test_memory_keeps_only_so_many_pods_and_knows_only_since_the_rest():
    store, told = Store(MEMORY, YEAR, most_in_memory=10), list(a_month(100, START))
    store.tell(told, START)
    store.note_watch(Period(START - 40 * DAY, START))
    store.prune(START)
    known, runs = store.runs(RunQuery(ALWAYS), START)
    assert {run.id for run in runs} == {stay.uid for stay, _ in told if stay.end >= known.period.start}
    assert len(runs) == 10


def test_only_pods_that_this_replica_must_have_heard_of_count_as_gone(open_store):
    store, (first, *_) = open_store(), a_month(1, START)
    stays = {"gone": (5, 100), "there": (5, 100), "newer": (9, 100), "of an earlier etcd": (9, 5000)}
    for uid, (version, age) in stays.items():
        stay = first.stay._replace(
            uid=uid, version=version, start=START - age, charged_since=START - age, end=None
        )
        store.tell([first._replace(stay=stay._replace(outcome="running", evidence=0))], START)
    store.note_watch(Period(START - 6000, START - 60))
    store.close_vanished({"there"}, 7, START)
    ended = {run.id: (run.outcome, run.end) for run in store.runs(RunQuery(ALWAYS), START)[1] if run.end}
    assert ended == dict.fromkeys(["gone", "of an earlier etcd"], ("unknown", START - 60))


def test_any_text_is_stored_and_asked_for_as_text(open_store):
    odd = "\0'; DROP TABLE berth_runs; -- %s :x " + "".join(
        map(chr, random.Random(0).sample(range(0x4E00, 0x9FFF), 5000))
    )
    pod = a_gang(odd, 1, node="n", minimum=2, annotations={QUEUE_NAME: odd})[0]
    pod["metadata"]["name"] = "p"
    world = Recorded(open_store(), whole_node("n"), pod, whole_pod("plain")).after(10)
    assert len(world.runs("name")) == 2
    assert [run.id for run in world.store.runs(RunQuery(ALWAYS, queues=(odd,)), START)[1]] == ["p"]


def test_a_full_file_takes_nothing_by_halves(tmp_path):
    address, told = read_address(f"sqlite:///{tmp_path / 'history.db'}"), list(a_month(300, START))
    full = Store(address, YEAR)
    event.listen(
        full._database._engine, "connect", lambda made, _: made.execute("PRAGMA max_page_count = 40")
    )
    with pytest.raises(StoreError, match="disk is full"):
        full.tell(told, START)
    assert full.runs(RunQuery(ALWAYS), START)[1] == []
    (roomy := Store(address, YEAR)).tell(told, START)
    assert len(roomy.runs(RunQuery(ALWAYS), START)[1]) == 300


@pytest.mark.parametrize("is_up", [True, False], ids=["refused", "down"])
@pytest.mark.parametrize("form", ["berth:s3cr%40t@{}/postgres", "berth@{}/postgres?password=s3cr%40t"])
def test_an_error_has_no_password(postgresql, is_up, form):
    address = read_address(
        "postgresql://" + form.format(f"127.0.0.1:{postgresql.port if is_up else free_port()}")
    )
    with pytest.raises(StoreError, match="authentication failed" if is_up else "refused") as raised:
        Store(address, YEAR).stays("a", "b")
    assert raised.value.__context__ is None
    assert "s3cr" not in f"{address} {''.join(traceback.format_exception(raised.value))}"
