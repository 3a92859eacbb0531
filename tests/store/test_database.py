import sqlite3
from contextlib import closing

import pytest

from narya import NaryaError
from narya.model import CallStatus
from narya.store import tool_calls
from narya.store.credentials import Credentials
from narya.store.database import open_store
from narya.store.migrations import MIGRATIONS


@pytest.fixture
def path(scratch):
    return scratch / "narya.db"


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


async def test_a_migration_keeps_the_data_and_one_that_fails_changes_nothing(path):
    with open_store(path) as store:
        await store.write(lambda db: db.execute("INSERT INTO call_counts VALUES ('git', 7)").close())
    with pytest.raises(NaryaError), open_store(path, [*MIGRATIONS, "DELETE FROM call_counts; NONSENSE"]):
        pass
    for _ in range(2):
        with open_store(path, [*MIGRATIONS, "CREATE TABLE later (x)"]) as store:
            assert await store.read(lambda db: db.execute("SELECT * FROM call_counts").fetchall()) == [
                ("git", 7)
            ]
            assert await store.read(lambda db: db.execute("SELECT * FROM later").fetchall()) == []


def newer(path):
    with open_store(path, [*MIGRATIONS, "CREATE TABLE later (x)"]):
        pass


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (newer, "Upgrade Narya"),
        (lambda path: path.write_bytes(b"not a database" * 100), "Move it aside"),
        (lambda path: run_sql(path, "CREATE TABLE theirs (x)"), "another program's"),
        (lambda path: run_sql(path, "PRAGMA user_version = 1"), "another program's"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_and_left_untouched(path, make, words):
    make(path)
    before = path.read_bytes()
    with pytest.raises(NaryaError, match=words) as caught, open_store(path):
        pass
    assert caught.value.code == "NRY-1104"
    assert path.read_bytes() == before
    assert list(path.parent.glob("narya.db*")) == [path]


async def save(store, call_id, status, outcome=None):
    await store.write(lambda db: tool_calls.save_call(db, call_id, status, outcome))


async def test_the_space_of_what_is_dropped_goes_back_to_the_disk(path, monkeypatch):
    monkeypatch.setattr(tool_calls, "KEEP_BYTES", 25)
    with open_store(path) as store:
        await save(store, "big", CallStatus.SUCCEEDED, b"x" * 3_000_000)
        await tool_calls.drop_old_calls(store)
    assert path.stat().st_size < 200_000


async def test_outcomes_are_dropped_by_age_and_by_size(path, monkeypatch):
    monkeypatch.setattr(tool_calls, "KEEP_BYTES", 25)
    with open_store(path) as store:
        await save(store, "old", CallStatus.CANCELLED)
        await store.write(lambda db: db.execute("UPDATE tool_calls SET updated_at = 0").close())
        for name in "abc":
            await save(store, name, CallStatus.SUCCEEDED, b"x" * 10)
        await tool_calls.drop_old_calls(store)
        assert [name for name in ("old", *"abc") if await tool_calls.load_call(store, name)] == ["b", "c"]


async def test_forgetting_a_token_fails_for_as_long_as_a_reader_keeps_it_on_disk(path):
    def is_on_disk():
        return any(b"the-token" in file.read_bytes() for file in path.parent.glob("narya.db*"))

    with open_store(path) as store, closing(sqlite3.connect(path)) as other:
        credentials = await Credentials.load(store)
        await credentials.set("s", "tokens", "the-token")
        other.execute("BEGIN")
        other.execute("SELECT * FROM credentials").fetchall()
        with pytest.raises(NaryaError, match="could not be erased"):
            await credentials.forget("s")
        other.rollback()
        await credentials.forget("s")
        assert not is_on_disk()
