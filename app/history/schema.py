"""The tables as the code uses them. A change here needs a step in `migrations/`, which a test checks."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, MetaData, Table, Text

VERSION = "1"
VERSION_TABLE = "berth_schema"

METADATA = MetaData()


def _columns(kind: type, *names: str, nullable: bool = False) -> list[Column[object]]:
    return [Column(name, kind, nullable=nullable) for name in names]


# The fields of `Stay`.
STAYS = Table(
    "berth_stays",
    METADATA,
    Column("uid", Text, primary_key=True),
    *_columns(Text, "run", "namespace", "name", "node", "queue", "pool", "owner", "lineage"),
    *_columns(Text, "gang", "gang_key", "devices", "outcome", "reason", "why"),
    *_columns(Double, "cpu", "gpus"),
    *_columns(BigInteger, "priority", "limit", "submit", "start", "charged_since", "seen"),
    *_columns(BigInteger, "version", "evidence"),
    *_columns(BigInteger, "told_at", "end", nullable=True),
    *_columns(Boolean, "is_exact"),
    Index("berth_stays_by_run", "run"),
    Index("berth_stays_by_end", "end", "charged_since"),
)

# The fields of `Run`, worked out anew whenever one of its stays changes.
RUNS = Table(
    "berth_runs",
    METADATA,
    Column("id", Text, primary_key=True),
    *_columns(Text, "job", "lineage", "gang_key", "namespace", "name", "owner", "queue", "pool", "nodes"),
    *_columns(Text, "outcome", "reason", "why"),
    *_columns(Double, "gpus", "cpu"),
    *_columns(BigInteger, "priority", "pods", "limit", "submit", "start"),
    *_columns(BigInteger, "stopped", "end", nullable=True),
    *_columns(Boolean, "is_exact", "is_resumed"),
    Index("berth_runs_by_start", "start", "id", "end"),
    Index("berth_runs_by_namespace", "namespace", "start"),
    Index("berth_runs_by_queue", "queue", "end"),
    Index("berth_runs_by_lineage", "lineage", "outcome"),
)

# The pods that explain finds under a name such as job/train.
NAMES = Table(
    "berth_names",
    METADATA,
    Column("uid", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    *_columns(Text, "namespace"),
    *_columns(BigInteger, "start"),
    Index("berth_names_by_name", "namespace", "name", "start"),
)

# The device time of stays that have ended, by the first second of each day in UTC.
DAYS = Table(
    "berth_days",
    METADATA,
    Column("day", BigInteger, primary_key=True),
    *(Column(name, Text, primary_key=True) for name in ("queue", "namespace", "pool", "resource")),
    *_columns(Double, "seconds"),
)

# The periods of which the store has been told everything. They do not overlap.
WATCHES = Table(
    "berth_watches",
    METADATA,
    Column("start", BigInteger, primary_key=True, autoincrement=False),
    *_columns(BigInteger, "end"),
)
