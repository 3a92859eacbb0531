"""From a package's hooks.json to the hooks that Narya can run."""

from collections.abc import Iterable
from typing import Any, get_args

from attrs import evolve

from narya.config.table import list_of, seconds, subtable, text
from narya.importing.entry_parts import Document
from narya.packages.folder import as_list, reading
from narya.packages.package import Hook, HookEvent, Program

_MOST_HOOKS = 256
# A hook with one of these expects to run only for some calls, or to hold up nothing.
_UNSUPPORTED_KEYS = ("if", "async", "asyncRewake")


def read_hooks(documents: Iterable[Document], base: Program, unsupported: list[str]) -> tuple[Hook, ...]:
    """`base` has what the package's programs share. What Narya lacks is added to `unsupported`."""
    hooks = []
    for document in documents:
        for event, groups in subtable(document.get("hooks", document)).items():
            if event in get_args(HookEvent):
                with reading(event):
                    hooks += [
                        Hook(event=event, matcher=text(group.get("matcher") or "").strip(), program=program)  # type: ignore[arg-type]
                        for group in map(subtable, as_list(groups))
                        for entry in as_list(group.get("hooks", group))
                        if (program := _program(event, entry, base, unsupported))
                    ]
            elif groups and isinstance(groups, list | dict):
                unsupported.append(f"hooks for the event {event}")
    if len(hooks) > _MOST_HOOKS:
        raise ValueError(f"there are more than the limit of {_MOST_HOOKS}")
    return tuple(hooks)


def _program(event: str, entry: Any, base: Program, unsupported: list[str]) -> Program | None:
    if (kind := subtable(entry).get("type", "command")) != "command":
        unsupported.append(f'a {event} hook of the type "{kind}"')
        return None
    if key := next(filter(entry.get, _UNSUPPORTED_KEYS), None):
        unsupported.append(f'a {event} hook with "{key}"')
        return None
    command = entry.get("command")
    if "args" in entry:
        command = [command, *as_list(entry["args"])]
    with reading("timeout"):
        limit = None if entry.get("timeout") is None else seconds(entry["timeout"])
    return evolve(base, command=read_command(command), seconds=limit)


def read_command(value: Any) -> str | tuple[str, ...]:
    if not value or not isinstance(value, str | list):
        raise ValueError("expected a command: a line for a shell, or a list of a program and its arguments")
    return text(value) if isinstance(value, str) else tuple(list_of(text)(value))
