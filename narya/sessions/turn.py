"""A turn that has not ended, or a subagent's part in one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_args

import trio
from attrs import Factory, define, evolve, field

from narya._util import limits
from narya.config.types import ServerConfig
from narya.ladder.tool_rights import ToolRights
from narya.model import ContextSize, Limits, Message, Session, Turn, TurnStatus, Usage
from narya.model.choices import PolicyName
from narya.sessions.inbox import Inbox
from narya.sessions.limits import Allowance
from narya.workspace.undo_guard import UndoGuard


def strictest(*policies: PolicyName | None) -> PolicyName:
    return min(filter(None, policies), key=get_args(PolicyName).index)


@define
class Shared:
    """What a turn and all of its subagents have in common."""

    allowance: Allowance
    guard: UndoGuard | None = None
    most_subagents: int = Factory(lambda: limits.SUBAGENTS_A_TURN)
    subagents_started: int = 0
    subagents_running: int = 0
    # It is replaced each time that it is set.
    subagent_ended: trio.Event = Factory(trio.Event)


@define(eq=False)
class ActiveTurn:
    # A subagent's has the id of the whole turn, and its own lane.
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
    parent: "ActiveTurn | None" = None
    shared: Shared = Factory(lambda self: Shared(Allowance(self.limits)), takes_self=True)
    tools: ToolRights = field(factory=ToolRights)
    # The session's own servers from this turn on. None leaves them as they are.
    own_servers: Mapping[str, ServerConfig] | None = field(default=None, repr=False)
    # Its session's inbox, if that delivers to this turn.
    notices: Inbox | None = None
    context_size: ContextSize | None = None
    # The ids of its calls that have not begun to run.
    unstarted_calls: set[str] = field(factory=set)
    # Cancelling this interrupts it.
    scope: trio.CancelScope = field(factory=trio.CancelScope)
    ended: trio.Event = field(factory=trio.Event)
    _asks: int = 0

    @property
    def lineage(self) -> list["ActiveTurn"]:
        """Itself, and then each turn that it is a subagent of."""
        return [self, *self.parent.lineage] if self.parent else [self]

    @property
    def policy(self) -> PolicyName:
        return strictest(*(each.session.policy for each in self.lineage))

    def update(self, **changes: Any) -> None:
        self.shown = evolve(self.shown, **changes)

    def add_usage(self, usage: Usage) -> None:
        self.shared.allowance.spend(usage)
        for each in self.lineage:
            each.update(usage=each.shown.usage + usage)

    def narrow_to(self, policy: PolicyName | None) -> None:
        """A stricter policy binds at once. A wider one is only for later messages."""
        self.session = evolve(self.session, policy=strictest(policy, self.session.policy))

    @contextmanager
    def waiting_for_a_person(self) -> Iterator[None]:
        self._count_asks(1)
        try:
            yield
        finally:
            self._count_asks(-1)

    def _count_asks(self, change: int) -> None:
        for each in self.lineage:
            each._asks += change
            each.update(status=TurnStatus.WAITING if each._asks else TurnStatus.RUNNING)
