"""Fitting servers into a budget of characters.

Pinned tools go first. Then every server gets a line before any gets its tools' names, and every server gets
names before any gets definitions. Within a round the cheapest goes first, so no server starves the others.
The result depends on the shelves and the budget alone, because a list that changes empties a prompt cache.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import chain, zip_longest
from typing import Literal

from attrs import frozen

from narya.catalogue.fixed import fixed_tools
from narya.catalogue.shelf import Item, Shelf, characters, characters_in_string
from narya.model import CatalogueCost, ServerCost, ToolCost
from narya.text import count, printable
from narya.wire.codec import Raw, encode

Form = Literal["full", "names", "line", "counted"]

_FIXED_SIZE = characters(encode(fixed_tools("")))


@frozen
class Entry:
    """One way to show a server."""

    shelf: Shelf
    form: Form
    in_full: Sequence[Item]
    line: str
    size: int

    @classmethod
    def of(cls, shelf: Shelf, form: Form, pinned: set[Item]) -> "Entry":
        in_full = [item for item in shelf.items if form == "full" or item in pinned]
        rest = [printable(item.tool.name) for item in shelf.items if form != "full" and item not in pinned]
        line = ""
        if not rest:
            form = "full"
        elif form != "counted":
            line = f"\n{shelf.server}: {', '.join(rest) if form == 'names' else count(len(rest), 'tool')}"
        return cls(
            shelf, form, in_full, line, sum(item.size for item in in_full) + characters_in_string(line)
        )


class Catalogue:
    def __init__(self, shelves: Sequence[Shelf], budget: int) -> None:
        self.budget = budget
        self.entries = {entry.shelf.server: entry for entry in _fit(shelves, budget - _FIXED_SIZE)}
        self._shared_line = _shared_line(sum(entry.form == "counted" for entry in self.entries.values()))

    @cached_property
    def listed(self) -> Mapping[str, Item]:
        return {item.listed_as: item for entry in self.entries.values() for item in entry.in_full}

    @cached_property
    def tools(self) -> Raw:
        """The `tools` array, exactly as a model is shown it."""
        index = "".join(entry.line for entry in self.entries.values()) + self._shared_line
        return Raw(encode([*fixed_tools(index), *(item.definition for item in self.listed.values())]))

    def size_of(self, server: str) -> int:
        return self.entries[server].size if server in self.entries else 0

    def tools_of(self, server: str) -> int:
        return len(self.entries[server].shelf.items) if server in self.entries else 0

    def cost(self, calls_to: Callable[[str], int] = lambda _: 0) -> CatalogueCost:
        fixed = _FIXED_SIZE + characters_in_string(self._shared_line)
        return CatalogueCost(
            budget=self.budget,
            total=fixed + sum(entry.size for entry in self.entries.values()),
            fixed=fixed,
            servers=[
                ServerCost(
                    name=server,
                    form=entry.form,
                    calls=calls_to(server),
                    characters=entry.size,
                    full_characters=sum(item.size for item in entry.shelf.items),
                    tools=[self._tool_cost(item, entry.form) for item in entry.shelf.items],
                )
                for server, entry in self.entries.items()
            ],
        )

    def _tool_cost(self, item: Item, form: Form) -> ToolCost:
        name = item.tool.name
        if item.listed_as in self.listed:
            return ToolCost(
                name=name, listed_as=item.listed_as, characters=item.size, full_characters=item.size
            )
        size = characters_in_string(f", {printable(name)}") if form == "names" else 0
        return ToolCost(name=name, characters=size, full_characters=item.size)


def _shared_line(servers: int) -> str:
    return f"\n(and {count(servers, 'server')} not named here)" if servers else ""


def _fit(shelves: Sequence[Shelf], room: int) -> list[Entry]:
    if sum(item.size for shelf in shelves for item in shelf.items) <= room:
        return [Entry.of(shelf, "full", set()) for shelf in shelves]
    room -= characters_in_string(_shared_line(len(shelves)))

    pinned: set[Item] = set()
    in_turns = zip_longest(*([item for item in shelf.items if item.pinned] for shelf in shelves))
    for item in chain.from_iterable(in_turns):
        if item and item.size <= room:
            pinned.add(item)
            room -= item.size

    entries = {shelf: Entry.of(shelf, "counted", pinned) for shelf in shelves}
    forms: tuple[Form, ...] = ("line", "names", "full")
    for form in forms:
        fuller = [Entry.of(shelf, form, pinned) for shelf in shelves]
        for entry in sorted(fuller, key=lambda entry: entry.size - entries[entry.shelf].size):
            extra = entry.size - entries[entry.shelf].size
            if extra <= room:
                entries[entry.shelf] = entry
                room -= extra
    return list(entries.values())
