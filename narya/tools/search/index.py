"""One server's tools in an FTS5 table, in memory. Text is split into words here, and FTS5 stems them."""

import re
import sqlite3
import unicodedata
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice, pairwise
from typing import Any

from narya.tools.entry import Item
from narya.wire.protocol import as_object

# Each field's weight, and its usual length in words. A word counts for less in a longer field.
_FIELDS = {
    "name": (4.0, 3),
    "server": (1.5, 1),
    "title": (1.5, 3),
    "description": (1.0, 25),
    "parameters": (0.25, 30),
}
_LENGTH_EFFECT = 0.2
_FIELD_CHARACTERS = 4_000
_SCHEMA_PARTS = 300
_SHORTEST_PREFIX = 3
# Kana and Han, which are written without spaces, and Hangul, which joins particles to its words.
_UNSPACED = "\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003134a"
_RUN = re.compile(f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}]+)")
_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")

_WEIGHT_OF_PLACE = f"CASE col {' '.join(f'WHEN {field!r} THEN weights.{field}' for field in _FIELDS)} END"
_FREQUENCIES = f"""
    SELECT doc, sum(weight * (term = :term)), sum(weight) FROM (
        SELECT doc, term, {_WEIGHT_OF_PLACE} AS weight
        FROM places CROSS JOIN weights ON weights.rowid = doc WHERE term >= :term AND term <= :last
    ) GROUP BY doc
"""


def _open(columns: Iterable[str]) -> sqlite3.Connection:
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.executescript(f"""
        PRAGMA temp_store = MEMORY;
        CREATE VIRTUAL TABLE texts USING fts5(
            {", ".join(columns)}, content='', columnsize=0, tokenize='porter unicode61 remove_diacritics 2'
        );
        CREATE VIRTUAL TABLE places USING fts5vocab(texts, instance);
    """)
    return database


def words(text: str) -> list[str]:
    """`getURL` gives `getURL`, `get` and `URL`. Unspaced text gives each character and each pair."""
    found: list[str] = []
    for unspaced, word in _RUN.findall(unicodedata.normalize("NFKC", text)):
        if unspaced:
            found += [*unspaced, *map("".join, pairwise(unspaced))]
        elif word.islower() or len(parts := _CASE_CHANGE.split(word)) == 1:
            found.append(word)
        else:
            found += [word, *parts]
    return found


def stems(found: Iterable[str]) -> list[str]:
    """The terms under which an index keeps these words, in order."""
    with closing(_open(["text"])) as database:
        database.execute("INSERT INTO texts (rowid, text) VALUES (1, ?)", [" ".join(found)])
        return [term for (term,) in database.execute("SELECT term FROM places ORDER BY offset")]


class Index:
    """Blocks, and is for one thread at a time."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._items = items
        self._database = database = _open(_FIELDS)
        weakref.finalize(self, database.close)
        row = f"(rowid, {', '.join(_FIELDS)}) VALUES (?{', ?' * len(_FIELDS)})"
        with database:
            database.execute(f"CREATE TABLE weights ({', '.join(_FIELDS)})")
            for number, item in enumerate(items):
                fields = [words(text[:_FIELD_CHARACTERS]) for text in _texts(item)]
                weights = [
                    weight / (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * len(field) / usual)
                    for field, (weight, usual) in zip(fields, _FIELDS.values(), strict=True)
                ]
                database.execute(f"INSERT INTO texts {row}", [number, *map(" ".join, fields)])
                database.execute(f"INSERT INTO weights {row}", [number, *weights])

    def frequencies(self, term: str) -> list[tuple[Item, float, float]]:
        """How often each tool has the term as a word, and as a word or its start, weighted by field."""
        last = term + "\U0010ffff" if len(term) >= _SHORTEST_PREFIX else term
        rows = self._database.execute(_FREQUENCIES, {"term": term, "last": last})
        return [(self._items[number], whole, begun) for number, whole, begun in rows]


def _texts(item: Item) -> list[str]:
    """In the order of `_FIELDS`."""
    definition = item.tool.definition
    return [
        item.tool.name,
        item.server,
        definition.get("title") or definition.get("annotations", {}).get("title", ""),
        definition.get("description", ""),
        " ".join(text[:_FIELD_CHARACTERS] for text in _parameter_texts(definition["inputSchema"])),
    ]


def _parameter_texts(root: Any) -> Iterator[str]:
    """Names, descriptions and allowed values, outermost first."""
    waiting = deque([root])
    for _ in range(_SCHEMA_PARTS):
        if not waiting:
            return
        schema = as_object(waiting.popleft())
        if isinstance(description := schema.get("description"), str):
            yield description
        if isinstance(values := schema.get("enum"), list):
            yield from (value for value in values[:_SCHEMA_PARTS] if isinstance(value, str))
        yield from islice(as_object(schema.get("properties")), _SCHEMA_PARTS)
        for keyword in ("properties", "$defs", "definitions"):
            waiting.extend(islice(as_object(schema.get(keyword)).values(), _SCHEMA_PARTS))
        for keyword in ("items", "allOf", "anyOf", "oneOf"):
            if inner := schema.get(keyword):
                waiting.extend(inner[:_SCHEMA_PARTS] if isinstance(inner, list) else [inner])
