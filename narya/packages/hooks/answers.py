"""What a hook's exit code and output mean."""

from typing import Any

from attrs import frozen

from narya._util.text import shorten, well_formed
from narya.packages.hooks.running import Finished
from narya.packages.package import HookEvent
from narya.wire.codec import MalformedError, checked_object, decode
from narya.wire.protocol import as_object

LONGEST_TEXT = 10_000
_BLOCKING_CODE = 2
_TAKE_PLAIN_TEXT = ("SessionStart", "UserPromptSubmit")


@frozen
class Answer:
    package: str
    # "passed", "blocked", "asked", "stopped", or the name of a failure.
    outcome: str
    reason: str = ""
    context: str = ""
    updated_input: dict[str, Any] | None = None
    # For the person, and not for the model.
    system_message: str = ""

    @property
    def objects(self) -> bool:
        return self.outcome in ("blocked", "stopped")


def read_answer(package: str, event: HookEvent, finished: Finished) -> Answer:
    if finished.status == _BLOCKING_CODE:
        return Answer(package, "blocked", _text(finished.errors))
    if finished.status != 0:
        return Answer(package, finished.failure)
    if finished.output.startswith("{"):
        try:
            return _from_fields(package, decode(checked_object(finished.output.encode())))
        except MalformedError:
            if event not in _TAKE_PLAIN_TEXT:
                return Answer(package, "failed")
    return Answer(package, "passed", context=_text(finished.output) if event in _TAKE_PLAIN_TEXT else "")


def _from_fields(package: str, fields: dict[str, Any]) -> Answer:
    specific = as_object(fields.get("hookSpecificOutput"))
    decisions = [specific.get("permissionDecision"), fields.get("decision")]
    reason = specific.get("permissionDecisionReason") or fields.get("reason") or fields.get("systemMessage")
    updated = specific.get("updatedInput")
    if fields.get("continue") is False:
        outcome, reason = "stopped", fields.get("stopReason") or reason
    elif "deny" in decisions or "block" in decisions:
        outcome = "blocked"
    elif "ask" in decisions:
        outcome = "asked"
    elif all(each in (None, "", "allow", "approve") for each in decisions) and isinstance(
        updated, dict | None
    ):
        outcome = "passed"
    else:
        return Answer(package, "failed")
    context = _text(specific.get("additionalContext"))
    updated = updated if isinstance(updated, dict) else None
    return Answer(package, outcome, _text(reason), context, updated, _text(fields.get("systemMessage")))


def _text(value: object) -> str:
    return shorten(well_formed(value).strip(), LONGEST_TEXT) if isinstance(value, str) else ""
