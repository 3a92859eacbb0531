import stat
from base64 import b64decode
from threading import Event

from narya.testing import Call, Reply
from tests.terminal.support import ENTER, ESCAPE, PLACEHOLDER, TAB, UP, chat, control

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def last_said(model):
    return model.requests[-1].messages[-1]


def test_a_turn_shows_its_work_and_takes_steering_an_interrupt_and_a_resize(place, model, work):
    held, never = Event(), Event()
    edit = Call("edit", {"path": "notes.txt", "old_string": "green", "new_string": "red"})
    model.script += [
        Reply(reasoning="Look first. " * 9 + "Then paint.", calls=[Call("read", {"path": "notes.txt"})]),
        Reply(calls=[edit, Call("task", {"agent": "explore", "prompt": "Check the paint."})]),
        Reply(calls=[Call("search", {"pattern": "red"})]),
        Reply("It is dry.", hold=held),
        "# Done\n\nThe door is **red**.",
        "Queued reply.",
        Reply("Endless reply", hold=never),
    ]
    with chat(*place, "--policy", "unrestricted") as terminal:
        # Typed before the client has reached the host.
        terminal.send("Paint the door")
        terminal.shows("1 call · search red")
        terminal.shows("1 + The door is red.")
        assert "1 - The door is green." in terminal.text
        terminal.send("Mind the hinges", then="steering: Mind the hinges")
        terminal.type("Then rest" + control("q"))
        terminal.shows("queued: Then rest")
        terminal.until(lambda: len(model.script) == 3)
        held.set()
        terminal.shows("Queued reply.")
        terminal.is_idle()
        order = ["Paint the door", "● read", "● edit", "● task", "Mind the hinges", "  Done", "Then rest"]
        assert sorted(order, key=terminal.text.index) == order
        assert [terminal.text.count(each) for each in order] == [1] * len(order)
        assert "sample/sample · unrestricted · " in terminal.visible
        assert "% context · $0.0" in terminal.visible

        assert "Then paint." not in terminal.text
        terminal.type(control("o") * 3)
        terminal.shows("Then paint.")

        terminal.send("Go on", then="Endless")
        terminal.type("a draft")
        terminal.resize(50)
        terminal.until(lambda: "\n" + "─" * 49 + "\n" in terminal.visible)
        terminal.type(ESCAPE)
        terminal.shows("The turn was interrupted.")
        terminal.hides("Working")
        assert terminal.text.count("a draft") == terminal.text.count("Endless") == 1
        never.set()

        wait = "echo started | tr a-z A-Z; until [ -e go ]; do sleep 0.05; done"
        model.script += [Reply(calls=[Call("bash", {"command": wait})]), "word " * 30]
        terminal.send("", then="│ STARTED")
        (work / "go").touch()
        terminal.shows("word", 30)
        assert "\n  " + " ".join(["word"] * 9) + "\n" in terminal.text
        terminal.is_idle()
        terminal.type(control("d"))
        terminal.ends()
    assert "To continue: narya chat --session" in terminal.text
    assert PLACEHOLDER not in terminal.text
    assert b"\x1b[?1049h" not in terminal.raw
    assert b"\x1b[?1000h" not in terminal.raw


def test_a_message_is_written_with_lines_pastes_files_history_and_an_editor(place, model, work):
    (work / "a picture.png").write_bytes(b64decode(PIXEL))
    (work / "broken.png").write_text("no image")
    model.script += [f"Reply {number}." for number in range(4)]
    pasted = "".join(f"line {number}\n" for number in range(100))
    with chat(*place, EDITOR="sed -i s/one/edited/", NO_COLOR="1") as terminal:
        terminal.shows("sample/sample")
        terminal.type("one\ntwo\\\rthree\x1b\r")
        terminal.paste(pasted.replace("\n", "\r"))
        terminal.shows("[Paste 1: 100 lines]")
        terminal.send("", then="Reply 0.")
        assert last_said(model).text.endswith(f"one\ntwo\nthree\n{pasted}")

        terminal.type("See @pict")
        terminal.shows("▸ a picture.png")
        terminal.type(TAB)
        terminal.send("one", then="Reply 1.")
        assert last_said(model).text.endswith('See @"a picture.png" one')
        assert len(last_said(model).images) == 1

        terminal.type(UP)
        terminal.shows('png" one', 2)
        terminal.type(control("g"))
        terminal.shows('png" edited')
        terminal.send("", then="Reply 2.")

        terminal.send("See @broken.png now", then="PNG, JPEG")
        terminal.shows("See @broken.png now")
        terminal.type(control("c") + control("r") + "pict edited" + ENTER)
        terminal.shows('png" edited', 2)
        terminal.hides("Type to narrow")
    assert stat.S_IMODE((place[0] / "chat-history.jsonl").stat().st_mode) == 0o600
    assert not any(b"%dm" % code in terminal.raw for code in range(31, 37))
