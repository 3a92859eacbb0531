"""A turn that has not ended."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_args

import trio
from attrs import define, evolve, field

from narya.model import Limits, Message, Session, Turn, TurnStatus
from narya.model.choices import PolicyName


@define(eq=False)
class ActiveTurn:
    shown: Turn
    # As it was when the message was sent, so that a later change is not taken for this turn's.
    session: Session
    # The messages that it has been given and has not yet put in the transcript. A compaction has none.
    inbox: list[Message]
    limits: Limits = field(factory=Limits)
    environment: Mapping[str, str] = field(factory=dict, repr=False)
    is_unattended: bool = False
    # False once it is about to end, and for a compaction.
    takes_steering: bool = False
    # Cancelling this interrupts it.
    scope: trio.CancelScope = field(factory=trio.CancelScope)
    ended: trio.Event = field(factory=trio.Event)
    _asks: int = 0

    def update(self, **changes: Any) -> None:
        self.shown = evolve(self.shown, **changes)

    def narrow_to(self, policy: PolicyName) -> None:
        """A stricter policy binds at once. A wider one is only for later messages."""
        self.session = evolve(
            self.session, policy=min(policy, self.session.policy, key=get_args(PolicyName).index)
        )

    @contextmanager
    def waiting_for_a_person(self) -> Iterator[None]:
        self._asks += 1
        self.update(status=TurnStatus.WAITING)
        try:
            yield
        finally:
            self._asks -= 1
            if not self._asks:
                self.update(status=TurnStatus.RUNNING)
