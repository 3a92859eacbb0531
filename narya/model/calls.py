"""The outcome of a tool call."""

from enum import StrEnum

from attrs import frozen

from narya.model.common import Error, JsonObject, described, optional


class CallStatus(StrEnum):
    PENDING = "pending"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


@frozen(kw_only=True)
class ToolCall:
    """A tool call that was submitted over the API."""

    id: str = described("The id that the submission returned.")
    status: CallStatus = described("`succeeded` means that the server gave a result, even with `isError`.")
    result: JsonObject | None = optional("The server's result, unchanged.")
    error: Error | None = optional("Why it failed.")
