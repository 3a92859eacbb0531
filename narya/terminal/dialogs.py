"""The two ways to put something to the person: a question that takes one key, and a prompt."""

import asyncio
from collections.abc import Callable, Sequence

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.utils import get_cwidth

from narya._util.text import one_line
from narya.terminal.frames import Item, Question, Row

_QUIET_SECONDS = 0.5
_LISTED = 8


class Asking:
    """Keeps a key that was meant for the draft from answering a question.

    A question takes keys once it has been on the screen for a moment in which none was pressed. While there
    is a draft, the person must also turn to the question with Tab.
    """

    def __init__(self, draft: Buffer, redraw: Callable[[], None]) -> None:
        self.question: Question | None = None
        self.is_settled = self.is_turned_to = False
        self._draft, self._redraw = draft, redraw
        self._timer: asyncio.TimerHandle | None = None

    @property
    def takes_keys(self) -> bool:
        return self.is_settled and (self.is_turned_to or not self._draft.text)

    def show(self, question: Question | None) -> None:
        self.question, self.is_settled, self.is_turned_to = question, False, False
        if self._timer:
            self._timer.cancel()
        if question:
            self._timer = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._settle)

    def wait_anew(self) -> None:
        if not self.is_settled:
            self.show(self.question)

    def rows(self) -> list[Row]:
        if not self.question:
            return []
        key_style, style = ("bold ansimagenta", "") if self.takes_keys else ("dim", "dim")
        options = [[(key_style, f"  {each.key}  "), (style, each.label)] for each in self.question.options]
        needs_tab = self.is_settled and not self.takes_keys
        hint = "Press Tab to answer. Your draft is kept." if needs_tab else ""
        return [
            [("bold ansimagenta", "? "), ("bold", one_line(self.question.title, 300))],
            *options,
            [("ansimagenta", "  Press a key." if self.is_turned_to else f"  {hint}")],
        ]

    def _settle(self) -> None:
        self.is_settled = True
        self._redraw()


class Prompt:
    """A line of text, or with `items` a choice that the text narrows. `done` gets None if it is cancelled."""

    def __init__(
        self,
        title: str,
        done: Callable[[str | None], None],
        items: Sequence[Item] | None = None,
        *,
        current: str | None = None,
        is_secret: bool = False,
        question: Question | None = None,
    ) -> None:
        self.title, self.done, self.items = title, done, items
        self.is_secret, self.question = is_secret, question
        self.selected = next((index for index, each in enumerate(items or ()) if each.value == current), 0)

    def matching(self, text: str) -> list[Item]:
        words = text.lower().split()
        return [
            each
            for each in self.items or ()
            if all(word in f"{each.label} {each.detail}".lower() for word in words)
        ]


def menu_rows(items: Sequence[Item], selected: int, columns: int) -> list[Row]:
    if not items:
        return [[("dim", "  Nothing matches.")]]
    selected %= len(items)
    first = max(min(selected - _LISTED // 2, len(items) - _LISTED), 0)
    shown = items[first : first + _LISTED]
    room = max(columns * 3 // 5 if any(each.detail for each in shown) else columns - 3, 2)
    labels = [one_line(each.label, room) for each in shown]
    width = max(map(get_cwidth, labels)) + 2
    rows: list[Row] = []
    for index, (label, item) in enumerate(zip(labels, shown, strict=True), first):
        style, mark = ("bold ansicyan", "▸ ") if index == selected else ("", "  ")
        detail = " " * (width - get_cwidth(label)) + one_line(item.detail, max(columns - width - 3, 2))
        rows.append([(style, mark + label), ("" if index == selected else "dim", detail.rstrip())])
    if len(items) > _LISTED:
        rows.append([("dim", f"  {selected + 1:,} of {len(items):,}")])
    return rows
