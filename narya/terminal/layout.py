"""The region at the end of the terminal's output that is redrawn in place."""

from collections.abc import Callable, Sequence

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.layout import (
    BufferControl,
    ConditionalContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.layout.processors import (
    AfterInput,
    ConditionalProcessor,
    PasswordProcessor,
    Processor,
    TabsProcessor,
)
from prompt_toolkit.output import Output
from prompt_toolkit.utils import get_cwidth

from narya._util.text import one_line, printable
from narya.home import Home
from narya.terminal.dialogs import Asking, Prompt, menu_rows
from narya.terminal.draft import Draft
from narya.terminal.frames import PERSON_MARK, Frame, Row

_SEPARATOR = " · "


class Region:
    """From the top: unfinished output, a question, the input, and a menu or the status line."""

    def __init__(self, home: Home, output: Output, redraw: Callable[[], None]) -> None:
        self.frame, self.draft, self.hint = Frame(), Draft(home), ""
        self.asking = Asking(self.draft.buffer, redraw)
        self.prompt: Prompt | None = None
        self.prompt_buffer = Buffer(multiline=False, on_text_changed=self._on_prompt_change)
        self._size = output.get_size
        has_prompt = Condition(lambda: self.prompt is not None)
        is_secret = Condition(lambda: bool(self.prompt and self.prompt.is_secret))
        placeholder = ConditionalProcessor(
            AfterInput(self._placeholder, "dim"), Condition(lambda: not self.draft.buffer.text)
        )
        self._draft_window = self._input(self.draft.buffer, placeholder)
        self._prompt_window = self._input(
            self.prompt_buffer, ConditionalProcessor(PasswordProcessor("•"), is_secret)
        )
        parts = [
            _rows(self._above),
            ConditionalContainer(self._draft_window, ~has_prompt),
            ConditionalContainer(self._prompt_window, has_prompt),
            _rows(self._below),
        ]
        self.layout = Layout(HSplit(parts, align=VerticalAlign.TOP), self._draft_window)

    def open(self, prompt: Prompt) -> None:
        self.close(None)
        self.prompt = prompt
        self.asking.show(None)
        self.layout.focus(self._prompt_window)

    def close(self, answer: str | None) -> None:
        if prompt := self.prompt:
            self.prompt = None
            self.prompt_buffer.reset()
            self.layout.focus(self._draft_window)
            self.asking.show(self.frame.question)
            prompt.done(answer)

    def update(self, frame: Frame) -> None:
        before, self.frame = self.frame, frame
        if frame.question is before.question:
            return
        if not self.prompt:
            self.asking.show(frame.question)
        elif self.prompt.question:
            # The rest of a reason that is still being typed goes to the draft, so its start belongs there.
            self.draft.paste(self.prompt_buffer.text)
            self.close(None)

    def _input(self, buffer: Buffer, processor: Processor) -> Window:
        return Window(
            BufferControl(buffer, [TabsProcessor(char1=" ", char2=" "), processor]),
            height=lambda: Dimension(min=1, max=max(self._size().rows // 3, 1)),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wraps: [("bold ansicyan", "  " if line or wraps else PERSON_MARK)],
        )

    def _on_prompt_change(self, _: Buffer) -> None:
        if self.prompt:
            self.prompt.selected = 0

    def _placeholder(self) -> str:
        if self.asking.question:
            return "Press a key." if self.asking.takes_keys else ""
        if self.frame.is_busy:
            return "Enter steers this turn, Ctrl-Q queues for after it"
        return "Ask for anything. / for commands, @ for files"

    def _above(self) -> list[Row]:
        title: list[Row] = [[("bold", "  " + one_line(self.prompt.title, 300))]] if self.prompt else []
        dialog = title or self.asking.rows()
        size = self._size()
        typed = self._draft_window.preferred_height(size.columns, size.rows).preferred
        room = size.rows - len(dialog) - typed - len(self._below()) - 2
        return [*(self.frame.live[-room:] if room > 0 else ()), [], *dialog]

    def _below(self) -> list[Row]:
        columns = self._size().columns
        # Only this side of the input has a rule. A terminal that is narrowed would wrap one above the
        # cursor, and the redrawing would then start too low.
        rule = [("dim", "─" * (columns - 1))]
        if self.prompt and self.prompt.items is not None:
            items = self.prompt.matching(self.prompt_buffer.text)
            hint = [("dim", "  Type to narrow, Enter chooses, Esc cancels")]
            return [rule, *menu_rows(items, self.prompt.selected, columns), hint]
        if self.prompt:
            return [rule, [("dim", "  Enter confirms, Esc cancels")]]
        if menu := self.draft.menu:
            return [rule, *menu_rows(menu, self.draft.selected, columns)]
        return [rule, [("", f"  {self.hint}")] if self.hint else _fitted(self.frame.status, columns)]


def _fitted(parts: Row, columns: int) -> Row:
    row: Row = []
    for style, text in parts:
        columns -= len(_SEPARATOR) + get_cwidth(text)
        if row and columns < 0:
            break
        row += [("dim", _SEPARATOR if row else "  "), (style, text)]
    return row


def _rows(source: Callable[[], Sequence[Row]]) -> Window:
    def fragments() -> StyleAndTextTuples:
        pieces: StyleAndTextTuples = []
        for row in source():
            pieces += [*((style, printable(text)) for style, text in row), ("", "\n")]
        return pieces[:-1] or [("", " ")]

    return Window(FormattedTextControl(fragments), dont_extend_height=True)
