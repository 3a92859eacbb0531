"""A store that already has a past."""

import sqlite3
import time
from contextlib import closing

from narya.home import Home
from narya.store import records
from narya.store.opening import open_store
from narya.store.records import NewRecord


def past(seconds_ago, kind="sign-in.started", server="old", **data):
    return NewRecord(int((time.time() - seconds_ago) * 1000), kind, server, {"server": server, **data})


def fill(home, *batches):
    path = Home(home).store
    with open_store(path), closing(sqlite3.connect(path)) as db, db:
        for batch in batches:
            records.append(db, batch)
