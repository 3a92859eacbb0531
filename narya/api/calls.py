"""Tool calls."""

from typing import cast

from narya.api.services import Services, handles
from narya.api.tools import caller_context
from narya.model import Accepted, ToolCall
from narya.operations import CancelToolCall, GetToolCall, SubmitToolCall
from narya.wire.codec import Raw


@handles
async def submit_tool_call(services: Services, request: SubmitToolCall) -> Accepted:
    arguments = cast(Raw | None, request.arguments) or Raw(b"{}")
    context = caller_context(request.directory, request.environment)
    call_id = await services.submissions.submit(
        request.server, request.tool, arguments, context, is_attached=request.attached
    )
    return Accepted(id=call_id)


@handles
async def get_tool_call(services: Services, request: GetToolCall) -> ToolCall:
    return await services.submissions.get(request.id, request.wait)


@handles
async def cancel_tool_call(services: Services, request: CancelToolCall) -> Accepted:
    await services.submissions.cancel(request.id)
    return Accepted(id=request.id)
