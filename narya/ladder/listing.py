"""Skills and agents as a model is shown them, within a budget of characters."""

import sqlite3
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import accumulate
from typing import get_args

from narya._util.text import one_line, printable, shorten
from narya.ladder.entries import Entry
from narya.ladder.values import field_of, flag_of
from narya.model.choices import EntryOrigin
from narya.tools.search.index import words as words_in

_LONGEST_DESCRIPTION = 1536
# Less than this says nothing that the name does not.
_SHORTEST_DESCRIPTION = 30
_MOST_MATCHES = 20
_MOST_WORDS = 64
_ORIGINS = get_args(EntryOrigin)
_MORE = "{:,} more are not shown. To search them all, call this tool with a few words as the name."
_MORE_MATCHES = "{:,} more match. Other words may find them."


def is_for_model(entry: Entry) -> bool:
    return entry.state == "active" and not flag_of(field_of(entry.fields, "disablemodelinvocation"))


def list_for_model(entries: Iterable[Entry], budget: int) -> str:
    """A line for each entry, nearest origins first. Descriptions shrink, then go, and then names do."""
    return _fitted(_rows(entries), budget, _MORE)


def find_entries(entries: Iterable[Entry], words: str, budget: int) -> str:
    """The best matches, with an exact name first. It indexes every entry, so call it in a thread."""
    rows = _rows(entries)
    exact = [row for row in rows if row[0].lower() == words.strip().lower()]
    found = list(dict.fromkeys([*exact, *_ranked(rows, words)]))
    if not found:
        return "Nothing matches those words."[: max(budget, 0)]
    # Few enough that each keeps some of its description.
    shown = min(_MOST_MATCHES, max(budget // 200, 1))
    return _fitted(found[:shown], budget, _MORE_MATCHES, len(found[shown:]))


def _rows(entries: Iterable[Entry]) -> list[tuple[str, str]]:
    ordered = sorted(
        filter(is_for_model, entries), key=lambda each: (_ORIGINS.index(each.origin), each.name, each.path)
    )
    return [(printable(entry.name), _description(entry)) for entry in ordered]


def _description(entry: Entry) -> str:
    when = field_of(entry.fields, "whentouse")
    texts = [entry.description, *(when if isinstance(when, list) else [when])]
    return one_line(" ".join(text for text in texts if isinstance(text, str)), _LONGEST_DESCRIPTION)


def _ranked(rows: Sequence[tuple[str, str]], query: str) -> list[tuple[str, str]]:
    if not (terms := words_in(query[:2000])[:_MOST_WORDS]):
        return []
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(
            "CREATE VIRTUAL TABLE texts USING fts5(name, description, tokenize='porter unicode61')"
        )
        texts = ([" ".join(words_in(text)) for text in row] for row in rows)
        database.executemany("INSERT INTO texts VALUES (?, ?)", texts)
        # A whole word scores twice, as itself and as the start of a word.
        wanted = " OR ".join(f'"{term}" OR "{term}"*' if len(term) > 2 else f'"{term}"' for term in terms)
        found = database.execute("SELECT rowid FROM texts(?) ORDER BY bm25(texts, 4, 1), rowid", [wanted])
        return [rows[number - 1] for (number,) in found]


def _fitted(rows: Sequence[tuple[str, str]], budget: int, more: str, left_out: int = 0) -> str:
    names = [f"- {name}" for name, _ in rows]
    last = [more.format(left_out)] if left_out else []
    # Every line counts with a line break, which the last one lacks.
    room = budget + 1 - sum(len(line) + 1 for line in names + last)
    if room < 0:
        room = budget - len(more.format(len(rows) + left_out))
        shown = bisect_right(list(accumulate(len(name) + 1 for name in names)), room)
        if room < 0:
            return names[0] if names and len(names[0]) <= budget else ""
        return "\n".join([*names[:shown], more.format(len(rows) - shown + left_out)])
    lengths = [len(description) for _, description in rows if description]
    limits = range(1, _LONGEST_DESCRIPTION + 1)
    limit = bisect_right(limits, room, key=lambda most: sum(min(length, most) + 2 for length in lengths))
    lines = [
        f"{name}: {shorten(text, limit)}" if text and limit >= _SHORTEST_DESCRIPTION else name
        for name, (_, text) in zip(names, rows, strict=True)
    ]
    return "\n".join(lines + last)
