from threading import Event

from narya.testing import Call, Reply
from tests.terminal.support import TAB, chat, control

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b2J\u202e[bold]&#x202e;"


def asking(command, **more):
    return Reply(calls=[Call("bash", {"command": command})], **more)


def test_an_ask_is_shown_whole_and_only_a_key_meant_for_it_answers(place, model, client, work):
    held = Event()
    command = (
        f"echo asked '{HOSTILE}\u200b\u3164'\n"
        + "".join(f": line {n};\n" for n in range(60))
        + ": "
        + "Z" * 200
    )
    model.script += [asking(command, hold=held, text=f"Say {HOSTILE} [a](https://b.test/)"), "Understood."]
    with chat(*place, "--policy", "unrestricted") as terminal:
        terminal.send("Begin", then="Say")
        terminal.type("1 or ")
        terminal.shows("1 or")
        held.set()
        terminal.shows("Press Tab to answer")
        terminal.type("1")
        terminal.shows("1 or 1")
        [ask] = client.permissions().items
        assert all(f"│ : line {number};" in terminal.text for number in range(60))
        assert terminal.text.count("Z") == 200
        assert r"\x1b]0;title\x07\x1b[2J\x9b2J\u202e[bold]&#x202e;\u200b\u3164" in terminal.text
        assert "(https://b.test/)" in terminal.text
        assert "lines above" in terminal.visible
        assert "1 ask waiting" in terminal.visible
        assert terminal.screen.bells == 1

        terminal.type(TAB)
        terminal.answer("n")
        terminal.send("Use staging", then="Understood.")
        assert "Use staging" in model.requests[-1].messages[-1].text
        assert "1 or 1" in terminal.visible
        terminal.type(control("c"))

        model.script += [asking("echo asked twice"), "Went ahead."]
        terminal.send("Again", then="Press a key.")
        terminal.paste("1")
        terminal.shows("Press Tab to answer")
        [ask] = client.permissions().items
        client.decide(ask.id, "allow")
        terminal.shows("Went ahead.")
        terminal.hides("Run this command?")
        terminal.type(control("c"))

        model.script += [
            Reply(calls=[Call("write", {"path": "a.asked", "content": f"new{HOSTILE}\n"})]),
            "Written.",
        ]
        terminal.send("Write", then="Make this change?")
        assert r"1 + new\x1b]0;title" in terminal.text
        terminal.answer("1")
        terminal.shows("Written.")
        assert (work / "a.asked").exists()

        outside = Call("write", {"path": str(work.parent / "outside.txt"), "content": "x\n"})
        model.script += [Reply(calls=[outside]), "Kept."]
        terminal.send("/policy workspace", then="The policy is workspace.")
        terminal.send("Outside", then="Remembering it allows")
        terminal.answer("3")
        terminal.shows("Kept.")
        assert [(each.remember, each.directory) for each in client.grants().items] == [
            ("directory", str(work))
        ]
    for sequence in ("\x1b]", "\x1b[2J", "\x9b", "\u202e"):
        assert sequence.encode() not in terminal.raw
