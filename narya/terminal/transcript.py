"""A session's messages and events, as rows: those that are finished, and those that still change."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rich.text import Text

from narya._util.text import count, one_line
from narya.cli.session_ids import short
from narya.cli.transcripts import text_of
from narya.terminal.calls import Call
from narya.terminal.frames import PERSON_MARK
from narya.terminal.lines import cut, gist, joined, paragraphs, plain
from narya.terminal.markdown import MarkdownStream, rendered
from narya.terminal.page import Page

Json = Mapping[str, Any]

_KEPT_FOLDS = 100
_MESSAGE_LINES, _NOTICE_LINES, _REASONING_ROWS = 20, 6, 3
_HOW_LONG = {None: "once", "session": "for this session", "directory": "from now on in this directory"}
_LABELS = {"host": "Narya", "compaction": "The conversation was compacted", "workflow": "Workflow"}


@dataclass
class _Reply:
    id: str
    markdown: MarkdownStream = field(default_factory=MarkdownStream)
    lengths: dict[str, int] = field(default_factory=lambda: {"text": 0, "reasoning": 0})
    reasoning: list[str] = field(default_factory=list)
    has_rows: bool = False


class _Step(Call):
    """A workflow's step, which looks like a call."""

    @property
    def subject(self) -> str:
        return str(self.arguments["title"])


class Transcript:
    """It shows each message once, however its deltas, its event and the stored transcript overlap."""

    def __init__(self, page: Page, lane_id: str | None) -> None:
        self._page, self._lane_id = page, lane_id
        # What Ctrl-O prints, for a given width.
        self.folds = deque[Callable[[int], list[Text]]](maxlen=_KEPT_FOLDS)
        # The calls whose diff an ask has shown.
        self.asked_calls: set[str] = set()
        self.last_reply = ""
        self._seen: set[str] = set()
        self._reply: _Reply | None = None
        self._calls: dict[str, Call] = {}
        # By lane: the call that each subagent works for, and each side question that is open.
        self._subagents: dict[str, Call] = {}
        self._side_questions: dict[str, str] = {}

    def on_event(self, kind: str, data: Json) -> None:
        is_main = data.get("laneId") == self._lane_id
        match kind:
            case "message.created" if "parts" in data:
                self.add(data)
            case "message.delta" if is_main and data["messageId"] not in self._seen:
                self._stream(data["messageId"], data["kind"], data["offset"], data["text"])
            case "tool.started" if is_main and data.get("callId") in self._calls:
                self._calls[data["callId"]].has_started = True
            case "tool.output" if is_main:
                if data["callId"] == "setup":
                    self._calls.setdefault("setup", Call("setup", has_started=True))
                if call := self._calls.get(data["callId"]):
                    call.add_output(data["text"])
            case "workflow.step-started":
                self._calls[data["callId"]] = _Step(data["kind"], {"title": data["title"]}, has_started=True)
            case "workflow.step-finished" if call := self._calls.pop(data["callId"], None):
                result = {"text": data.get("error", ""), "isError": data["status"] != "completed"}
                self._page.block(call.finished(result, self._page.width, hides_diff=True)[0], group="call")
            case "workflow.finished":
                self._calls.clear()
                if data["status"] != "completed":
                    self._page.note(f"To go on with the run: /workflows resume {short(data['runId'])}")
            case "lane.created":
                if call := self._subagents.get(data.get("parentId", "")) or self._calls.get(
                    data.get("callId", "")
                ):
                    self._subagents[data["laneId"]], call.has_started = call, True
            case "lane.finished":
                self._subagents.pop(data["laneId"], None)
            case "package.hook-finished" if "systemMessage" in data:
                self._page.note(f"A hook of {data['package']} says: {data['systemMessage']}")
            case "turn.retrying" if is_main:
                void = " The reply above is void." if self._end_reply() else ""
                self._page.note(f"Trying again in {data['seconds']:.1f} s: {data['reason']}.{void}", "yellow")
            case "turn.finished":
                self._finish_turn(data, is_main)
            case "session.applied":
                self._page.note(f"Applied changes to {count(data['files'], 'file')}.")
            case "permission.decided" if "id" in data and data["decision"] == "allow":
                self._page.note(f"Allowed {_HOW_LONG[data.get('remember')]}.")
            case "stream.gap":
                self._page.note("The host no longer has some events. /history shows all messages.", "yellow")

    def add(self, message: Json) -> None:
        if message["id"] in self._seen:
            return
        self._seen.add(message["id"])
        if message["laneId"] != self._lane_id:
            self._add_from_other_lane(message)
            return
        self._calls.pop("setup", None)
        match message["origin"]:
            case "model":
                self._add_reply(message)
            case "tool":
                for result in message["parts"]:
                    self._add_result(result)
            case "person":
                images = sum(part["type"] == "image" for part in message["parts"])
                text = message.get("typed") or text_of(message)
                self._add_folded(text, "bold", plain(PERSON_MARK, "bold cyan"), _MESSAGE_LINES)
                if images:
                    self._page.add([plain(f"  with {count(images, 'image')}", "dim")])
            case origin:
                label = joined(("■ ", "blue"), (f"{_LABELS.get(origin, origin)}: ", "bold"))
                self._add_folded(text_of(message), "dim", label, _NOTICE_LINES)

    def unfinished(self, spinner: str) -> list[Text]:
        width, rows = self._page.width, list[Text]()
        if reply := self._reply:
            if reply.reasoning:
                latest = paragraphs("".join(reply.reasoning[-200:])[-width * 8 :], width, "dim italic")
                rows += [Text(), plain("∴ Thinking", "dim italic"), *latest[-_REASONING_ROWS:]]
            elif text := reply.markdown.unfinished(width):
                rows += text if reply.has_rows else [Text(), *text]
        if self._calls:
            rows += [Text(), *(row for call in self._calls.values() for row in call.running(spinner, width))]
        for question in self._side_questions.values():
            rows += [Text(), joined((f"{spinner} Aside: ", "blue"), gist(question, width - 10))]
        return rows

    def _stream(self, message_id: str, kind: str, offset: int, text: str) -> None:
        if not self._reply or self._reply.id != message_id:
            self._end_reply()
            self._reply = _Reply(message_id)
        reply = self._reply
        done = reply.lengths.get(kind, -1)
        # After a hole in the deltas, the rest comes with the whole message.
        if not offset <= done < offset + len(text):
            return
        reply.lengths[kind] = offset + len(text)
        if kind == "reasoning":
            reply.reasoning.append(text[done - offset :])
        else:
            self._fold_reasoning(reply)
            self._add_rows(reply, reply.markdown.feed(text[done - offset :], self._page.width))

    def _add_rows(self, reply: _Reply, rows: list[Text]) -> None:
        if rows:
            (self._page.add if reply.has_rows else self._page.block)(rows)
            reply.has_rows = True

    def _fold_reasoning(self, reply: _Reply) -> None:
        text, reply.reasoning = "".join(reply.reasoning).strip(), []
        if text:
            start = gist(text.replace("**", ""), max(self._page.width - 22, 10), "dim italic")
            self._page.block([joined(("∴ Thought: ", "dim italic"), start, (" (Ctrl-O)", "dim"))])
            self.folds.append(partial(paragraphs, text, style="italic", first=plain("∴ ", "dim")))

    def _end_reply(self) -> bool:
        """Whether it showed any text."""
        reply, self._reply = self._reply, None
        if reply:
            self._fold_reasoning(reply)
            self._add_rows(reply, reply.markdown.end(self._page.width))
        return bool(reply and reply.has_rows)

    def _add_reply(self, message: Json) -> None:
        for kind in ("reasoning", "text"):
            text = "".join(part["text"] for part in message["parts"] if part["type"] == kind)
            self._stream(message["id"], kind, 0, text)
        self._end_reply()
        self.last_reply = text_of(message) or self.last_reply
        self._calls |= _calls_in(message)

    def _add_result(self, result: Json) -> None:
        call = self._calls.pop(result["callId"], None) or Call(result["name"])
        rows, is_folded = call.finished(
            result, self._page.width, hides_diff=result["callId"] in self.asked_calls
        )
        self.asked_calls.discard(result["callId"])
        self._page.block(rows, group="call" if len(rows) == 1 else None)
        if is_folded:
            self.folds.append(partial(call.unfolded, result))

    def _add_folded(self, text: str, style: str, label: Text, most: int) -> None:
        width = self._page.width

        def rows(text: str, width: int) -> list[Text]:
            if label.cell_len > len(PERSON_MARK):
                return [cut(label.copy(), width), *paragraphs(text, width, style)]
            return paragraphs(text, width, style, label)

        start = text[: most * width]
        shown = rows(start, width)
        if len(shown) > most or start != text:
            shown = [*shown[:most], plain("  ┆ and more (Ctrl-O)", "dim")]
            self.folds.append(partial(rows, text))
        self._page.block(shown)

    def _add_from_other_lane(self, message: Json) -> None:
        lane, width = message["laneId"], self._page.width
        if task := self._subagents.get(lane):
            for call in _calls_in(message).values():
                task.steps, task.latest_step = task.steps + 1, one_line(f"{call.name} {call.subject}", 300)
        elif message["origin"] == "person":
            self._side_questions[lane] = text_of(message)
        elif message["origin"] == "model" and lane in self._side_questions and not _calls_in(message):
            title = joined(("Aside: ", "bold blue"), gist(self._side_questions[lane], width - 10, "bold"))
            rows = [joined(" ", title), *(row[1:] for row in rendered(text_of(message), width - 1))]
            self._page.block([joined(("┃", "blue"), row) for row in rows])

    def _finish_turn(self, data: Json, is_main: bool) -> None:
        self._side_questions.pop(data["laneId"], None)
        if is_main:
            self._end_reply()
            self._calls.pop("setup", None)
        if "error" in data:
            style = "red" if data["status"] == "failed" else "yellow"
            self._page.note(("" if is_main else "Aside: ") + data["error"]["message"], style)


def _calls_in(message: Json) -> dict[str, Call]:
    calls = (part for part in message["parts"] if part["type"] == "tool-call")
    return {each["id"]: Call(each["name"], each["arguments"]) for each in calls}
