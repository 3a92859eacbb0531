"""An ask: printed whole into the scrollback, and then put as a question."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from rich.text import Text

from narya._util.text import count, with_nothing_invisible
from narya.cli.diffs import visible_lines
from narya.cli.permissions import describe_ask
from narya.model.choices import Remember
from narya.operations.permissions import DecidePermission
from narya.terminal.calls import diff_heading, diff_rows
from narya.terminal.frames import Option, Question
from narya.terminal.lines import INDENT, chopped, plain, wrapped

# Only digits approve, since a message such as "stop" or "don't" must not.
_REMEMBER: dict[str, Remember] = {"2": "session", "3": "directory"}
_LONGEST_REASON = 2000
# More rows than this may have scrolled out of sight.
SURELY_SEEN = 10


def ask_rows(ask: Mapping[str, Any], width: int, *, is_own: bool) -> list[Text]:
    """The margin sets the model's lines apart, so that none can pass for Narya's own."""
    bar, onward = plain("  │ ", "magenta"), plain("  ↪ ", "magenta")
    name = ask["tool"] if ask["server"] == "narya" else f"{ask['server']} {ask['tool']}"
    title = f"{name} needs your approval" if is_own else describe_ask(ask)
    rows = wrapped(_visible(title, "bold"), width, plain("◆ ", "magenta"))
    if "command" in ask:
        text = ask["command"]
    elif ask.get("diff"):
        # The diff's own heading names the file, with any link resolved.
        text = "\n".join(diff_heading(ask["diff"]))
    else:
        text = with_nothing_invisible(json.dumps(ask["arguments"], indent=2, ensure_ascii=False))
    rows += [row for line in visible_lines(text) for row in chopped(line, width, "", bar, onward)]
    rows += diff_rows(ask.get("diff") or "", width)
    if "command" in ask and (
        others := {key: each for key, each in ask["arguments"].items() if key != "command"}
    ):
        rows += wrapped(_visible(f"With {json.dumps(others)[1:-1]}.", ""), width)
    if "because" in ask:
        rows += wrapped(_visible(f"It asks because {ask['because']}.", ""), width)
    if "grants" in ask:
        grants = _visible(f"Remembering it allows: {', '.join(ask['grants'])}", "")
        rows += wrapped(grants, width, INDENT)
    return rows


def ask_question(ask: Mapping[str, Any], rows: int, decide: Callable[[DecidePermission], None]) -> Question:
    def answer(key: str, reason: str) -> None:
        if key == "n":
            decide(DecidePermission(ask["id"], "deny", reason.strip()[:_LONGEST_REASON] or None))
        else:
            decide(DecidePermission(ask["id"], "allow", remember=_REMEMBER.get(key)))

    lasting = [Option("2", "Yes, for this session"), Option("3", "Yes, always in this directory")]
    options = [
        Option("1", "Yes, once"),
        *(lasting if "grants" in ask else ()),
        Option("n", "No, and say why", "Why not, or what should it do instead? You may leave this empty."),
    ]
    title = "Run this command?" if "command" in ask else "Make this change?" if "diff" in ask else "Allow it?"
    if rows > SURELY_SEEN:
        title += f" It takes {count(rows, 'line')} above: read from the ◆."
    return Question(ask["id"], title, options, answer)


def _visible(text: str, style: str) -> Text:
    return plain("\\n".join(visible_lines(text)), style)
