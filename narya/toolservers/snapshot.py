"""What a supervisor publishes."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from attrs import field, frozen

from narya.model import SignInStatus, SignInWaiting, Status
from narya.toolservers.handshake import Profile
from narya.toolservers.tools import Tool

NO_TOOLS: Mapping[str, Tool] = {}


@frozen(kw_only=True)
class Snapshot:
    name: str
    # The agent's directory, for an extra instance.
    directory: str | None = None
    status: Status
    since: datetime
    attempts: int = 0
    last_error: str | None = None
    # A server that is only busy reads `down`, but stays in the listings.
    listed: bool = False
    tools: Mapping[str, Tool] = field(default=NO_TOOLS, eq=id)
    profile: Profile | None = None
    # How often this session's prompts and resources have changed.
    changes: Mapping[str, int] = {}
    transport: Literal["stdio", "http", "sse"] | None = None
    revision: str | None = None
    pid: int | None = None
    # A connected server has one too, when a call needs more scope or a person signs in afresh.
    sign_in: SignInWaiting | None = None
    sign_in_status: SignInStatus = SignInStatus.NONE
    sign_in_failure: str | None = None
    # On trio's clock.
    retry_at: float | None = None
