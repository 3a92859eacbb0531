"""One slash command."""

from collections.abc import Callable
from typing import NamedTuple

from narya.terminal.conversation import Conversation


class Command(NamedTuple):
    run: Callable[[Conversation, str], None]
    arguments: str = ""

    @property
    def needs_text(self) -> bool:
        return self.arguments[:1].isalpha()
