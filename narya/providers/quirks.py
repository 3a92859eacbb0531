"""How servers and models differ within one wire, and how a refused request reveals a difference."""

import re
from typing import Any, Literal

from attrs import evolve, frozen

from narya.model.choices import Effort


@frozen(kw_only=True)
class Quirks:
    """The defaults suit a server that nothing is known about."""

    call_ids: str = r"[A-Za-z0-9_-]{1,40}"
    most_tools: int | None = None
    # After a message with one of these roles, the server takes no message from the user.
    no_user_after: tuple[str, ...] = ()
    cache_markers: bool = True
    cache_key: bool = False
    refused_efforts: frozenset[Effort] = frozenset()
    # It answers a request that is over its window, having read only a part.
    accepts_overflow: bool = False

    # Anthropic Messages. The names of the models that are known to think adaptively tell, too.
    adaptive_thinking: bool = False
    block_binding: bool = True
    drop_unbound_thinking: bool = False

    # OpenAI Responses.
    encrypted_reasoning: bool = True
    reasoning_summary: bool = True

    # Chat completions.
    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    instructions_role: Literal["system", "user"] = "system"
    effort_field: Literal["reasoning_effort", "reasoning", "thinking"] = "reasoning_effort"
    stream_options: bool = True
    store_field: bool = False
    replays_reasoning: bool = True
    reasoning_with_calls: bool = False
    # Models whose names start so cache only what is marked.
    marked_models: tuple[str, ...] = ()

    def effort_for(self, wanted: Effort | None) -> Effort | None:
        """A model that cannot stop reasoning is asked to reason little."""
        if wanted == "none" and wanted in self.refused_efforts:
            wanted = "low"
        return None if wanted in self.refused_efforts else wanted


_CHANGES: list[tuple[str, dict[str, Any]]] = [
    (r"bound to a different conversation", {"drop_unbound_thinking": True}),
    (
        r"block_binding.{0,40}not (permitted|supported)|binding-controls.{0,30}for the",
        {"block_binding": False},
    ),
    (r"thinking.type.enabled.{0,40}not supported|use .{0,20}adaptive", {"adaptive_thinking": True}),
    (r"use .?max_completion_tokens", {"limit_field": "max_completion_tokens"}),
    (r"not support 'system'|system role not supported", {"instructions_role": "user"}),
    (r"stream_options", {"stream_options": False}),
    (r"cache_control", {"cache_markers": False}),
    (r"prompt_cache_key", {"cache_key": False}),
    (r"encrypted content is not supported", {"encrypted_reasoning": False}),
    (r"reasoning[. ]summar", {"reasoning_summary": False}),
    (
        r"reasoning_content.{0,80}(passed back|missing)|missing.{0,9}reasoning_c",
        {"reasoning_with_calls": True},
    ),
    (r"'reasoning(_content)?'.{0,60}(unsupported|not permitted|not allowed)", {"replays_reasoning": False}),
    (r"roles must alternate|role 'user' after role 'tool'", {"no_user_after": ("user", "tool")}),
    (r"tool call id.{0,200}length (of )?9", {"call_ids": r"[A-Za-z0-9]{9}"}),
    (r"tools.{0,40}(array too long|maximum).{0,60}\b128\b", {"most_tools": 128}),
]
_ABOUT_EFFORT = re.compile(
    r"effort|thinking[._ ]?(type|level|budget|config)|budget.{0,20}invalid|support (thinking|reasoning)"
    r"|(thinking|reasoning).{0,30}(not supported|unsupported|disabled|mandatory)",
    re.IGNORECASE,
)


def learn(quirks: Quirks, refusal: str) -> Quirks:
    """The quirks that a refusal shows. They are the same if it shows nothing new."""
    for pattern, change in _CHANGES:
        if re.search(pattern, refusal, re.IGNORECASE) and (changed := evolve(quirks, **change)) != quirks:
            return changed
    return quirks


def learn_effort(quirks: Quirks, refusal: str, wanted: Effort | None) -> Quirks:
    """Like `learn`, for a refusal of the effort that was asked for."""
    if (effort := quirks.effort_for(wanted)) and _ABOUT_EFFORT.search(refusal):
        return evolve(quirks, refused_efforts=quirks.refused_efforts | {effort})
    return quirks
