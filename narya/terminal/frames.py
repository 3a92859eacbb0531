"""What the screen is given to show. Nothing here needs rich, which loads after the screen."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

PERSON_MARK = "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} "

# One row, as pieces of text that each have a prompt_toolkit style.
Row: TypeAlias = list[tuple[str, str]]


class Item(NamedTuple):
    """An entry of a list to choose from."""

    value: str
    label: str
    detail: str = ""
    # Of a completion: whether Enter also sends it.
    is_whole: bool = False


class Option(NamedTuple):
    key: str
    label: str
    # With this, the person is then asked for a line of text.
    prompt: str | None = None


class Question(NamedTuple):
    """It takes one key. `answer` gets that key and any text."""

    id: str
    title: str
    options: Sequence[Option]
    answer: Callable[[str, str], None]


class Frame(NamedTuple):
    """All that is redrawn in place."""

    live: Sequence[Row] = ()
    # The parts of the status line. The last ones are left out of a narrow terminal.
    status: Row = []  # noqa: RUF012
    question: Question | None = None
    is_busy: bool = False
