import os
import signal
from threading import Event

from narya.daemon.lifecycle import stop_host
from narya.home import Home
from narya.testing import Call, Reply
from tests.support import is_running, wait_until
from tests.terminal.support import chat


def test_the_work_outlives_a_terminal_and_the_client_outlives_a_host(place, model, client):
    held, never = Event(), Event()
    model.script += [
        "Earlier reply.",
        Reply("Alpha beta.", hold=held, calls=[Call("bash", {"command": "echo asked"})]),
        "Gamma.",
        Reply("Delta epsilon.", hold=never),
        "Zeta.",
    ]
    with chat(*place, "--policy", "unrestricted", "First words") as first:
        first.shows("Earlier reply.")
        first.send("Second words", then="Alpha")
        first.close()
        wait_until(lambda: first.process.poll() is not None)
    [session] = client.sessions(directory=str(place[1])).items
    assert session.status == "running"

    with chat(*place, "-c") as second, chat(*place, "--session", session.id[:8]) as third:
        for each in (second, third):
            each.shows("Alpha")
        held.set()
        second.shows("Run this command?")
        third.answer("1")
        second.shows("Gamma.")
        second.hides("Run this command?")

        second.send("Third words", then="Delta")
        third.shows("Delta")
        os.kill(pid := client.host().pid, signal.SIGKILL)
        wait_until(lambda: not is_running(pid))
        never.set()
        second.shows("The host is away")
        second.send("Fourth words")
        for each in (second, third):
            each.shows("Zeta.")
            each.is_idle()
            texts = ["Earlier reply.", "Second words", "Alpha beta.", "Gamma.", "Third words", "Delta"]
            texts += ["The host stopped", "Fourth words", "Zeta."]
            assert [each.text.count(text) for text in texts] == [1] * len(texts), each.text
            assert sorted(texts, key=each.text.index) == texts


def test_an_ask_goes_away_with_its_host(place, model):
    model.script += [Reply(calls=[Call("bash", {"command": "echo asked"})])]
    with chat(*place, "Go") as terminal:
        terminal.shows("Run this command?")
        stop_host(Home(place[0]))
        terminal.shows("The host is away")
        assert "Run this command?" not in terminal.visible
        assert "ask waiting" not in terminal.visible
        terminal.send("/quit", then="To continue")
