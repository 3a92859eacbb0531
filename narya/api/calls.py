"""Tool calls."""

from typing import cast

from narya.api.services import Services, handles
from narya.model import Accepted, ToolCall
from narya.operations import CancelToolCall, GetToolCall, SubmitToolCall
from narya.wire.codec import Raw


@handles(SubmitToolCall)
async def submit_tool_call(services: Services, request: SubmitToolCall) -> Accepted:
    arguments = cast(Raw | None, request.arguments) or Raw(b"{}")
    return Accepted(id=await services.submissions.submit(request.server, request.tool, arguments))


@handles(GetToolCall)
async def get_tool_call(services: Services, request: GetToolCall) -> ToolCall:
    return await services.submissions.get(request.id, request.wait)


@handles(CancelToolCall)
async def cancel_tool_call(services: Services, request: CancelToolCall) -> Accepted:
    await services.submissions.cancel(request.id)
    return Accepted(id=request.id)
