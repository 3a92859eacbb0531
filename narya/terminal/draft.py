"""The message that is being typed, with its pastes and its completions."""

import re
from collections.abc import Callable, Sequence

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from narya._util.text import count
from narya.home import Home
from narya.terminal.frames import Item
from narya.terminal.history import TypedHistory

_FOLDED_LINES, _FOLDED_CHARACTERS = 12, 2000
_PASTE = re.compile(r"\[Paste \d+: [\d,]+ \w+\]")
_WORD = re.compile(r'^/[^\s/]*\Z|(?<!\S)@(?:"[^"\n]*|[^\s"]*)\Z')


class Draft:
    def __init__(self, home: Home) -> None:
        self.buffer = Buffer(history=TypedHistory(home), on_text_changed=self._on_change)
        # From a word that starts with / or @, to what it could become. It must not block.
        self.complete: Callable[[str], Sequence[Item]] = lambda _: ()
        self.selected, self.is_menu_closed = 0, False
        self._pastes: dict[str, str] = {}

    @property
    def text(self) -> str:
        return _PASTE.sub(lambda match: self._pastes.get(match[0], match[0]), self.buffer.text)

    @property
    def word(self) -> str:
        """The command or the file that is being typed."""
        found = _WORD.search(self.buffer.document.text_before_cursor)
        return found[0] if found else ""

    @property
    def menu(self) -> Sequence[Item]:
        return self.complete(self.word) if self.word and not self.is_menu_closed else ()

    @property
    def chosen(self) -> Item:
        menu = self.menu
        return menu[self.selected % len(menu)]

    def accept_completion(self) -> None:
        value = self.chosen.value
        self.buffer.delete_before_cursor(len(self.word))
        self.buffer.insert_text(value if value.endswith("/") else f"{value} ")

    def paste(self, text: str) -> None:
        """A long text is folded to a label, so that it neither fills the screen nor slows each key."""
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = text.rstrip("\n").count("\n") + 1
        if lines > _FOLDED_LINES or len(text) > _FOLDED_CHARACTERS:
            size = count(lines, "line") if lines > 1 else count(len(text), "character")
            label = f"[Paste {len(self._pastes) + 1}: {size}]"
            self._pastes[label], text = text, label
        self.buffer.insert_text(text)

    def replace(self, text: str) -> None:
        self.buffer.document = Document()
        self.paste(text)
        self.is_menu_closed = True

    def give_back(self, text: str) -> None:
        """Put a message that was not sent before whatever has been typed since."""
        self.replace("\n".join(filter(None, [text, self.text])))

    def take(self) -> str:
        """Empty the draft into the history."""
        if (text := self.text).strip() and self.buffer.history.get_strings()[-1:] != [text]:
            self.buffer.history.append_string(text)
        self.buffer.reset()
        return text

    def _on_change(self, _: Buffer) -> None:
        self.selected, self.is_menu_closed = 0, False
