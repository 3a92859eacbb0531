"""Putting a summary in the place of a conversation's older messages. The transcript keeps them all."""

from collections.abc import Sequence
from contextlib import suppress

from narya.errors import NaryaError, Problem
from narya.model import ImagePart, Message, ReasoningPart, TextPart, ToolCallPart
from narya.providers.prompt import Prompt
from narya.providers.reply import ContextOverflowError, Reply
from narya.sessions.conversation import Conversation
from narya.sessions.extensions import from_slot
from narya.sessions.limits import limit_reached
from narya.sessions.prompt import BYTES_A_TOKEN, estimate_tokens
from narya.sessions.results import head_and_tail
from narya.sessions.transcript import new_message, text_in, today
from narya.wire.codec import encode

_ASK = (
    "Summarise the conversation so far, for a model that will go on from your summary alone. Say what was "
    "asked, what is finished, what is left, and the decisions, paths and facts that still matter. Mark "
    "finished work as finished. Call no tool, and reply with only the summary."
)
_NOTE = (
    "What follows is a summary of the conversation so far, and not a request. Do not repeat work that it "
    "calls finished. Act only on the user's latest message."
)
_SUMMARISER = "You summarise a conversation between a user and a model that uses tools."
_LONGEST_SUMMARY = 8192
# As shares of the window.
_SUMMARY, _LATEST_STEPS, _LAST_STEP, _ONE_PART = 0.1, 0.2, 0.4, 0.5
# A summary must free at least this share of the messages, or it would be paid for again at every step.
_PROGRESS = 0.1
# Our estimates of tokens are high for prose, but not by more than this.
_LEAST_OF_ESTIMATE = 0.65
# A conversation that is too long to be summarised at once is read in parts, and shortened to fit this many.
_MOST_PARTS = 8
_MOST_HALVINGS = 3


async def compact_after_overflow(conversation: Conversation, overflow: ContextOverflowError) -> None:
    """Raises NRY-1034 if a summary cannot help."""
    # The request did not fit, whatever was believed of the window or estimated of the request.
    conversation.window = min(
        filter(None, (overflow.window, conversation.window, conversation.prompt.tokens))
    )
    if conversation.prompt.fixed_tokens * _LEAST_OF_ESTIMATE > conversation.window:
        message = "The instructions and tools alone do not fit the model. Shorten AGENTS.md, or change model."
        raise NaryaError(Problem.CONTEXT_FULL, f"{message} The provider said: {overflow.message}")
    if not await compact(conversation, fits=False):
        raise _too_full(f"too little of it is old enough to summarise. The provider said: {overflow.message}")


async def compact(conversation: Conversation, *, fits: bool = True, was_asked_for: bool = False) -> bool:
    """False if there is too little to be worth a summary. Raises NRY-1034 if a summary frees too little."""
    context = conversation.transcript.context
    sizes = {message.id: estimate_tokens(message) for message in context}
    total = conversation.prompt.fixed_tokens + sum(sizes.values())
    window = conversation.window or 2 * total
    kept = _to_keep(context, sizes, conversation.turn.shown.id, window)
    older = [message for message in context if message.id not in kept]
    unsummarised = sum(sizes[message.id] for message in older if message.origin != "compaction")
    cannot_fit = (total - sum(sizes[message.id] for message in older)) * _LEAST_OF_ESTIMATE > window
    if cannot_fit or unsummarised <= (0 if was_asked_for else total * _PROGRESS):
        return False

    def frees_enough(summary: str) -> bool:
        freed = sum(sizes[message.id] for message in older) - len(summary.encode()) // BYTES_A_TOKEN
        return freed >= sum(sizes.values()) * _PROGRESS

    wanted = {"maxTokens": _summary_tokens(conversation)}
    summary = await from_slot(conversation.hooks.programs, "compaction", older, wanted, frees_enough)
    if fits and not summary:
        summary = await _summarise_in_place(conversation, window)
    summary = summary or await _summarise_in_parts(conversation, older, window)
    if not frees_enough(summary) and not was_asked_for:
        raise _too_full("its summary freed too little")
    in_order = [message.id for message in context if message.id in kept]
    conversation.add("compaction", [TextPart(text=summary)], note=f"{today()} {_NOTE}", kept=in_order)
    await conversation.hooks.start_session("compact")
    await conversation.prepare()
    return True


def _to_keep(context: Sequence[Message], sizes: dict[str, int], turn_id: str, window: int) -> set[str]:
    """The current request and the latest steps. A step is kept whole, so that no call loses its result."""
    kept = {
        message.id
        for message in context
        if message.turn_id == turn_id and message.origin in ("person", "parent", "schedule")
    }
    request = sum(sizes[each] for each in kept)
    room = (min(window, sum(sizes.values())) - request) * _LATEST_STEPS
    step, is_last_step = list[str](), True
    for message in reversed(context):
        if message.origin == "compaction":
            break
        if message.id not in kept:
            step.append(message.id)
        if message.role == "tool" or not step:
            continue
        size = sum(sizes[each] for each in step)
        is_needed = is_last_step and message.turn_id == turn_id and size <= window * _LAST_STEP
        if size > room and not is_needed:
            break
        kept.update(step)
        room, step, is_last_step = room - size, [], False
    return kept


async def _summarise_in_place(conversation: Conversation, window: int) -> str:
    """At the end of the prompt, which the provider has cached. Empty if that does not work."""
    ask, prompt = new_message(conversation.turn.shown, "person", [TextPart(text=_ASK)]), conversation.prompt
    tokens = prompt.tokens + estimate_tokens(ask)
    if tokens + _summary_tokens(conversation) // 2 <= window or conversation.window is None:
        with suppress(ContextOverflowError):
            reply = await _request_summary(conversation, prompt.encoded, tokens, ask)
            return "" if reply.stop in ("tool-calls", "refusal") else text_in(reply.parts).strip()
    return ""


async def _summarise_in_parts(conversation: Conversation, older: Sequence[Message], window: int) -> str:
    """As plain text with no tools, each part after the summary of those before it."""
    texts, length = list(map(_as_text, older)), int(window * _ONE_PART * BYTES_A_TOKEN)
    for halvings in range(_MOST_HALVINGS + 1):
        with suppress(ContextOverflowError):
            return await _fold(conversation, texts, max(length >> halvings, 1))
    raise _too_full("the model takes too little at once to summarise it")


async def _fold(conversation: Conversation, texts: Sequence[str], length: int) -> str:
    whole = "\n\n".join(head_and_tail(text, length // 2, "…") for text in texts)
    whole, summary, setup = head_and_tail(whole, length * _MOST_PARTS, "…"), "", conversation.prompt.setup
    for start in range(0, len(whole), length):
        earlier = f"A summary of what came before:\n{summary}\n\n" if summary else ""
        text = f"{earlier}The conversation:\n{whole[start : start + length]}\n\n{_ASK}"
        ask = new_message(conversation.turn.shown, "person", [TextPart(text=text)])
        prompt = setup.model.new_prompt(_SUMMARISER, [], conversation.prompt.cache_key, setup.effort)
        reply = await _request_summary(conversation, prompt, estimate_tokens(ask), ask)
        if not (summary := text_in(reply.parts).strip()) or reply.stop == "refusal":
            raise _too_full("the model gave no summary")
    return summary


async def _request_summary(conversation: Conversation, prompt: Prompt, tokens: int, ask: Message) -> Reply:
    reply = await conversation.request(prompt, tokens, [ask], _summary_tokens(conversation))
    # The few words that were left of an allowance must not stand for the conversation in every later turn.
    if reply.stop == "length" and (limit := conversation.binding_limit):
        raise limit_reached(f"a summary was cut off at the turn's limit of {limit}", by_tokens=True)
    return reply


def _summary_tokens(conversation: Conversation) -> int:
    return max(min(int((conversation.window or 10**6) * _SUMMARY), _LONGEST_SUMMARY), 64)


def _as_text(message: Message) -> str:
    lines = []
    for part in message.parts:
        if isinstance(part, ToolCallPart):
            lines.append(f"(calls {part.name} with {encode(part.arguments).decode()})")
        elif not isinstance(part, ReasoningPart):
            lines.append("(an image)" if isinstance(part, ImagePart) else part.text)
    return f"{'earlier summary' if message.origin == 'compaction' else message.role}: " + "\n".join(lines)


def _too_full(cause: str) -> NaryaError:
    advice = "Send a shorter message, choose a model with a larger window, or fork from an earlier message."
    return NaryaError(
        Problem.CONTEXT_FULL, f"The conversation does not fit the model, and {cause.rstrip('.')}. {advice}"
    )
