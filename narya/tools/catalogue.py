"""Fitting servers into a budget of characters.

Pinned tools go first. Then every server gets a line before any gets its tools' names, and every server gets
names before any gets definitions. Within a round the cheapest goes first, so no server starves the others.
The result depends on the registry and the budget alone, because a list that changes empties a prompt cache.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import chain, zip_longest
from typing import Literal

from attrs import frozen

from narya._util.text import count, printable
from narya.model import CatalogueCost, ServerCost, ToolCost
from narya.tools.entry import Item, RegistryEntry, characters, characters_in_string
from narya.tools.fixed import fixed_tools
from narya.wire.codec import Raw, encode

Form = Literal["full", "names", "line", "counted"]

FIXED_SIZE = characters(encode(fixed_tools("")))


@frozen
class Section:
    """One way to show a server."""

    entry: RegistryEntry
    form: Form
    in_full: Sequence[Item]
    line: str
    size: int

    @classmethod
    def of(cls, entry: RegistryEntry, form: Form, pinned: set[Item]) -> "Section":
        in_full = [item for item in entry.items if form == "full" or item in pinned]
        rest = [printable(item.tool.name) for item in entry.items if form != "full" and item not in pinned]
        line = ""
        if not rest:
            form = "full"
        elif form != "counted":
            line = f"\n{entry.server}: {', '.join(rest) if form == 'names' else count(len(rest), 'tool')}"
        return cls(
            entry, form, in_full, line, sum(item.size for item in in_full) + characters_in_string(line)
        )


class Catalogue:
    def __init__(self, entries: Sequence[RegistryEntry], budget: int) -> None:
        self.budget = budget
        self.sections = {section.entry.server: section for section in _fit(entries, budget - FIXED_SIZE)}
        self._shared_line = _shared_line(sum(section.form == "counted" for section in self.sections.values()))

    @cached_property
    def listed(self) -> Mapping[str, Item]:
        return {item.listed_as: item for section in self.sections.values() for item in section.in_full}

    @cached_property
    def tools(self) -> Raw:
        """The `tools` array, exactly as a model is shown it."""
        index = "".join(section.line for section in self.sections.values()) + self._shared_line
        return Raw(encode([*fixed_tools(index), *(item.definition for item in self.listed.values())]))

    def size_of(self, server: str) -> int:
        return self.sections[server].size if server in self.sections else 0

    def tools_of(self, server: str) -> int:
        return len(self.sections[server].entry.items) if server in self.sections else 0

    def cost(self, calls_to: Callable[[str], int] = lambda _: 0) -> CatalogueCost:
        fixed = FIXED_SIZE + characters_in_string(self._shared_line)
        return CatalogueCost(
            budget=self.budget,
            total=fixed + sum(section.size for section in self.sections.values()),
            fixed=fixed,
            servers=[
                ServerCost(
                    name=server,
                    form=section.form,
                    calls=calls_to(server),
                    characters=section.size,
                    full_characters=sum(item.size for item in section.entry.items),
                    tools=[self._tool_cost(item, section.form) for item in section.entry.items],
                )
                for server, section in self.sections.items()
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


def _fit(entries: Sequence[RegistryEntry], room: int) -> list[Section]:
    if sum(item.size for entry in entries for item in entry.items) <= room:
        return [Section.of(entry, "full", set()) for entry in entries]
    room -= characters_in_string(_shared_line(len(entries)))

    pinned: set[Item] = set()
    in_turns = zip_longest(*([item for item in entry.items if item.pinned] for entry in entries))
    for item in chain.from_iterable(in_turns):
        if item and item.size <= room:
            pinned.add(item)
            room -= item.size

    sections = {entry: Section.of(entry, "counted", pinned) for entry in entries}
    forms: tuple[Form, ...] = ("line", "names", "full")
    for form in forms:
        fuller = [Section.of(entry, form, pinned) for entry in entries]
        for section in sorted(fuller, key=lambda section: section.size - sections[section.entry].size):
            extra = section.size - sections[section.entry].size
            if extra <= room:
                sections[section.entry] = section
                room -= extra
    return list(sections.values())
