"""The turn loop: ask the model, run its calls, repeat."""

from narya.errors import NaryaError, Problem
from narya.model import ToolCallPart
from narya.model.common import TurnError
from narya.providers.reply import ContextOverflowError, Reply
from narya.sessions.compaction import compact, compact_after_overflow
from narya.sessions.conversation import Conversation
from narya.sessions.limits import Cycles, limit_reached
from narya.sessions.toolbox import Toolbox
from narya.sessions.transcript import text_in


async def run_turn(conversation: Conversation, tools: Toolbox) -> None:
    """Until the model replies with no call. Raises `NaryaError` or `ProviderError`."""
    cycles, has_called = Cycles(), False
    while True:
        await conversation.prepare()
        if conversation.is_nearly_full:
            await compact(conversation)
        try:
            reply = await conversation.next_reply()
        except ContextOverflowError as overflow:
            await compact_after_overflow(conversation, overflow)
            continue
        calls = [part for part in reply.parts if isinstance(part, ToolCallPart)]
        if not calls or reply.stop == "refusal":
            _check_last_reply(reply, conversation.binding_limit, may_be_empty=has_called)
            return
        results = await tools.run(calls, lambda result: conversation.add("tool", [result]))
        cycles.check(calls, results)
        has_called = True


def _check_last_reply(reply: Reply, limit: str | None, *, may_be_empty: bool) -> None:
    if reply.stop == "length":
        where = (
            f"the turn's limit of {limit}"
            if limit
            else "the limit on its output (see max_output in the provider's entry)"
        )
        raise limit_reached(f"the reply was cut off at {where}", by_tokens=True)
    if reply.stop == "refusal":
        message = f"The model refused to answer. {text_in(reply.parts)}".strip()
        raise TurnError(Problem.PROVIDER_FAILED, message, "refusal")
    if not (text_in(reply.parts).strip() or may_be_empty):
        raise NaryaError(Problem.PROVIDER_FAILED, "The model gave an empty reply.")
