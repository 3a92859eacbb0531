"""All that is shown, shared between threads, and the loop that hands it to the screen."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event, RLock
from typing import Any

from rich.text import Text

from narya._util.text import count
from narya.cli.amounts import dollars
from narya.terminal.frames import PERSON_MARK, Frame, Question, Row
from narya.terminal.lines import as_row, gist, joined
from narya.terminal.page import Page
from narya.terminal.screen import Screen
from narya.terminal.transcript import Transcript

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_FRAME_SECONDS, _SPIN_SECONDS = 0.03, 0.1
# The name of the offer to undo or apply. It holds only for the files as they were listed.
CHANGES = "changes"
_NEARLY_FULL = 0.7
_POLICY_STYLES = {"unrestricted": "ansired", "read-only": "ansigreen"}


@dataclass(eq=False)
class Sent:
    """A message that the transcript does not have yet."""

    text: str
    label: str
    turn_id: str | None = None


@dataclass
class ShownAsk:
    question: Question
    # Shown above the question, once other output has followed the ask.
    reminder: list[Text]
    printed_at: int


class Display:
    """Change it only inside `changing`."""

    def __init__(self, screen: Screen) -> None:
        self.page = Page(lambda: screen.columns)
        self.transcript = Transcript(self.page, None)
        # As the API has it. Before there is one, the settings that it will get.
        self.session: dict[str, Any] = {}
        self.sent: list[Sent] = []
        self.ask: ShownAsk | None = None
        self.offers: dict[str, Question] = {}
        self.own_asks = self.other_asks = 0
        self.is_host_away = False
        self.activity: str | None = None
        self.began = time.monotonic()
        self._screen, self._lock, self._changed = screen, RLock(), Event()

    @property
    def is_busy(self) -> bool:
        return self.session.get("status") in ("running", "waiting") and not self.is_host_away

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self._lock:
            yield
        self._changed.set()

    @contextmanager
    def doing(self, activity: str) -> Iterator[None]:
        with self.changing():
            self.activity = activity
        try:
            yield
        finally:
            with self.changing():
                self.activity = None

    def note(self, text: str, style: str = "dim") -> None:
        with self.changing():
            self.page.note(text, style)

    def block(self, rows: list[Text]) -> None:
        with self.changing():
            self.page.block(rows)

    def paint(self) -> None:
        with self._lock:
            question = self.ask.question if self.ask else next(iter(self.offers.values()), None)
            live = list(map(as_row, self._live()))
            self._screen.show(self.page.take(), Frame(live, self._status(), question, self.is_busy))

    def keep_painting(self) -> None:
        while True:
            is_moving = self.activity or (self.is_busy and not self.ask)
            self._changed.wait(_SPIN_SECONDS if is_moving else None)
            self._changed.clear()
            self.paint()
            time.sleep(_FRAME_SECONDS)

    def _live(self) -> list[Text]:
        spinner = _SPINNER[int(time.monotonic() / _SPIN_SECONDS) % len(_SPINNER)]
        # Nothing may stand between an ask and its question, where it could pass for what is asked about.
        if self.ask:
            return self.ask.reminder if self.page.additions != self.ask.printed_at else []
        rows = self.transcript.unfinished(spinner)
        for each in self.sent:
            text = gist(each.text, max(self.page.width - 12, 10), "dim" if each.label else "bold")
            rows += [Text(), joined((PERSON_MARK, "bold cyan"), (each.label, "cyan"), text)]
        if self.activity:
            rows += [Text(), joined((f"{spinner} ", "cyan"), self.activity)]
        elif self.is_host_away:
            rows += [Text(), joined(("! ", "bold yellow"), "The host is away. Sending a message starts it.")]
        elif self.is_busy:
            minutes, seconds = divmod(int(time.monotonic() - self.began), 60)
            taken = f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"
            rows += [
                Text(),
                joined((f"{spinner} ", "cyan"), "Working ", (f"{taken} · Esc interrupts", "dim")),
            ]
        return rows

    def _status(self) -> Row:
        session, parts = self.session, Row()
        if not session:
            return parts
        if self.own_asks:
            parts.append(("bold ansimagenta", f"{count(self.own_asks, 'ask')} waiting"))
        if self.other_asks:
            parts.append(("ansimagenta", f"{self.other_asks:,} elsewhere (/asks)"))
        model = " ".join(filter(None, [session.get("model", "no model"), session.get("effort")]))
        parts.append(("", model))
        if (agent := session.get("agent", "code")) != "code":
            parts.append(("ansicyan", agent))
        policy = session.get("policy", "workspace")
        parts.append((_POLICY_STYLES.get(policy, "dim"), policy))
        if (context := session.get("context")) and context.get("window"):
            share = context["tokens"] / context["window"]
            parts.append(("ansired" if share > _NEARLY_FULL else "dim", f"{share:.0%} context"))
        elif context:
            parts.append(("dim", count(context["tokens"], "token")))
        if "cost" in session.get("usage", {}):
            parts.append(("dim", dollars(session["usage"])))
        place = "a new worktree" if session.get("worktree") else from_home(session["directory"])
        parts.append(("dim", session.get("branch") or place))
        return parts


def from_home(directory: str) -> str:
    path = Path(directory)
    return str("~" / path.relative_to(Path.home())) if path.is_relative_to(Path.home()) else directory
