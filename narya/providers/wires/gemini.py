"""Gemini's generateContent."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import msgspec

from narya.model.messages import ImagePart, ReasoningPart, ToolCallPart, ToolResultPart, Usage
from narya.providers.failures import AttemptError, from_error
from narya.providers.images import ImageRules
from narya.providers.json_text import count_at, dig, encode
from narya.providers.reply import DeltaKind, Stop
from narya.providers.tool_definitions import Tool
from narya.providers.wires.reader import Block, Reader
from narya.providers.wires.writer import AssistantPart, Item, UserPart, Writer, opaque_of, present

_VERSION = re.compile(r"gemini-(\d+(?:\.\d+)?)")
_BUDGETS = {"none": 0, "low": 2048, "medium": 8192, "high": 24576}
# What Google documents as the signature for a call that another model made.
_NO_SIGNATURE = "skip_thought_signature_validator"
_STOPS: dict[str, Stop] = {"STOP": "end", "MAX_TOKENS": "length", "CONTINUATION": "length"}
_REFUSAL = re.compile(
    r"SAFETY|RECITATION|BLOCKLIST|PROHIBITED|SPII|LANGUAGE|ESCALATION|PUP_LIMITED|MODEL_ARMOR"
)


class GeminiWriter(Writer):
    image_rules = ImageRules(refused_types=("image/gif",))

    @property
    def path(self) -> str:
        return f"/models/{quote(self.model.removeprefix('models/'), safe='')}:streamGenerateContent?alt=sse"

    @property
    def has_images_in_results(self) -> bool:
        return (self._version or 0) >= 3

    def head(self, instructions: str, tools: Sequence[Tool]) -> Item:
        declarations = [
            present(name=tool.name, description=tool.description, parametersJsonSchema=tool.schema)
            for tool in tools
        ]
        return present(
            systemInstruction=instructions and {"parts": [{"text": instructions}]},
            tools=declarations and [{"functionDeclarations": declarations}],
        ) | {"contents": []}

    def settings(self, max_output: int | None) -> Item:
        thinking: Item = {}
        if self.effort != "none" and (self.effort or (self._version or 0) >= 2.5):
            thinking["includeThoughts"] = True
        if self.effort and self._is_before_3:
            thinking["thinkingBudget"] = _BUDGETS[self.effort]
        elif self.effort:
            thinking["thinkingLevel"] = "MINIMAL" if self.effort == "none" else self.effort.upper()
        return {"generationConfig": present(maxOutputTokens=max_output, thinkingConfig=thinking)}

    def user(self, parts: Sequence[UserPart]) -> list[Item]:
        content = [_image(part) if isinstance(part, ImagePart) else {"text": part.text} for part in parts]
        return [{"role": "user", "parts": content}]

    def assistant(self, parts: Sequence[AssistantPart]) -> list[Item]:
        content: list[Item] = []
        needs_signature = not self._is_before_3
        for part in parts:
            signature = opaque_of(part, "thought_signature")
            if isinstance(part, ToolCallPart):
                call = {"id": part.id, "name": part.name, "args": part.arguments}
                signature = signature or (needs_signature and _NO_SIGNATURE)
                content.append(present(functionCall=call, thoughtSignature=signature))
                needs_signature = False
            elif signature or part.text.strip():
                is_thought = isinstance(part, ReasoningPart) and opaque_of(part, "thought")
                content.append({"text": part.text, **present(thought=is_thought, thoughtSignature=signature)})
        return [{"role": "model", "parts": content}]

    def results(self, results: Sequence[ToolResultPart]) -> list[Item]:
        responses = [
            present(
                id=result.call_id,
                name=result.name,
                response={"error" if result.is_error else "output": result.text},
                parts=self.has_images_in_results and [_image(image) for image in result.images or ()],
            )
            for result in results
        ]
        return [{"role": "user", "parts": [{"functionResponse": response} for response in responses]}]

    @property
    def _version(self) -> float | None:
        found = _VERSION.search(self.model)
        return float(found[1]) if found else None

    @property
    def _is_before_3(self) -> bool:
        """A name with no version, such as `gemini-flash-latest`, stands for a new model."""
        return (self._version or 3) < 3


def _image(image: ImagePart) -> Item:
    return {"inlineData": {"mimeType": image.media_type, "data": image.data}}


class _Call(msgspec.Struct, gc=False):
    id: str | None = None
    name: str | None = None
    args: Any = None


class _Part(msgspec.Struct, gc=False, rename="camel"):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: _Call | None = None


class _Content(msgspec.Struct, gc=False):
    parts: list[_Part] | None = None


class _Candidate(msgspec.Struct, gc=False, rename="camel"):
    content: _Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None


class _Counts(msgspec.Struct, gc=False, rename="camel"):
    prompt_token_count: Any = None
    cached_content_token_count: Any = None
    candidates_token_count: Any = None
    thoughts_token_count: Any = None


class _Chunk(msgspec.Struct, gc=False, rename="camel"):
    candidates: list[_Candidate] | None = None
    usage_metadata: _Counts | None = None
    prompt_feedback: Any = None
    error: Any = None


class GeminiReader(Reader):
    decoder = msgspec.json.Decoder(_Chunk)
    _open: Block | None = None
    _counts: _Counts | None = None

    def on_event(self, event: _Chunk) -> None:
        self._counts = event.usage_metadata or self._counts
        if event.error:
            raise from_error(event.error)
        if event.prompt_feedback and dig(event.prompt_feedback, "blockReason"):
            self.stop = "refusal"
        if not event.candidates:
            return
        candidate = event.candidates[0]
        for part in (candidate.content and candidate.content.parts) or ():
            self._add(part)
        if reason := candidate.finish_reason:
            self.stop = "refusal" if _REFUSAL.search(reason) else _STOPS.get(reason)
            if self.stop is None:
                detail = f": {candidate.finish_message}" if candidate.finish_message else ""
                text = f"its reply ended with {reason}{detail}"
                if reason == "MISSING_THOUGHT_SIGNATURE":
                    # The fault is in the request, which has to change before it is sent again.
                    raise AttemptError(text, status=400)
                # Such as MALFORMED_FUNCTION_CALL, which another attempt may avoid.
                raise AttemptError(text, is_passing=True)

    def reported_usage(self) -> Usage | None:
        """Every chunk repeats the counts, so only the last are converted."""
        if not (counts := self._counts):
            return None
        return Usage(
            input_tokens=count_at(counts.prompt_token_count),
            cache_read_tokens=count_at(counts.cached_content_token_count),
            output_tokens=count_at(counts.candidates_token_count) + count_at(counts.thoughts_token_count),
        )

    def _add(self, part: _Part) -> None:
        if call := part.function_call:
            block = self.open(None, Block("call", call.id or "", call.name or ""))
            self.write(block, "{}" if call.args is None else encode(call.args).decode())
            self._open = None
        elif part.text or part.thought_signature:
            kind: DeltaKind = "reasoning" if part.thought else "text"
            if self._open is None or self._open.kind != kind:
                self._open = self.open(None, Block(kind, opaque=present(thought=part.thought)))
            block = self._open
            self.write(block, part.text or "")
        else:
            return
        if part.thought_signature:
            # A signature has to stay on its part, so a part has at most one.
            block.opaque["thought_signature"], self._open = part.thought_signature, None
