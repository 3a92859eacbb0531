"""Recording what becomes of the servers: their status, their sign-ins and their tools."""

import re
import sqlite3
from collections.abc import Mapping
from hashlib import blake2b

import msgspec

from narya.events import EventLog
from narya.model import EventType
from narya.store.database import Store
from narya.toolservers.snapshot import Snapshot
from narya.toolservers.tools import Tool
from narya.wire.codec import decode, encode

Digests = dict[str, str]

_QUOTED_STDERR = re.compile(r"(exited with code \d+|closed its output): .*")
_encode_in_key_order = msgspec.json.Encoder(order="sorted").encode


class History:
    def __init__(self, events: EventLog, known: dict[str, Digests]) -> None:
        self._events, self._known = events, known

    @classmethod
    async def load(cls, store: Store, events: EventLog) -> "History":
        def read(db: sqlite3.Connection) -> dict[str, Digests]:
            rows = db.execute("SELECT server, digests FROM known_tools").fetchall()
            return {server: decode(digests) for server, digests in rows}

        return cls(events, await store.read(read))

    def on_change(self, before: Snapshot, after: Snapshot) -> None:
        subject = {"server": after.name, **({"directory": after.directory} if after.directory else {})}
        if after.status is not before.status:
            reason = {"reason": _without_arguments(after)} if after.last_error else {}
            data = {**subject, "status": after.status, "previous": before.status, **reason}
            self._events.record(EventType.STATUS_CHANGED, data)
        if after.directory:
            return
        # Not the page's address, which would let a reader of the log finish the sign-in.
        if after.sign_in and after.sign_in != before.sign_in:
            self._events.record(EventType.SIGN_IN_STARTED, subject)
        elif before.sign_in and not after.sign_in and after.sign_in_status in ("succeeded", "failed"):
            reason = {"reason": after.sign_in_failure} if after.sign_in_failure else {}
            self._events.record(
                EventType.SIGN_IN_FINISHED, {**subject, "outcome": after.sign_in_status, **reason}
            )
        if after.listed and after.tools is not before.tools:
            self._on_tools(after.name, after.tools)

    def _on_tools(self, server: str, tools: Mapping[str, Tool]) -> None:
        old, new = self._known.get(server, {}), {name: _digest(tool) for name, tool in tools.items()}
        if new == old:
            return
        self._known[server] = new
        changes = {
            "added": [name for name in new if name not in old],
            "removed": [name for name in old if name not in new],
            "redefined": [name for name, digest in new.items() if old.get(name, digest) != digest],
        }
        self._events.record(EventType.TOOLS_CHANGED, {"server": server, **changes})

        def save(db: sqlite3.Connection) -> None:
            db.execute("REPLACE INTO known_tools VALUES (?, ?)", (server, encode(new)))

        self._events.along_with_records(f"tools of {server}", save)


def _without_arguments(snapshot: Snapshot) -> str:
    reason = str(snapshot.last_error)
    if not snapshot.failed_in_a_call:
        return reason
    return _QUOTED_STDERR.sub(r"\1 in a call; its log has its last words", reason)


def _digest(tool: Tool) -> str:
    """A server that only orders its keys differently each time has not redefined anything."""
    try:
        text = _encode_in_key_order(tool.definition)
    except UnicodeEncodeError:
        text = encode(tool.definition)
    return blake2b(text, digest_size=8).hexdigest()
