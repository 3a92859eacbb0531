"""Sessions, turns, transcripts and usage in the store. A `body` is the JSON that the API gives."""

import sqlite3
from collections.abc import Callable, Sequence
from typing import Any

from narya.wire.codec import checked_object

# A page of large messages ends early, so that reading it takes bounded memory.
PAGE_BYTES = 16 * 1024 * 1024
_INDEXED_AT_ONCE = 200
_LAST_CHARACTER = "\U0010ffff"
SUMS = "sum(input), sum(cache_read), sum(cache_write), sum(output), sum(cost)"


def save_session(db: sqlite3.Connection, row: tuple[str, str, str, bool, int, bytes]) -> None:
    """The id, directory, title, whether it is archived, when it was updated, and the body."""
    db.execute("REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?)", row)


def save_turn(db: sqlite3.Connection, turn: str, is_open: bool, body: bytes) -> None:
    db.execute("REPLACE INTO turns VALUES (?, ?, ?)", (turn, is_open, body))


def load(db: sqlite3.Connection, table: str, row_id: str) -> bytes | None:
    """The body of a session, a lane or a turn."""
    rows = db.execute(f"SELECT body FROM {table} WHERE id = ?", (row_id,)).fetchall()
    return checked_object(rows[0][0]) if rows else None


def latest_sessions(
    db: sqlite3.Connection,
    *,
    directory: str | None,
    archived: bool,
    origin: str | None,
    id_prefix: str | None,
    words: Sequence[str],
    before: tuple[int, str] | None,
    limit: int,
) -> list[tuple[tuple[int, str], bytes]]:
    """Each with its place in the order. Every word must be in the title, or start an indexed word."""
    # With the plus, SQLite looks the ids up, and does not walk through every session in the order of use.
    query = f"SELECT updated, id, body FROM sessions WHERE {'+' if id_prefix else ''}archived = ?"
    values: list[Any] = [archived]
    if directory is not None:
        query, values = query + " AND directory = ?", [*values, directory]
    if origin:
        query += " AND coalesce(json_extract(CAST(body AS TEXT), '$.origin'), 'person') = ?"
        values.append(origin)
    if id_prefix:
        query, values = query + " AND id BETWEEN ? AND ?", [*values, id_prefix, id_prefix + _LAST_CHARACTER]
    if before:
        query, values = query + " AND (updated, id) < (?, ?)", [*values, *before]
    for word in words:
        matching = "SELECT session FROM messages WHERE place IN (SELECT rowid FROM message_words(?))"
        query += f" AND (instr(lower(title), lower(?)) OR id IN ({matching}))"
        values += [word, '"{}"*'.format(word.replace('"', '""'))]
    rows = db.execute(query + " ORDER BY updated DESC, id DESC LIMIT ?", [*values, limit]).fetchall()
    return [((updated, session), checked_object(body)) for updated, session, body in rows]


def add_to_inbox(db: sqlite3.Connection, message: str, owner: str, body: bytes) -> None:
    """Its owner is the turn that will deliver it, or else its session. It replaces one with the same id."""
    if not db.execute("UPDATE inbox SET body = ? WHERE id = ?", (body, message)).rowcount:
        db.execute("INSERT INTO inbox (id, turn, body) VALUES (?, ?, ?)", (message, owner, body))


def inbox_of(db: sqlite3.Connection, owner: str) -> list[bytes]:
    query = "SELECT body FROM inbox WHERE turn = ? ORDER BY place"
    return [body for (body,) in db.execute(query, (owner,)).fetchall()]


def remember_key(db: sqlite3.Connection, session: str, key: str, turn: str) -> None:
    db.execute("INSERT INTO message_keys VALUES (?, ?, ?)", (session, key, turn))


def turn_of_key(db: sqlite3.Connection, session: str, key: str) -> str | None:
    rows = db.execute(
        "SELECT turn FROM message_keys WHERE session = ? AND key = ?", (session, key)
    ).fetchall()
    return rows[0][0] if rows else None


def has_open_turns(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM turns WHERE is_open LIMIT 1").fetchall())


def has_work_to_take_up(db: sqlite3.Connection) -> bool:
    """Whether a host that starts has to load the code of sessions before anybody asks for it."""
    others = ("monitors WHERE status = 'running'", "schedules WHERE status = 'active'", "fires WHERE is_open")
    return has_open_turns(db) or any(
        db.execute(f"SELECT 1 FROM {rows} LIMIT 1").fetchall() for rows in others
    )


def open_turns(db: sqlite3.Connection) -> list[tuple[bytes, list[bytes], tuple[Any, ...]]]:
    """Each turn that has not ended, with its undelivered messages and the number and sums of its requests."""
    return [
        (
            body,
            inbox_of(db, turn),
            db.execute(f"SELECT count(*), {SUMS} FROM usage WHERE turn = ?", (turn,)).fetchall()[0],
        )
        for turn, body in db.execute("SELECT id, body FROM turns WHERE is_open ORDER BY rowid").fetchall()
    ]


def add_message(
    db: sqlite3.Connection, session: str, lane: str, message: str, origin: str, body: bytes
) -> None:
    db.execute("INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?)", (session, lane, message, origin, body))
    if origin not in ("model", "tool"):
        db.execute("DELETE FROM inbox WHERE id = ?", (message,))


def load_message(db: sqlite3.Connection, lane: str, message: str) -> bytes | None:
    rows = db.execute("SELECT body FROM messages WHERE lane = ? AND id = ?", (lane, message)).fetchall()
    return checked_object(rows[0][0]) if rows else None


def page_of_messages(
    db: sqlite3.Connection, lane: str, after: int | None, limit: int, *, newest_first: bool
) -> tuple[list[tuple[int, bytes]], bool]:
    """Each with its place, and whether more follow."""
    rows: list[tuple[int, bytes]] = []
    size = 0
    order, first = ("< ? ORDER BY place DESC", 2**62) if newest_first else ("> ? ORDER BY place", 0)
    query = f"SELECT place, body FROM messages WHERE lane = ? AND place {order}"
    cursor = db.execute(query, (lane, first if after is None else after))
    try:
        for place, body in cursor:
            if len(rows) == limit or size > PAGE_BYTES:
                return rows, True
            rows.append((place, checked_object(body)))
            size += len(body)
    finally:
        cursor.close()
    return rows, False


def since_last_summary(db: sqlite3.Connection, lane: str, last_message: str | None = None) -> list[bytes]:
    """The latest summary and all that follows it, or the whole transcript if it has none."""
    last = "SELECT place FROM messages WHERE lane = :lane AND id = :last"
    rows = f"FROM messages WHERE lane = :lane AND (:last IS NULL OR place <= ({last}))"
    start = f"SELECT coalesce(max(place), 0) {rows} AND origin = 'compaction'"
    query = f"SELECT body {rows} AND place >= ({start}) ORDER BY place"
    return [body for (body,) in db.execute(query, {"lane": lane, "last": last_message}).fetchall()]


def last_place_of_fork(db: sqlite3.Connection, lane: str, message: str | None) -> int | None:
    """A fork takes the results of its last message's calls too. None if the lane has no such message."""
    if message is None:
        return int(db.execute("SELECT coalesce(max(place), 0) FROM messages").fetchall()[0][0])
    named = "SELECT place FROM messages WHERE lane = :lane AND id = :id"
    following = (
        f"SELECT min(place) - 1 FROM messages WHERE lane = :lane AND place > ({named}) AND origin != 'tool'"
    )
    query = f"SELECT coalesce(({following}), (SELECT max(place) FROM messages)) WHERE EXISTS ({named})"
    rows = db.execute(query, {"lane": lane, "id": message}).fetchall()
    return rows[0][0] if rows else None


def copy_messages(db: sqlite3.Connection, lane: str, last_place: int, to_session: str, to_lane: str) -> None:
    body = "CAST(json_set(CAST(body AS TEXT), '$.laneId', :to_lane) AS BLOB)"
    db.execute(
        f"INSERT INTO messages SELECT NULL, :to_session, :to_lane, id, origin, {body} FROM messages "
        "WHERE lane = :lane AND place <= :last ORDER BY place",
        {"lane": lane, "last": last_place, "to_session": to_session, "to_lane": to_lane},
    )


def index_more(db: sqlite3.Connection, words_of: Callable[[bytes], str]) -> bool:
    """Add some messages to the search index, and return whether more may be left.

    A search does this first, so that a turn pays nothing for it.
    """
    last_indexed = "SELECT last_place FROM indexed_messages"
    query = f"SELECT place, body FROM messages WHERE place > ({last_indexed}) ORDER BY place LIMIT ?"
    rows = [(place, words_of(body)) for place, body in db.execute(query, (_INDEXED_AT_ONCE,))]
    if rows:
        db.executemany("INSERT INTO message_words (rowid, words) VALUES (?, ?)", rows)
        db.execute("UPDATE indexed_messages SET last_place = ?", (rows[-1][0],))
    return len(rows) == _INDEXED_AT_ONCE


def add_usage(
    db: sqlite3.Connection, row: tuple[int, str, str, str, int, int, int, int, float | None, str]
) -> None:
    """The time in seconds, the session, the turn, the model, the four counts of tokens, cost and lane."""
    db.execute("INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def usage_since(db: sqlite3.Connection, seconds: float) -> list[tuple[Any, ...]]:
    """The local day, the model, the session and the sums, for each that has any."""
    day = "date(time, 'unixepoch', 'localtime')"
    query = f"SELECT {day}, model, session, {SUMS} FROM usage WHERE time >= ? GROUP BY 1, 2, 3"
    return db.execute(query, (int(seconds),)).fetchall()
