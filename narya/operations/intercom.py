"""Sessions finding and messaging each other."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from narya._util.limits import INTERCOM_CHARACTERS
from narya.errors import Problem
from narya.model.common import described, optional
from narya.operations.common import Operation, Paged, route
from narya.operations.sessions import CHANGES_A_SESSION, Name

if TYPE_CHECKING:
    from narya.model.intercom import IntercomMessage
    from narya.model.sessions import Session


@route("GET /v1/intercom/peers", Problem.UNKNOWN_SESSION, Problem.BAD_STORE, kw_only=True)
class ListPeers(Paged["Session"]):
    """List the sessions that can take a message, the last one that was used first."""

    session: Name | None = optional("The session that asks, which is left out.")


@route(
    "POST /v1/intercom/messages",
    *CHANGES_A_SESSION,
    Problem.SESSION_ARCHIVED,
    Problem.TOO_MANY_TURNS,
    status=202,
)
class SendIntercomMessage(Operation["IntercomMessage"]):
    """Store a message for a session. It is delivered between steps, or wakes the session if that is idle."""

    to: Name = described("The session.")
    text: Annotated[str, Meta(pattern=r"\S", max_length=INTERCOM_CHARACTERS)] = described("What to tell it.")
    from_: Name | None = optional("The session to mark it with.")


@route("GET /v1/intercom/messages", Problem.BAD_STORE, kw_only=True)
class ListIntercomMessages(Paged["IntercomMessage"]):
    """List messages, newest first."""

    session: Name | None = optional("Only those from or to this session.")
    from_: Name | None = optional("Only those from this session.")
    to: Name | None = optional("Only those to this session.")
