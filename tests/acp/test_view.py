"""What is hard to bring about with a real host: deltas that are left out, and awkward diffs."""

import pytest

from narya.acp import tool_calls
from narya.acp.view import View
from narya.workspace.diffs import unified_diff


@pytest.mark.parametrize("offsets", [[], [0, 2, 4], [0, 4], [2, 4], [0, 0, 2]])
def test_text_is_sent_once_whichever_deltas_arrive(offsets):
    view, text, labels = View("main", "/"), "abcdef", {"laneId": "main", "messageId": "m"}
    message = {**labels, "id": "m", "origin": "model", "parts": [{"type": "text", "text": text}]}
    deltas = [
        ("message.delta", {**labels, "kind": "text", "offset": at, "text": text[at : at + 2]})
        for at in offsets
    ]
    events = [*deltas, ("message.created", message)] * 2
    assert "".join(each.content.text for event in events for each in view.of_event(*event)) == text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (None, "new\n"),
        ("one", "two"),
        ("a\n", "a"),
        ("-- /dev/null\n", "@@ -1 +1 @@\n"),
        ("a\r\n\\b\n\n", "c\r\n\\b\n\n"),
    ],
)
def test_a_diff_becomes_the_old_and_the_new_text(old, new):
    call = tool_calls.started("id", {"name": "write", "arguments": {"path": "a b"}}, "/project", None)
    [edit] = tool_calls.as_edits(call, unified_diff("a b", old and old.encode(), new.encode()))
    assert (edit.path, edit.old_text, edit.new_text) == ("/project/a b", old, new)


def test_an_editor_gets_a_hooks_system_message_and_only_the_start_of_its_context():
    view, parts = View("main", "/"), [{"type": "text", "text": "Be brief.\n" * 1000}]
    [context] = view.of_message({"laneId": "main", "id": "m", "origin": "hook", "parts": parts})
    assert "Be brief." in context.content.text
    assert len(context.content.text) < 300
    run = {"laneId": "main", "package": "guard"}
    assert list(view.of_event("package.hook-finished", run)) == []
    [said] = view.of_event("package.hook-finished", run | {"systemMessage": "Mind the gap."})
    assert "guard says: Mind the gap." in said.content.text
