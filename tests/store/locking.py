import sqlite3
from contextlib import closing, contextmanager


@contextmanager
def refusing_writes(path):
    """Hold the store's write lock, which stops even root."""
    with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as database:
        database.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def refusing_reads(path):
    """Hide the tables that the API reads."""
    tables = ("intercom", "monitors", "schedules", "fires", "workflow_runs")
    tables += ("records", "tool_calls", "sessions", "turns", "usage", "grants", "trusted")
    with closing(sqlite3.connect(path, timeout=30)) as database:
        database.executescript("".join(f"ALTER TABLE {table} RENAME TO hidden_{table};" for table in tables))
        yield
        database.executescript("".join(f"ALTER TABLE hidden_{table} RENAME TO {table};" for table in tables))
