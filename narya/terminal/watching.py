"""What the host has to tell a person, whichever session they are in."""

import time
from contextlib import suppress

from narya.errors import NaryaError, NoHostError
from narya.operations.host import GetConfig, GetHost
from narya.terminal.conversation import Conversation
from narya.terminal.file_commands import load_entries
from narya.terminal.lines import plain
from narya.version import VERSION, other_version

_POLL_SECONDS = 1.5
_POLLS_FOR_THE_LADDER = 5


class Watcher:
    def __init__(self, chat: Conversation) -> None:
        self._chat = chat
        self._told: set[str] = set()

    def tell_news(self) -> None:
        """Each thing is told once."""
        display = self._chat.display
        host, config = self._chat.client.get(GetHost()), self._chat.client.get(GetConfig())
        # The config's diagnostics are the handshake's, less any mistake that has been mended since.
        news = dict.fromkeys(config["diagnostics"], "yellow")
        news |= {config[key]: "red" for key in ("error", "storeError") if key in config}
        if host["version"] != VERSION:
            news[other_version(host["version"], VERSION)] = "yellow"
        for text, style in news.items():
            if self._is_new(text):
                display.note(text, style)
        for sign_in in host["signIns"]:
            if self._is_new(sign_in["url"]):
                with display.changing():
                    display.page.note(f"{sign_in['server']} waits for you to sign in at:", "yellow")
                    # Left for the terminal to wrap, so that it can be clicked or copied.
                    display.page.add([plain(sign_in["url"], "underline")])

    def keep_watching(self) -> None:
        chat, polls, was_away = self._chat, 0, False
        while True:
            is_away = False
            with suppress(NaryaError):
                try:
                    self.tell_news()
                    chat.follower.refresh_session()
                    chat.follower.refresh_asks(shows_new=was_away)
                    if polls % _POLLS_FOR_THE_LADDER == 0:
                        load_entries(chat)
                except NoHostError:
                    is_away = True
                    chat.follower.lose_host()
            with chat.display.changing():
                chat.display.is_host_away = is_away
            polls, was_away = polls + 1, is_away
            time.sleep(_POLL_SECONDS)

    def _is_new(self, text: str) -> bool:
        is_new = text not in self._told
        self._told.add(text)
        return is_new
