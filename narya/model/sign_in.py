"""How a sign-in stands."""

from datetime import datetime
from enum import StrEnum

from attrs import frozen

from narya.model.common import described, optional


class SignInStatus(StrEnum):
    NONE = "none"
    STARTING = "starting"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


@frozen(kw_only=True)
class SignIn:
    """A server's latest sign-in since the host started."""

    status: SignInStatus = described("`starting` lasts while the host asks the provider for a page.")
    url: str | None = optional("The authorization page, while it waits.")
    expires_at: datetime | None = optional("When the wait ends.")
    reason: str | None = optional("Why it failed.")
