import sqlite3
from contextlib import closing, contextmanager


@contextmanager
def refusing_writes(path):
    """Hold the store's write lock, which stops even root."""
    with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as database:
        database.execute("BEGIN IMMEDIATE")
        yield
