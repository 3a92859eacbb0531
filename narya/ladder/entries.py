"""One file of the ladder, as it was loaded."""

from collections.abc import Mapping
from typing import Any

from attrs import field, frozen

from narya.model.choices import EntryKind, EntryOrigin, EntryState


@frozen(kw_only=True)
class Entry:
    kind: EntryKind
    # As it is typed after the slash, with any namespace, such as "frontend:component".
    name: str
    description: str
    origin: EntryOrigin
    path: str
    state: EntryState
    problem: str | None = None
    # The front matter, and the text after it with LF for line endings. Both are empty unless it is active.
    fields: Mapping[str, Any] = field(factory=dict)
    body: str = ""
    # What `${CLAUDE_SKILL_DIR}`, `${CLAUDE_PLUGIN_ROOT}` and the like stand for in this file.
    variables: Mapping[str, str] = field(factory=dict)
