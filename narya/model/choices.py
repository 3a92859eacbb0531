"""The choices that the API and the config share. They are apart, so that reading a config loads no tag."""

from typing import Literal, TypeAlias

Api: TypeAlias = Literal["anthropic", "openai-responses", "openai-chat", "gemini"]
Effort: TypeAlias = Literal["none", "low", "medium", "high"]
SessionOrigin: TypeAlias = Literal["person", "schedule", "workflow"]
Remember: TypeAlias = Literal["session", "directory"]
EntryKind: TypeAlias = Literal["skill", "command", "agent", "workflow"]
# From the nearest to the farthest.
EntryOrigin: TypeAlias = Literal["repository", "repository-shared", "user", "package", "built-in"]
EntryState: TypeAlias = Literal["active", "shadowed", "withheld", "broken"]
# From the strictest to the widest.
PolicyName: TypeAlias = Literal["read-only", "workspace", "unrestricted"]
