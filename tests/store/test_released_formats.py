"""`format-1.db` was written by release 0.1.0, with three calls, a denial and a sign-in to a test provider."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import narya
from narya.store.migrations import MIGRATIONS
from narya.store.opening import open_store
from narya.testing import sample_model, sample_server

FORMAT_1 = Path(__file__).with_name("format-1.db")


def contents(path, columns=None):
    with closing(sqlite3.connect(path)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        columns = columns or {
            table: [row[1] for row in db.execute(f"PRAGMA table_info({table})")] for table in tables
        }
        rows = {
            table: db.execute(f"SELECT {', '.join(names)} FROM {table}").fetchall()
            for table, names in columns.items()
        }
        return db.execute("PRAGMA user_version").fetchone()[0], columns, rows


def test_every_row_of_format_1_is_kept(home):
    path = Path(shutil.copy(FORMAT_1, home / "narya.db"))
    version, columns, before = contents(path)
    assert version == 1
    assert all(before.values())
    with open_store(path):
        pass
    assert contents(path, columns) == (len(MIGRATIONS), columns, before)


async def test_a_host_goes_on_from_format_1(home, scratch):
    shutil.copy(FORMAT_1, home / "narya.db")
    last_id = contents(home / "narya.db")[2]["records"][-1][0]
    with sample_model(["Hello."]) as model:
        async with narya.open_host(home, model.config() | {"servers": {"sample": sample_server()}}) as host:
            await host.ready()
            (cost,) = (await host.client.catalogue()).servers
            started = (await host.client.records(type="host.started")).items[0]
            session = await host.client.create_session(str(scratch))
            turn = await host.client.run(session.id, "Hello?")
    assert (cost.calls, started.id, turn.text) == (3, str(last_id + 1), "Hello.")
