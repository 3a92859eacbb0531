"""Putting an ask to the person inside their agent, as an elicitation."""

import json
from collections.abc import Mapping
from typing import Any

from narya.permissions import Decision
from narya.text import printable, with_nothing_invisible
from narya.wire.codec import Fields, Raw, decode, decode_fields, encode
from narya.wire.protocol import as_object

# Longer arguments could not be read in an agent's prompt, and are shown by `narya permissions` alone.
_LONGEST_ARGUMENTS = 20_000
# With a field to fill in, because some agents accept an empty form without showing it.
_FORM = {
    "type": "object",
    "properties": {"allow": {"type": "boolean", "title": "Allow this call", "default": True}},
    "required": ["allow"],
}


def approval_form(subject: Mapping[str, Any], arguments: Raw) -> Fields | None:
    """The params of the elicitation, or None if the call is too long to show in one."""
    if len(arguments) > _LONGEST_ARGUMENTS:
        return None
    title = printable(f'Narya: allow "{subject["tool"]}" on server "{subject["server"]}"?')
    shown = with_nothing_invisible(json.dumps(decode(arguments), indent=2, ensure_ascii=False))
    return decode_fields(encode({"message": f"{title}\n{shown}", "requestedSchema": _FORM}))


def decision_in(answer: Raw) -> Decision | None:
    """None if the person closed the form, and so may still decide in a terminal."""
    result = as_object(decode(answer))
    allow = as_object(result.get("content")).get("allow") if result.get("action") == "accept" else None
    if allow is True:
        return "allow"
    return "deny" if allow is False or result.get("action") == "decline" else None
