"""Messages for a session that nobody typed. They are stored, and reach its model between steps."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from attrs import evolve

from narya.events.log import Write
from narya.model import Message, Origin, Session, TextPart, Turn
from narya.sessions.journal import Journal, as_body, from_body
from narya.store import sessions as tables


class Inbox:
    def __init__(self, journal: Journal, session: Session, on_wake: Callable[[], None]) -> None:
        self._journal, self._session, self._on_wake = journal, session, on_wake
        # Turns keep their messages in the same table, and a fire's turn has the id of its session.
        self._owner = session.lane_id
        self._messages: dict[str, Message] = {}
        # The origin of a message that should start a turn.
        self.wakes_for: Origin | None = None

    def __contains__(self, message_id: str) -> bool:
        return message_id in self._messages

    def __len__(self) -> int:
        return len(self._messages)

    async def load(self) -> None:
        bodies = await self._journal.read(partial(tables.inbox_of, owner=self._owner))
        self._messages = {each.id: each for each in (from_body(body, Message) for body in bodies)}

    def message(self, message_id: str, origin: Origin, text: str, note: str) -> Message:
        """`note` tells the model what it is. It gets its turn when it is delivered."""
        return Message(
            id=message_id,
            lane_id=self._session.lane_id,
            turn_id="",
            role="user",
            origin=origin,
            parts=[TextPart(text=text)],
            note=note,
            created_at=datetime.now(UTC),
        )

    def saving(self, message: Message) -> Write:
        return partial(tables.add_to_inbox, message=message.id, owner=self._owner, body=as_body(message))

    def put(self, message: Message, *, wakes: bool, is_stored: bool = False) -> None:
        """It replaces a waiting one with the same id. If it is not stored yet, the next flush does that."""
        self._messages[message.id] = message
        if not is_stored:
            self._journal.events.along_with_records(f"inbox {message.id}", self.saving(message))
        if wakes and not self.wakes_for:
            self.wakes_for = message.origin
            self._on_wake()

    def take(self, turn: Turn) -> list[Message]:
        taken, self._messages, self.wakes_for = self._messages, {}, None
        return [evolve(message, turn_id=turn.id) for message in taken.values()]
