import re
from threading import Event

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from narya.terminal.asks import ask_rows
from narya.terminal.calls import Call
from narya.terminal.files import Files
from narya.terminal.lines import as_ansi
from narya.terminal.markdown import MarkdownStream, rendered
from narya.terminal.page import Page
from narya.terminal.transcript import Transcript

PIECES = [
    "\n",
    "\n\n",
    " ",
    "word",
    "```",
    "```py\n",
    "|a|b|\n",
    "|-|-:|\n",
    "|",
    "- ",
    "1. ",
    "> ",
    "# ",
    "**",
]
PIECES += [
    "`",
    "[a](b)",
    "![",
    "<b>",
    "&#27;",
    "&#x202e;",
    "&#10;",
    "\\",
    "\t",
    "\r",
    "\x1b]8;;x\x07",
    "\x9b",
]
PIECES += ["\u202e", "\ud800", "日本", "[red]", "'''", "~~", "<http://a.b>"]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def shown(rows):
    return re.sub(r"\x1b\[[0-9;]*m", "", as_ansi(rows))


@settings(max_examples=150)
@given(texts, st.integers(1, 9), st.sampled_from([10, 80]))
def test_a_reply_reads_the_same_however_it_arrives_and_cannot_drive_the_terminal(text, size, width):
    stream, rows, live = MarkdownStream(), [], []
    for start in range(0, len(text), size):
        rows += stream.feed(text[start : start + size], width)
        live += stream.unfinished(width)
    rows += stream.end(width)
    assert shown(rows) == shown(rendered(text, width))
    call = Call(text, {text: text}, output=text)
    rows += [*call.running("*", width), *call.unfolded({"text": text}, width)]
    rows += call.finished({"text": text, "diff": f"@@ -1 +1 @@\n{text}"}, width, hides_diff=False)[0]
    assert shown(rows + live).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Use <div> and snake_case_names, 2 * 3", "  Use <div> and snake_case_names, 2 * 3\n"),
        ("[safe.test](https://other.test)", "  safe.test (https://other.test)\n"),
        ("- " + "word " * 9, "  • " + "word " * 8 + "\n    word\n"),
        ("````md\n```\n# a\n````\nb", "    ```\n    # a\n\n  b\n"),
        ("|a|\n|-|\n|1|surplus|", "  |a|\n  |-|\n  |1|surplus|\n"),
    ],
)
def test_markdown_loses_no_text(source, expected):
    assert shown(rendered(source, 44)) == expected.replace(" \n", "\n")


@pytest.mark.parametrize(("start", "piece"), [("", "word "), ("```py\n", "x = 1\n"), ("|a|\n|-|\n", "|1|\n")])
def test_what_is_redrawn_does_not_grow_with_the_reply(start, piece):
    stream = MarkdownStream()
    assert stream.feed(start + piece * 1000, 80)
    assert len(stream.unfinished(80)) < 50


def test_a_string_of_several_lines_keeps_its_colour():
    stream = MarkdownStream()
    stream.feed("```python\ntext = '''\n", 80)
    assert "\x1b[32mimport os" in as_ansi(stream.feed("import os\n", 80))


def test_an_ask_has_every_line_of_a_diff_and_every_argument_of_a_command():
    diff = "--- a/x\n@@ hidden\n+++ b/x\n@@ -1 +1,99 @@\n--- old\n" + "+new\n" * 99
    text = shown(ask_rows({"server": "narya", "tool": "edit", "diff": diff}, 80, is_own=True))
    assert ("@@ hidden" in text, "1 - -- old" in text, text.count("+ new")) == (True, True, 99)
    ask = {
        "server": "narya",
        "tool": "bash",
        "command": "ls",
        "arguments": {"command": "ls", "network": True},
    }
    assert '"network": true' in shown(ask_rows(ask, 80, is_own=True))


def test_a_hole_in_the_deltas_and_an_unknown_origin_lose_nothing():
    transcript = Transcript(page := Page(lambda: 80), "main")
    for offset, text in ((0, "One\n"), (0, "One\n"), (8, "three")):
        delta = {"laneId": "main", "messageId": "model", "kind": "text", "offset": offset, "text": text}
        transcript.on_event("message.delta", delta)
    transcript.on_event("monitor.started", {"laneId": "main"})
    for origin, text in [("model", "One\ntwo three"), ("monitor", "It failed.")] * 2:
        transcript.add(
            {"id": origin, "laneId": "main", "origin": origin, "parts": [{"type": "text", "text": text}]}
        )
    assert re.sub(r"\x1b\[[0-9;]*m", "", page.take()) == "\n  One\n  two three\n\n■ monitor: \n  It failed.\n"


@pytest.mark.parametrize(
    ("word", "expected"), [("@app", ["@src/app.py", "@a/pp.py"]), ("@./s", ["@./src/"]), ("@secret", [])]
)
def test_files_are_offered_best_first_without_the_ignored_or_the_unprintable(scratch, word, expected):
    for name in ("a/pp.py", "src/app.py", "a/secret", "a/app\x1b"):
        (scratch / name).parent.mkdir(exist_ok=True)
        (scratch / name).touch()
    (scratch / ".ignore").write_text("secret\n")
    files = Files((searched := Event()).set)
    files.matching(str(scratch), word)
    assert searched.wait(30)
    assert [each.value for each in files.matching(str(scratch), word)] == expected


def test_indented_code_keeps_its_marks_and_an_items_own_lines_are_prose():
    text = (
        "Use:\n\n    def __init__(*a, **k): a*b*c\n\n- One\n    - **Two**\n\n    **More**\n\nEnd\n\n\t__x__"
    )
    shown = [row.plain.strip() for row in rendered(text, 80) if row.plain]
    assert shown == ["Use:", "def __init__(*a, **k): a*b*c", "• One", "• Two", "More", "End", "__x__"]
