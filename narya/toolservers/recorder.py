"""Recording what becomes of the servers: their status, their sign-ins and their tools."""

import re
import sqlite3
from collections.abc import Mapping
from hashlib import blake2b

import msgspec

from narya.events.log import EventLog
from narya.model import EventType, SignInWaiting
from narya.store.database import Store
from narya.tools.source import Tool
from narya.toolservers.supervision.snapshot import Snapshot
from narya.wire.codec import decode, encode

Digests = dict[str, str]

_QUOTED_STDERR = re.compile(r"(exited with code \d+|closed its output): .*")
_encode_in_key_order = msgspec.json.Encoder(order="sorted").encode


class StatusRecorder:
    def __init__(self, events: EventLog, known: dict[str, Digests]) -> None:
        self._events, self._known = events, known
        self._sign_ins: dict[str, SignInWaiting | None] = {}

    @classmethod
    async def load(cls, store: Store, events: EventLog) -> "StatusRecorder":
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
        # The instances of a server share one sign-in, which is recorded once.
        earlier = self._sign_ins.get(after.name)
        if after.sign_in != before.sign_in and after.sign_in != earlier:
            self._sign_ins[after.name] = after.sign_in
            self._on_sign_in(after)
        if after.listed and after.tools is not before.tools:
            self._on_tools(after.name, after.tools)

    def _on_sign_in(self, after: Snapshot) -> None:
        # The page's URL is not recorded, since it would let a reader of the log finish the sign-in.
        if after.sign_in:
            self._events.record(EventType.SIGN_IN_STARTED, {"server": after.name})
        elif after.sign_in_status in ("succeeded", "failed"):
            reason = {"reason": after.sign_in_failure} if after.sign_in_failure else {}
            data = {"server": after.name, "outcome": after.sign_in_status, **reason}
            self._events.record(EventType.SIGN_IN_FINISHED, data)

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
