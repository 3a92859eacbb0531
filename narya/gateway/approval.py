"""Putting an ask to the person inside their agent, as an elicitation."""

import json

import trio

from narya._util.text import printable, with_nothing_invisible
from narya.permissions.asks import Action, Decision
from narya.toolservers.protocol.questions import ClientFeatures, Question
from narya.toolservers.request import ServerRequest
from narya.wire.codec import Raw, decode, decode_fields, encode
from narya.wire.protocol import as_object

# Longer arguments could not be read in an agent's prompt, and are shown by `narya permissions` alone.
_LONGEST_ARGUMENTS = 20_000
_PROGRESS_EVERY = 5
_METHOD = "elicitation/create"
# It has a field to fill in, because some agents accept an empty form without showing it.
_FORM = {
    "type": "object",
    "properties": {"allow": {"type": "boolean", "title": "Allow this call", "default": True}},
    "required": ["allow"],
}


async def prompt_in_agent(
    request: ServerRequest, features: ClientFeatures, action: Action, arguments: Raw
) -> Decision:
    """Ask in the agent, with progress so that it does not time out. With no answer, wait until cancelled."""
    decide, decisions = trio.open_memory_channel[Decision](1)

    def on_answer(answer: Raw) -> None:
        if decision := _decision_in(answer):
            decide.send_nowait(decision)

    question = None
    if len(arguments) <= _LONGEST_ARGUMENTS and features.can_answer(_METHOD, {}):
        title = printable(f'Narya: allow "{action["tool"]}" on server "{action["server"]}"?')
        shown = with_nothing_invisible(json.dumps(decode(arguments), indent=2, ensure_ascii=False))
        form = decode_fields(encode({"message": f"{title}\n{shown}", "requestedSchema": _FORM}))
        question = Question("narya-approval", _METHOD, form, {request}, on_answer, lambda _: None)
        request.deliver_questions([question])
    try:
        reports = 0
        while True:
            reports += 1
            # Progress has to rise, so these stay below whatever the server goes on to report.
            progress = {"progress": reports / 1_000_000, "message": "Waiting for the user's approval."}
            request.deliver_progress(decode_fields(encode(progress)))
            with trio.move_on_after(_PROGRESS_EVERY):
                return await decisions.receive()
    finally:
        if question:
            question.withdraw()


def _decision_in(answer: Raw) -> Decision | None:
    """None if the person closed the form, and so may still decide in a terminal."""
    result = as_object(decode(answer))
    allow = as_object(result.get("content")).get("allow") if result.get("action") == "accept" else None
    if allow is True:
        return "allow"
    return "deny" if allow is False or result.get("action") == "decline" else None
