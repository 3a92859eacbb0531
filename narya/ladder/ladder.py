"""What is in force for a directory: of the entries with one name, the nearest wins."""

from collections import Counter
from collections.abc import Iterable, Mapping
from shlex import quote
from types import MappingProxyType
from typing import get_args

from attrs import evolve

from narya._util.text import one_line, suggestion
from narya.errors import NaryaError, Problem
from narya.ladder.entries import Entry
from narya.ladder.sources import KINDS
from narya.ladder.values import field_of, flag_of
from narya.model.choices import EntryKind, EntryOrigin

TYPED_KINDS: tuple[EntryKind, ...] = ("skill", "command")
_RELEVANCE = ("active", "broken", "withheld", "shadowed")


class Ladder:
    """It never changes. `entries` is sorted by name and kind, and then from the nearest to the farthest."""

    def __init__(self, nearest_first: Iterable[Entry], root: str, is_trusted: bool) -> None:
        self.root, self.is_trusted = root, is_trusted
        self.entries = tuple(sorted(_with_shadows(nearest_first), key=lambda each: (each.name, each.kind)))
        self.withheld = sum(each.state == "withheld" for each in self.entries)
        active = [each for each in self.entries if each.state == "active"]
        self._active = {
            kind: MappingProxyType({each.name: each for each in active if each.kind == kind})
            for kind in KINDS
        }
        self._typed = _by_typed_name(active)

    def active(self, kind: EntryKind) -> Mapping[str, Entry]:
        return self._active[kind]

    def typed(self, name: str) -> Entry | None:
        """The skill or command that `/name` means."""
        return self._typed.get(name)

    def find(self, name: str, *kinds: EntryKind) -> Entry | None:
        """The active entry of this name, or else the nearest broken one, or else a withheld one."""
        named = (each for each in self.entries if each.name == name and each.kind in kinds)
        return min(named, key=lambda each: _RELEVANCE.index(each.state), default=None)

    def refusal(self, name: str, *kinds: EntryKind) -> NaryaError:
        """Why `active` or `typed` has nothing by this name: NRY-1038 if a file has it, and else NRY-1037."""
        if entry := self.find(name, *kinds):
            if entry.state == "withheld":
                cause = f"its repository is not trusted. To trust it, run: narya trust {quote(self.root)}"
            else:
                cause = f"{entry.problem or 'it is only for the model'} ({entry.path})."
            return NaryaError(Problem.ENTRY_UNUSABLE, f'The {entry.kind} "{name}" cannot be used: {cause}')
        hint = suggestion(name, (known for kind in kinds for known in self.active(kind)))
        return NaryaError(
            Problem.UNKNOWN_ENTRY, f'There is no {" or ".join(kinds)} "{one_line(name, 100)}"{hint}.'
        )


def _is_user_invocable(entry: Entry) -> bool:
    return flag_of(field_of(entry.fields, "userinvocable", default=True)) is not False


def _with_shadows(nearest_first: Iterable[Entry]) -> Iterable[Entry]:
    taken = set()
    for entry in nearest_first:
        if entry.state == "active" and (entry.kind, entry.name) in taken:
            entry = evolve(entry, state="shadowed", fields={}, body="", variables={})
        # A broken agent keeps its name, since a farther one may have rights that it was written to remove.
        elif entry.state == "active" or (entry.state == "broken" and entry.kind == "agent"):
            taken.add((entry.kind, entry.name))
        yield entry


def _by_typed_name(active: Iterable[Entry]) -> dict[str, Entry]:
    origins = get_args(EntryOrigin)
    typed: dict[str, Entry] = {}
    for entry in sorted(
        (each for each in active if each.kind in TYPED_KINDS and _is_user_invocable(each)),
        key=lambda each: (origins.index(each.origin), TYPED_KINDS.index(each.kind)),
    ):
        typed.setdefault(entry.name, entry)
    short = [(name.partition(":")[2], each) for name, each in typed.items() if each.origin == "package"]
    uses = Counter(name for name, _ in short)
    return {name: each for name, each in short if uses[name] == 1} | typed
