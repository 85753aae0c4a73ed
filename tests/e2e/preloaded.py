"""What the fork server does once, so that no forked `berth` has to."""

import gc
from importlib import import_module

gc.set_threshold(50_000)
for module in (
    "app.cli.main",
    "app.cli.serving",
    "app.cli.session",
    "app.cli.in_cluster",
    "app.cli.doctor.examine",
    "tests.e2e.forked_berth",
    # Berth or its libraries load these on first use.
    "alembic.command",
    "psycopg",
    "pydantic.v1",
    "sqlite3",
):
    import_module(module)

# A collection in a fork would write to each of these objects, and so copy every page that they share.
gc.freeze()
