"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "berth_stays",
        Column("uid", Text, primary_key=True),
        Column("run", Text, nullable=False),
        Column("namespace", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("node", Text, nullable=False),
        Column("queue", Text, nullable=False),
        Column("pool", Text, nullable=False),
        Column("owner", Text, nullable=False),
        Column("lineage", Text, nullable=False),
        Column("gang", Text, nullable=False),
        Column("gang_key", Text, nullable=False),
        Column("devices", Text, nullable=False),
        Column("outcome", Text, nullable=False),
        Column("reason", Text, nullable=False),
        Column("why", Text, nullable=False),
        Column("cpu", Double, nullable=False),
        Column("gpus", Double, nullable=False),
        Column("priority", BigInteger, nullable=False),
        Column("limit", BigInteger, nullable=False),
        Column("submit", BigInteger, nullable=False),
        Column("start", BigInteger, nullable=False),
        Column("charged_since", BigInteger, nullable=False),
        Column("seen", BigInteger, nullable=False),
        Column("version", BigInteger, nullable=False),
        Column("evidence", BigInteger, nullable=False),
        Column("told_at", BigInteger),
        Column("end", BigInteger),
        Column("is_exact", Boolean, nullable=False),
    )
    op.create_index("berth_stays_by_end", "berth_stays", ["end", "charged_since"])
    op.create_index("berth_stays_by_run", "berth_stays", ["run"])
    op.create_table(
        "berth_runs",
        Column("id", Text, primary_key=True),
        Column("job", Text, nullable=False),
        Column("lineage", Text, nullable=False),
        Column("gang_key", Text, nullable=False),
        Column("namespace", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("owner", Text, nullable=False),
        Column("queue", Text, nullable=False),
        Column("pool", Text, nullable=False),
        Column("nodes", Text, nullable=False),
        Column("outcome", Text, nullable=False),
        Column("reason", Text, nullable=False),
        Column("why", Text, nullable=False),
        Column("gpus", Double, nullable=False),
        Column("cpu", Double, nullable=False),
        Column("priority", BigInteger, nullable=False),
        Column("pods", BigInteger, nullable=False),
        Column("limit", BigInteger, nullable=False),
        Column("submit", BigInteger, nullable=False),
        Column("start", BigInteger, nullable=False),
        Column("stopped", BigInteger),
        Column("end", BigInteger),
        Column("is_exact", Boolean, nullable=False),
        Column("is_resumed", Boolean, nullable=False),
    )
    op.create_index("berth_runs_by_lineage", "berth_runs", ["lineage", "outcome"])
    op.create_index("berth_runs_by_namespace", "berth_runs", ["namespace", "start"])
    op.create_index("berth_runs_by_queue", "berth_runs", ["queue", "end"])
    op.create_index("berth_runs_by_start", "berth_runs", ["start", "id", "end"])
    op.create_table(
        "berth_names",
        Column("uid", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("namespace", Text, nullable=False),
        Column("start", BigInteger, nullable=False),
    )
    op.create_index("berth_names_by_name", "berth_names", ["namespace", "name", "start"])
    op.create_table(
        "berth_days",
        Column("day", BigInteger, primary_key=True),
        Column("queue", Text, primary_key=True),
        Column("namespace", Text, primary_key=True),
        Column("pool", Text, primary_key=True),
        Column("resource", Text, primary_key=True),
        Column("seconds", Double, nullable=False),
    )
    op.create_table(
        "berth_watches",
        Column("start", BigInteger, primary_key=True, autoincrement=False),
        Column("end", BigInteger, nullable=False),
    )
