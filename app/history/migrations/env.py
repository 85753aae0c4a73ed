"""Alembic runs this file, on the connection that `database.py` has locked."""

from alembic import context

from app.history.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
