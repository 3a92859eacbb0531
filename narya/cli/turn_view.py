"""Showing a turn: the answer on stdout, and the activity on stderr."""

import sys
from collections.abc import Mapping
from typing import Any

import click

from narya._util.text import one_line, printable, shorten
from narya.cli.amounts import usage_in_words
from narya.cli.output import note, terminal_columns
from narya.cli.session_ids import short
from narya.cli.transcripts import call_in_words, text_of

_LOGGED_LENGTH = 300
_LINES_OF_A_BURST = 10


class TurnView:
    def __init__(self, *, shows_answer: bool) -> None:
        """A terminal gets each reply as it comes. Anything else gets only the answer of a completed turn."""
        self._shows_answer, self._streams = shows_answer, shows_answer and sys.stdout.isatty()
        self._streamed: dict[str, int] = {}
        self._is_in_a_line, self._unended_output = False, ""
        self._unshown_calls: dict[str, str] = {}
        # The agent of each subagent's lane.
        self._subagents: dict[str, str] = {}

    def show(self, kind: str, data: Mapping[str, Any]) -> None:
        agent = self._subagents.get(data["laneId"])
        match kind:
            case "lane.created":
                self._subagents[data["laneId"]] = data["agent"]
            case "message.delta" if data["kind"] == "text" and not agent:
                self._stream(data["messageId"], data["offset"], data["text"])
            case "message.created" if data.get("origin") == "model":
                if not agent:
                    # The stream may leave out the deltas of a message that has ended.
                    self._stream(data["messageId"], 0, text_of(data))
                    self.end_line()
                calls = (part for part in data["parts"] if part["type"] == "tool-call")
                prefix = f"{agent}> " if agent else "> "
                self._unshown_calls |= {call["id"]: prefix + call_in_words(call) for call in calls}
            case "message.created" if data.get("origin") == "tool":
                for result in data["parts"]:
                    # A call that was refused, or that only searches the catalogue, has no `tool.started`.
                    self._show_call(result["callId"])
                    if result.get("isError"):
                        self.note(f"  {one_line(result['text'], _LOGGED_LENGTH)}", "yellow")
            case "tool.started":
                self._show_call(data["callId"])
            case "tool.output" if sys.stderr.isatty():
                self._show_output(data["text"])
            case "package.hook-finished" if "systemMessage" in data:
                self.note(f"A hook of {data['package']} says: {data['systemMessage']}", "yellow")
            case "sandbox.unavailable":
                self.note(data["reason"], "yellow")
            case "turn.retrying":
                void = " The text above is void." if self._streamed.get(data.get("messageId", "")) else ""
                self.note(f"Trying again in {data['seconds']:.1f} s ({data['reason']}).{void}", "yellow")
            case "session.compacted":
                self.note("Compacted the conversation: a summary stands for its older messages.", "dim")

    def note(self, text: str, colour: str | None) -> None:
        self.end_line()
        note(text, colour)

    def end_line(self) -> None:
        if self._is_in_a_line:
            self._is_in_a_line = False
            click.echo()

    def finish(self, turn: Mapping[str, Any]) -> None:
        if turn["status"] == "completed" and "text" not in turn and self._shows_answer:
            self.note("The model ended with no answer.", "yellow")
        elif turn["status"] == "completed" and self._shows_answer and not self._streams:
            click.echo(turn["text"].encode(errors="backslashreplace"), nl=not turn["text"].endswith("\n"))
        if "error" in turn:
            self.note(f"narya: {turn['error']['message']}", "red")
        self.note(f"session {short(turn['sessionId'])}: {usage_in_words(turn['usage'])}", "dim")

    def _show_call(self, call_id: str) -> None:
        if call := self._unshown_calls.pop(call_id, None):
            self._unended_output = ""
            length = max(terminal_columns(), 20) if sys.stderr.isatty() else _LOGGED_LENGTH
            self.note(one_line(call, length), "cyan")

    def _show_output(self, text: str) -> None:
        """Only whole lines, and only the last few of a burst."""
        *lines, self._unended_output = (self._unended_output[-_LOGGED_LENGTH:] + text).split("\n")
        for line in lines[-_LINES_OF_A_BURST:]:
            self.note(shorten(f"  {printable(line.rstrip(chr(13)).expandtabs())}", _LOGGED_LENGTH), "dim")

    def _stream(self, message_id: str, offset: int, text: str) -> None:
        done = self._streamed.get(message_id, 0)
        if self._streams and offset <= done < offset + len(text):
            self._streamed[message_id] = offset + len(text)
            click.echo(printable(text[done - offset :].replace("\r", ""), keep="\n\t"), nl=False)
            self._is_in_a_line = not text.endswith("\n")
