"""Alembic's steps from an empty database to `schema.py`. A released step is never edited."""
