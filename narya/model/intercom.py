"""Sessions finding and messaging each other."""

from datetime import datetime
from typing import Literal

from attrs import frozen

from narya.model.common import described, optional


@frozen(kw_only=True)
class IntercomMessage:
    """A message to a session. It is never a person's consent."""

    id: str = described("Its id, which is also that of the message in the transcript.")
    from_: str | None = optional("The session that sent it. Absent if it came from outside any.")
    to: str = described("The session that it is for.")
    text: str = described("The text.")
    status: Literal["queued", "delivered"] = described("`delivered` is in the transcript.", default="queued")
    created_at: datetime = described("When it was sent.")
