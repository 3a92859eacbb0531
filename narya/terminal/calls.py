"""How a tool call looks, while it runs and once it has a result."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from rich.text import Text

from narya._util.text import count, one_line
from narya.cli.diffs import visible_lines
from narya.terminal.lines import INDENT, chopped, cut, gist, joined, plain

_OUTPUT_LINES, _DIFF_LINES = 4, 30
_KEPT_OUTPUT = 4000
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SUBJECTS = {
    "bash": ["command"],
    "read": ["path"],
    "edit": ["path"],
    "write": ["path"],
    "search": ["pattern", "path", "glob"],
    "task": ["agent", "prompt"],
    "skill": ["name"],
}
# The person has no use for a few lines of what these give.
_ONLY_COUNTED = ("read", "search", "skill")
_DIFF_STYLES = {"+": "green", "-": "red"}


@dataclass
class Call:
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    has_started: bool = False
    output: str = ""
    # Of a subagent: how many calls it has made, and the latest.
    steps: int = 0
    latest_step: str = ""

    @property
    def subject(self) -> str:
        if keys := _SUBJECTS.get(self.name):
            return " · ".join(str(self.arguments[key]) for key in keys if self.arguments.get(key))
        return " ".join(
            f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in self.arguments.items()
        )

    def add_output(self, text: str) -> None:
        self.output = (self.output + text)[-_KEPT_OUTPUT:]

    def running(self, spinner: str, width: int) -> list[Text]:
        title = self._title((spinner, "cyan") if self.has_started else ("○", "dim"), "", width)
        if self.steps:
            return [title, *_under([f"{count(self.steps, 'call')} · {self.latest_step}"], width)]
        return [title, *_under(output_lines(self.output)[-_OUTPUT_LINES:], width)]

    def finished(self, result: Mapping[str, Any], width: int, *, hides_diff: bool) -> tuple[list[Text], bool]:
        """Its rows, and whether they leave something out."""
        mark = ("✗", "red") if result.get("isError") else ("●", "green")
        if diff := result.get("diff"):
            rows = [] if hides_diff else diff_rows(diff, width)
            title = self._title(mark, diff_size(diff), width)
            return [title, *rows[:_DIFF_LINES], *_more(len(rows) - _DIFF_LINES)], len(rows) > _DIFF_LINES
        lines = output_lines(result["text"])
        if self.name in _ONLY_COUNTED and not result.get("isError"):
            size = count(len(result["images"]), "image") if "images" in result else count(len(lines), "line")
            return [self._title(mark, size, width)], True
        title = self._title(mark, count(self.steps, "call") if self.steps else "", width)
        more = _more(len(lines) - _OUTPUT_LINES)
        # A command's outcome is at the end of its output.
        if self.name == "bash":
            return [title, *more, *_under(lines[-_OUTPUT_LINES:], width)], True
        return [title, *_under(lines[:_OUTPUT_LINES], width), *more], True

    def unfolded(self, result: Mapping[str, Any], width: int) -> list[Text]:
        margin = plain("  │ ", "dim")
        first, *others = self.subject.split("\n")
        rows = chopped(f"{self.name} {first}", width, "bold", plain("▾ ", "dim"), plain(INDENT))
        for line in others:
            rows += chopped(line, width, "bold", plain(INDENT), plain(INDENT))
        if diff := result.get("diff"):
            return rows + diff_rows(diff, width)
        lines = output_lines(result["text"])
        return rows + [row for line in lines for row in chopped(line, width, "", margin, margin)]

    def _title(self, mark: tuple[str, str], size: str, width: int) -> Text:
        name, size = one_line(self.name, 60), size and f"  {size}"
        subject = gist(self.subject, max(width - len(name) - len(size) - 3, 10))
        return cut(joined(mark, " ", (name, "bold"), " ", subject, (size, "dim")), width)


def output_lines(text: str) -> list[str]:
    """Without a program's colours and cursor moves, and with only the last state of a progress bar."""
    lines = _TERMINAL_CODE.sub("", text).rstrip().split("\n")
    return [line.rstrip("\r").rpartition("\r")[2] for line in lines] if text.strip() else []


def diff_size(diff: str) -> str:
    marks = [line[:1] for line in diff.partition("\n@@")[2].split("\n")]
    return f"+{marks.count('+'):,} -{marks.count('-'):,}"


def diff_heading(diff: str) -> list[str]:
    """The lines that `diff_rows` leaves out."""
    return list(takewhile(lambda line: not _HUNK.match(line), diff.removesuffix("\n").split("\n")))


def diff_rows(diff: str, width: int) -> list[Text]:
    """Of one file, whole, with line numbers."""
    rows: list[Text] = []
    old = new = None
    for line in visible_lines(diff):
        if hunk := _HUNK.match(line):
            rows += [] if old is None else [plain("      ⋮", "dim")]
            old, new = int(hunk[1]), int(hunk[2])
        elif old is not None and new is not None:
            mark, style = line[:1], _DIFF_STYLES.get(line[:1], "")
            number = {"-": old, "\\": ""}.get(mark, new)
            old, new = old + (mark in " -"), new + (mark in " +")
            first = joined((f"{number:>7} ", "dim"), (f"{mark} ", style))
            rows += chopped(line[1:], width, style, first, plain("↪ ".rjust(first.cell_len), "dim"))
    return rows


def _under(lines: list[str], width: int) -> list[Text]:
    return [cut(plain(f"  │ {line[: width * 2]}", "dim"), width) for line in lines]


def _more(lines: int) -> list[Text]:
    return [plain(f"  ┆ {count(lines, 'more line')} (Ctrl-O)", "dim")] if lines > 0 else []
