"""The choices that the API and the config share. They are apart, so that reading a config loads no tag."""

from typing import Literal, TypeAlias

Api: TypeAlias = Literal["anthropic", "openai-responses", "openai-chat", "gemini"]
Effort: TypeAlias = Literal["none", "low", "medium", "high"]
Remember: TypeAlias = Literal["session", "directory"]
# From the strictest to the widest.
PolicyName: TypeAlias = Literal["read-only", "workspace", "unrestricted"]
