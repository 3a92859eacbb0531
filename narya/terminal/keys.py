"""What each key does. Many stand for a command, which is run as if it had been typed."""

import os
import signal
from collections.abc import Callable
from functools import partial
from typing import Protocol

import click
from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from narya.terminal.dialogs import Prompt
from narya.terminal.frames import Item
from narya.terminal.layout import Region

KEYS = {
    "Enter": "Send. During a turn, steer it at its next step",
    "Ctrl-Q": "Send once the running turn has ended",
    "Ctrl-J, Alt-Enter": "A new line. So is Enter after a backslash",
    "Esc": "Interrupt the turn",
    "Tab": "Complete a /command or an @file, or turn to an ask",
    "Up, Down, Ctrl-R": "Recall or search what you typed before",
    "Ctrl-G": "Write the message in $EDITOR",
    "Ctrl-O": "Unfold the latest reasoning or output; again for earlier",
    "Ctrl-C": "Clear the draft, or else interrupt, or else leave",
    "Ctrl-D": "Leave. A running turn goes on",
}
_LEAVE_HINT = "Press Ctrl-C again to leave."
# Shift-Enter, from the terminals that tell it from Enter.
ANSI_SEQUENCES.update(dict.fromkeys(["\x1b[13;2u", "\x1b[27;2;13~"], Keys.ControlJ))

# The keys of Alt-B, or of a paste that the terminal does not mark, arrive together.
_is_alone = Condition(lambda: not get_app().key_processor.input_queue)


class Actions(Protocol):
    def send(self, text: str) -> None: ...
    def do_at_once(self, action: str | Callable[[], None]) -> None: ...
    def step_aside(self, program: Callable[[], str | None]) -> None: ...
    def quit(self) -> None: ...


def key_bindings(region: Region, actions: Actions) -> KeyBindings:
    """Where two bindings of a key both apply, the later one is used."""
    keys = KeyBindings()
    for bind in (_bind_draft, _bind_question, _bind_menu, _bind_prompt):
        bind(keys, region, actions)
    keys.add("c-z")(lambda _: actions.step_aside(partial(os.kill, 0, signal.SIGTSTP)))
    return keys


def _bind_draft(keys: KeyBindings, region: Region, actions: Actions) -> None:
    draft, buffer = region.draft, region.draft.buffer
    is_active = Condition(lambda: not region.prompt)
    add = partial(keys.add, filter=is_active)

    @add("enter")
    def send(_: KeyPressEvent) -> None:
        if buffer.document.char_before_cursor == "\\" and buffer.cursor_position:
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif buffer.text.strip():
            actions.send(draft.take())

    @add("c-q")
    def queue(_: KeyPressEvent) -> None:
        if buffer.text.strip():
            actions.send(f"/queue {draft.take()}")

    @add("c-c")
    def cancel(_: KeyPressEvent) -> None:
        if buffer.text:
            draft.take()
        elif region.frame.is_busy:
            actions.do_at_once("/stop")
        elif region.hint == _LEAVE_HINT:
            actions.quit()
        else:
            region.hint = _LEAVE_HINT

    @add("c-r")
    def search(_: KeyPressEvent) -> None:
        items = [Item(each, each) for each in dict.fromkeys(reversed(buffer.history.get_strings()))]
        region.open(Prompt("What you typed before", lambda text: draft.replace(text or draft.text), items))

    def recall(move: Callable[[], None], _: KeyPressEvent) -> None:
        move()
        # A menu for a recalled command would take over the arrows.
        draft.is_menu_closed = True

    add("up")(partial(recall, buffer.auto_up))
    add("down")(partial(recall, buffer.auto_down))
    for sequence in (["c-j"], ["escape", "enter"]):
        add(*sequence)(lambda _: buffer.insert_text("\n"))
    for sequence in (["c-g"], ["c-x", "c-e"]):
        add(*sequence)(lambda _: actions.step_aside(lambda: click.edit(draft.text, extension=".md")))
    add(Keys.BracketedPaste)(lambda event: draft.paste(event.data))
    add("c-o")(lambda _: actions.do_at_once("/unfold"))
    keys.add("escape", filter=is_active, eager=_is_alone)(lambda _: actions.do_at_once("/stop"))
    keys.add("c-d", filter=is_active & Condition(lambda: not buffer.text))(lambda _: actions.quit())


def _bind_question(keys: KeyBindings, region: Region, actions: Actions) -> None:
    asking = region.asking

    @keys.add("tab", filter=Condition(lambda: asking.is_settled))
    def turn(_: KeyPressEvent) -> None:
        asking.is_turned_to = not asking.is_turned_to

    def press(event: KeyPressEvent) -> None:
        question = asking.question
        assert question
        option = next((each for each in question.options if each.key == event.data), None)

        def answer(text: str | None) -> None:
            if text is not None:
                asking.show(None)
                actions.do_at_once(partial(question.answer, event.data, text))

        if not (option and _is_alone()):
            region.draft.buffer.insert_text(event.data)
        elif option.prompt:
            region.open(Prompt(option.prompt, answer, question=question))
        else:
            answer("")

    for key in "123456789n":
        keys.add(key, filter=Condition(lambda: asking.takes_keys))(press)


def _bind_menu(keys: KeyBindings, region: Region, actions: Actions) -> None:
    draft = region.draft
    is_open = Condition(lambda: not region.prompt and bool(draft.menu))

    def move(step: int, _: KeyPressEvent) -> None:
        draft.selected += step

    @keys.add("escape", filter=is_open, eager=_is_alone)
    def close(_: KeyPressEvent) -> None:
        draft.is_menu_closed = True

    # A word that is already whole is sent as it is.
    @keys.add("enter", filter=is_open & Condition(lambda: draft.chosen.value != draft.word))
    def accept(_: KeyPressEvent) -> None:
        is_whole = draft.chosen.is_whole
        draft.accept_completion()
        if is_whole:
            actions.send(draft.take())

    keys.add("tab", filter=is_open)(lambda _: draft.accept_completion())

    for key, step in (("up", -1), ("c-p", -1), ("down", 1), ("c-n", 1)):
        keys.add(key, filter=is_open)(partial(move, step))


def _bind_prompt(keys: KeyBindings, region: Region, _: Actions) -> None:
    is_open = Condition(lambda: region.prompt is not None)

    @keys.add("enter", filter=is_open)
    def confirm(_: KeyPressEvent) -> None:
        prompt = region.prompt
        assert prompt
        if prompt.items is None:
            region.close(region.prompt_buffer.text)
        elif items := prompt.matching(region.prompt_buffer.text):
            region.close(items[prompt.selected % len(items)].value)

    def move(step: int, _: KeyPressEvent) -> None:
        assert region.prompt
        region.prompt.selected += step

    for key, step in (("up", -1), ("c-p", -1), ("down", 1), ("c-n", 1)):
        keys.add(key, filter=is_open)(partial(move, step))
    for key in ("escape", "c-c"):
        keys.add(key, filter=is_open, eager=_is_alone)(lambda _: region.close(None))
