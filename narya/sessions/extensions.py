"""The slots that a package can fill with a command, which reads JSON and prints text."""

from collections.abc import Callable, Mapping, Sequence

import trio

from narya.model import EventType, Message
from narya.model.conversion import converter
from narya.packages.package import Slot
from narya.sessions.programs import Programs
from narya.wire.codec import encode


async def from_slot(
    programs: Programs,
    slot: Slot,
    messages: Sequence[Message],
    more: Mapping[str, object] = {},
    is_usable: Callable[[str], bool] = bool,
) -> str:
    """Empty if no package has the slot, or if its command gives nothing of use."""
    if not (program := programs.context.package_code.slots.get(slot)):
        return ""
    if slot == "title" and not await _is_let_through(programs):
        return ""
    session = programs.turn.session
    about = {"slot": slot, "sessionId": session.id, "directory": session.working_directory, **more}
    given = await trio.to_thread.run_sync(
        lambda: encode({**about, "messages": list(map(converter.unstructure, messages))})
    )
    # In the package's folder, a relative name in the command is never a file that a model wrote.
    finished = await programs.run(program, given, program.variables.get("CLAUDE_PLUGIN_ROOT", "/"))
    text = programs.mask_keys(finished.output) if finished.status == 0 else ""
    outcome = finished.failure if finished.status else "used" if text and is_usable(text) else "unusable"
    programs.record(
        EventType.PACKAGE_EXTENSION_FINISHED, program, finished, {"slot": slot, "outcome": outcome}
    )
    return text if outcome == "used" else ""


async def _is_let_through(programs: Programs) -> bool:
    """Whether the turn's message may leave the host. A turn that completes has had no message blocked."""
    if not any(hook.event == "UserPromptSubmit" for hook in programs.context.package_code.hooks):
        return True
    await programs.turn.ended.wait()
    return programs.turn.shown.status == "completed"
