"""From a session's messages and events, to the updates that show them in an editor. This does no I/O."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias
from uuid import uuid4

from acp import schema

from narya._util.text import one_line
from narya.acp import tool_calls
from narya.cli.transcripts import text_of

Update: TypeAlias = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.AvailableCommandsUpdate
    | schema.CurrentModeUpdate
    | schema.ConfigOptionUpdate
    | schema.SessionInfoUpdate
    | schema.UsageUpdate
)

# Each update replaces a call's whole content, so only the end of a running command's output is sent.
_LIVE_OUTPUT_LENGTH = 8000
# A hook may give the model pages of instructions with each message.
_HOOK_TEXT_LENGTH = 200


def note(text: str) -> schema.AgentMessageChunk:
    """Narya's own words, which the model does not get."""
    return schema.AgentMessageChunk(
        content=schema.TextContentBlock(text=f"\n\n**Narya:** {text}\n\n"), message_id=str(uuid4())
    )


class View:
    def __init__(self, main_lane: str, directory: str) -> None:
        self._main_lane, self._directory = main_lane, directory
        # The agent of each subagent's lane.
        self.subagents: dict[str, str] = {}
        # The turns whose first message the editor has already, since it sent it.
        self.prompted: set[str] = set()
        self._shown_messages: set[str] = set()
        # For each unfinished message, how much of its text and of its reasoning has been sent.
        self._sent: dict[str, dict[str, int]] = {}
        self._calls: dict[str, schema.ToolCallStart] = {}
        self._outputs: dict[str, tuple[int, str]] = {}

    def shows(self, lane_id: str | None) -> bool:
        """A side lane belongs to the client that made it."""
        return lane_id == self._main_lane or lane_id in self.subagents

    def call(self, lane_id: str, call_id: str) -> schema.ToolCallStart | None:
        """One that has no result yet."""
        return self._calls.get(_id_of(lane_id, call_id))

    def of_event(self, kind: str, data: Mapping[str, Any]) -> Iterator[Update]:
        if kind == "lane.created" and data["kind"] == "subagent" and self.shows(data["parentId"]):
            self.subagents[data["laneId"]] = data["agent"]
        if not self.shows(lane := data.get("laneId", "")):
            return
        match kind:
            case "message.delta" if lane == self._main_lane and data["messageId"] not in self._shown_messages:
                yield from self._rest(data["messageId"], data["kind"], data["offset"], data["text"])
            case "message.created" if "parts" in data:
                yield from self.of_message(data)
            case "tool.started" if call := self.call(lane, data["callId"]):
                # This also takes away the question of an ask.
                yield schema.ToolCallProgress(
                    tool_call_id=call.tool_call_id, status="in_progress", content=[]
                )
            case "tool.output" if call := self.call(lane, data["callId"]):
                yield self._output(call.tool_call_id, data["offset"], data["text"])
            case "turn.retrying" if lane == self._main_lane:
                void = " The reply above is void." if self._sent.pop(data.get("messageId", ""), None) else ""
                yield note(f"Trying again in {data['seconds']:.1f} s ({data['reason']}).{void}")
            case "package.hook-finished" if "systemMessage" in data:
                yield note(f"A hook of {data['package']} says: {data['systemMessage']}")
            case "sandbox.unavailable":
                yield note(data["reason"])

    def of_message(self, message: Mapping[str, Any]) -> Iterator[Update]:
        """What has not been shown of it."""
        if message["id"] in self._shown_messages:
            return
        self._shown_messages.add(message["id"])
        lane = message["laneId"]
        if lane == self._main_lane:
            yield from self._words_of(message)
        for part in message["parts"]:
            if part["type"] == "tool-call":
                call_id = _id_of(lane, part["id"])
                self._calls[call_id] = tool_calls.started(
                    call_id, part, self._directory, self.subagents.get(lane)
                )
                yield self._calls[call_id]
            elif part["type"] == "tool-result" and (
                call := self._calls.pop(_id_of(lane, part["callId"]), None)
            ):
                self._outputs.pop(call.tool_call_id, None)
                yield tool_calls.ended(call, part)

    def _words_of(self, message: Mapping[str, Any]) -> Iterator[Update]:
        message_id, parts = message["id"], message["parts"]
        match message["origin"]:
            case "model":
                # The stream may leave out the deltas of a message that has ended.
                for kind in ("reasoning", "text"):
                    whole = "".join(part["text"] for part in parts if part["type"] == kind)
                    yield from self._rest(message_id, kind, 0, whole)
                self._sent.pop(message_id, None)
            case "person" if message["turnId"] in self.prompted:
                self.prompted.remove(message["turnId"])
            case "person":
                if text := message.get("typed") or text_of(message):
                    yield schema.UserMessageChunk(
                        content=schema.TextContentBlock(text=text), message_id=message_id
                    )
                for part in (part for part in parts if part["type"] == "image"):
                    image = schema.ImageContentBlock(data=part["data"], mime_type=part["mediaType"])
                    yield schema.UserMessageChunk(content=image, message_id=message_id)
            case "hook":
                yield note(f"A hook tells the model: {one_line(text_of(message), _HOOK_TEXT_LENGTH)}")
            case "compaction":
                yield note("Compacted the conversation: a summary stands for its older messages.")
            case origin if origin != "tool":
                yield note(text_of(message))

    def _rest(self, message_id: str, kind: str, offset: int, text: str) -> Iterator[Update]:
        """Text after a gap waits for the whole message."""
        sent = self._sent.get(message_id, {}).get(kind, 0)
        if offset <= sent < offset + len(text):
            self._sent.setdefault(message_id, {})[kind] = offset + len(text)
            chunk = schema.AgentMessageChunk if kind == "text" else schema.AgentThoughtChunk
            yield chunk(content=schema.TextContentBlock(text=text[sent - offset :]), message_id=message_id)

    def _output(self, call_id: str, offset: int, text: str) -> Update:
        end, earlier = self._outputs.get(call_id, (0, ""))
        shown = ((earlier if offset == end else "…") + text)[-_LIVE_OUTPUT_LENGTH:]
        self._outputs[call_id] = offset + len(text), shown
        return schema.ToolCallProgress(tool_call_id=call_id, content=[tool_calls.as_output(shown)])


def _id_of(lane_id: str, call_id: str) -> str:
    """Some models number their calls, so two lanes may use one id."""
    return f"{lane_id}/{call_id}"
