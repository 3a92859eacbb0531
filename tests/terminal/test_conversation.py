"""A conversation with a real host and no terminal, where a test must lose an answer or move the clock."""

import time
from types import SimpleNamespace

from narya.cli.client import QuietClient
from narya.errors import NoHostError
from narya.home import Home
from narya.operations.messages import SubmitMessage
from narya.terminal.conversation import Conversation
from tests.support import PATIENCE
from tests.terminal.support import chat


class LosingClient(QuietClient):
    """The host takes the first message, but its answer never arrives."""

    has_lost = False

    def get(self, operation):
        answer = super().get(operation)
        if isinstance(operation, SubmitMessage) and not self.has_lost:
            self.has_lost = True
            raise NoHostError("The connection was lost.")
        return answer


def test_a_message_whose_acknowledgement_is_lost_is_stored_once(place, model, client):
    model.script += ["Heard."]
    with chat(*place) as terminal:
        terminal.send("/asks", then="No call waits")
    screen = SimpleNamespace(columns=80, start_thread=lambda _: None)
    conversation = Conversation(screen, LosingClient(Home(place[0])), str(place[1]), {})
    conversation.send("Hello")
    assert conversation.client.has_lost
    assert client.turn(conversation.display.sent[0].turn_id, PATIENCE).text == "Heard."
    assert [each.origin for each in client.messages(conversation.session_id).items] == ["person", "model"]


def test_only_a_long_turn_rings_the_bell(place):
    conversation = Conversation(SimpleNamespace(columns=80), QuietClient(Home(place[0])), str(place[1]), {})
    display = conversation.display
    display.session["agent"] = "code"
    for seconds, rings in ((-3600, False), (3600, True)):
        display.began = time.monotonic() - seconds
        conversation.follower._on_end_of_turn({"status": "completed"})
        assert ("\a" in display.page.take()) is rings
