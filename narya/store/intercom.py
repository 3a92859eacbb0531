"""Messages between sessions in the store. One is queued for as long as it is in the inbox."""

import sqlite3

from narya.wire.codec import checked_object


def add(db: sqlite3.Connection, message: str, sender: str | None, recipient: str, body: bytes) -> None:
    db.execute("INSERT INTO intercom VALUES (NULL, ?, ?, ?, ?)", (message, sender, recipient, body))


def latest(
    db: sqlite3.Connection,
    *,
    either: str | None,
    sender: str | None,
    recipient: str | None,
    before: int,
    limit: int,
) -> list[tuple[int, bytes, bool]]:
    """Each with its place in the order, and whether it is queued."""
    tests = {
        "place < ?": before,
        "? IN (sender, recipient)": either,
        "sender = ?": sender,
        "recipient = ?": recipient,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    columns = "place, body, id IN (SELECT id FROM inbox)"
    query = f"SELECT {columns} FROM intercom WHERE {' AND '.join(given)} ORDER BY place DESC LIMIT ?"
    rows = db.execute(query, [*given.values(), limit]).fetchall()
    return [(place, checked_object(body), bool(is_queued)) for place, body, is_queued in rows]
