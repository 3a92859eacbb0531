import logging
import shutil
import sqlite3
from contextlib import closing

import pytest

from narya import NaryaError
from narya.config.types import Retention
from narya.events.log import EventLog
from narya.model import CallStatus
from narya.store import records, tool_calls
from narya.store.database import log_of
from narya.store.migrations import MIGRATIONS
from narya.store.opening import open_store
from narya.toolservers.signin.credentials import Credentials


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
    with open_store(path):
        pass
    empty = path.stat().st_size
    with open_store(path) as store:
        await save(store, "big", CallStatus.SUCCEEDED, b"x" * 3_000_000)
        await tool_calls.drop_old_calls(store)
    assert path.stat().st_size < empty + 50_000


async def test_outcomes_are_dropped_by_age_and_by_size(path, monkeypatch):
    monkeypatch.setattr(tool_calls, "KEEP_BYTES", 25)
    with open_store(path) as store:
        await save(store, "old", CallStatus.CANCELLED)
        await store.write(lambda db: db.execute("UPDATE tool_calls SET updated_at = 0").close())
        for name in "abc":
            await save(store, name, CallStatus.SUCCEEDED, b'{"a":"xx"}')
        await tool_calls.drop_old_calls(store)
        assert [name for name in ("old", *"abc") if await tool_calls.load_call(store, name)] == ["b", "c"]


async def test_forgetting_a_token_fails_for_as_long_as_a_reader_keeps_it_on_disk(path):
    def is_on_disk():
        return any(b"the-token" in file.read_bytes() for file in path.parent.glob("narya.db*"))

    with open_store(path) as store, closing(sqlite3.connect(path)) as other:
        credentials = await Credentials.load(
            store, await EventLog.load(store, Retention(), logging.Logger("test"))
        )
        await credentials.set("s", "tokens", "the-token")
        other.execute("BEGIN")
        other.execute("SELECT * FROM credentials").fetchall()
        with pytest.raises(NaryaError, match="could not be erased"):
            await credentials.forget("s")
        assert credentials.holds_any("s")
        other.rollback()
        await credentials.forget("s")
        assert not is_on_disk()
        assert not credentials.holds_any("s")


def as_a_crash_leaves_it(path, script):
    """A store whose last change is only in its write-ahead log. Returns a way to read both files."""
    with open_store(draft := path.with_name("draft")), closing(sqlite3.connect(draft)) as database:
        database.executescript(script)
        for ending in ("", "-wal"):
            shutil.copy(f"{draft}{ending}", f"{path}{ending}")
    return lambda: (path.read_bytes(), path.with_name("narya.db-wal").read_bytes())


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("PRAGMA user_version = 1000", "Upgrade Narya"),
        ("PRAGMA application_id = 1", "another program's"),
        ("PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = 'CREATE nonsense'", "damaged"),
    ],
)
def test_the_log_that_a_crash_left_is_not_copied_into_a_store_that_is_refused(path, script, words):
    contents = as_a_crash_leaves_it(path, script)
    before = contents()
    with pytest.raises(NaryaError, match=words), open_store(path):
        pass
    assert contents() == before


@pytest.mark.parametrize("garbled", ["CAST(x'7b2261223a22ff227d' AS TEXT)", """'{"a":'""", "'7'"])
@pytest.mark.parametrize("table", ["records", "tool_calls"])
async def test_a_garbled_record_or_outcome_is_named_as_damage_and_nothing_more_is_written(
    path, table, garbled
):
    contents = as_a_crash_leaves_it(
        path,
        f"INSERT INTO records VALUES (1, 0, 0, 0, 'host.started', NULL, {garbled}, NULL);"
        f"INSERT INTO tool_calls VALUES ('id', 0, 'succeeded', CAST({garbled} AS BLOB))",
    )
    before = contents()
    with open_store(path) as store:
        with pytest.raises(NaryaError, match="is damaged"):
            await (
                store.read(lambda db: records.following(db, (), 0, 10))
                if table == "records"
                else tool_calls.load_call(store, "id")
            )
        with pytest.raises(NaryaError, match="is damaged"):
            await save(store, "next", CallStatus.PENDING)
        with pytest.raises(NaryaError):
            await store.erase_log()
    assert contents() == before


@pytest.mark.parametrize("writes_again", [True, False])
async def test_a_store_that_is_swapped_under_its_host_is_whole_and_so_is_the_new_one(path, writes_again):
    with open_store(backup := path.with_name("backup")) as store:
        await save(store, "in the backup", CallStatus.PENDING)
    with open_store(path) as store:
        await save(store, "acknowledged", CallStatus.PENDING)
        moved = path.rename(path.with_name("moved"))
        backup.rename(path)
        if writes_again:
            with pytest.raises(NaryaError, match="deleted or replaced") as caught:
                await save(store, "refused", CallStatus.PENDING)
            assert caught.value.code == "NRY-0012"
    assert await calls_in(moved) == [("acknowledged",)]
    assert await calls_in(path) == [("in the backup",)]


async def test_a_store_opens_at_a_path_with_characters_that_are_special_in_a_uri(scratch):
    with open_store(scratch / "a?b#c%41 é.db") as store:
        await save(store, "id", CallStatus.PENDING)
        assert await tool_calls.load_call(store, "id") == (CallStatus.PENDING, None)
    assert [path.name for path in scratch.glob("a*")] == ["a?b#c%41 é.db"]


async def calls_in(path):
    with open_store(path) as store:
        return await store.read(lambda db: db.execute("SELECT id FROM tool_calls").fetchall())


async def test_once_writes_pause_the_file_alone_is_the_whole_store(path):
    with open_store(path) as store:
        await save(store, "first", CallStatus.PENDING)
        await store.maintain()
        assert log_of(path).stat().st_size
        await store.maintain()
        assert not log_of(path).stat().st_size
        assert await calls_in(shutil.copy(path, path.with_name("copy"))) == [("first",)]


async def test_a_deleted_log_is_noticed_and_nothing_in_it_is_lost(path):
    with open_store(path) as store:
        await save(store, "acknowledged", CallStatus.PENDING)
        log_of(path).unlink()
        with pytest.raises(NaryaError, match=r"narya\.db-wal was deleted"):
            await store.maintain()
        assert await calls_in(shutil.copy(path, path.with_name("copy"))) == [("acknowledged",)]


async def test_a_log_that_a_reader_holds_is_kept_from_the_file_in_the_stores_place(path):
    with open_store(backup := path.with_name("backup")) as store:
        await save(store, "in the backup", CallStatus.PENDING)
    with open_store(path) as store, closing(sqlite3.connect(path)) as other:
        await save(store, "before", CallStatus.PENDING)
        other.execute("BEGIN").execute("SELECT * FROM tool_calls").fetchall()
        await save(store, "after", CallStatus.PENDING)
        backup.rename(path)
        with pytest.raises(NaryaError, match="deleted or replaced"):
            await store.maintain()
    assert await calls_in(path) == [("in the backup",)]
    assert path.with_name("narya.db-wal.old").stat().st_size


def test_a_log_whose_store_is_gone_is_not_discarded(path):
    contents = as_a_crash_leaves_it(path, "INSERT INTO call_counts VALUES ('git', 7)")
    before = contents()
    moved = path.rename(path.with_name("moved"))
    with pytest.raises(NaryaError, match="its -wal file is not"), open_store(path):
        pass
    moved.rename(path)
    assert contents() == before


async def test_a_stop_leaves_the_whole_store_in_its_file_even_if_another_program_has_it_open(path):
    with closing(sqlite3.connect(path)) as other:
        with open_store(path) as store:
            other.execute("SELECT * FROM tool_calls").fetchall()
            await save(store, "last", CallStatus.PENDING)
        assert await calls_in(shutil.copy(path, path.with_name("copy"))) == [("last",)]
