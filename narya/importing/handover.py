"""What to change in each agent, so that no server runs twice."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import tomlkit
from attrs import frozen

from narya.importing.dialects import Dialect, locate
from narya.importing.plan import Plan


@frozen
class Handover:
    dialect: Dialect
    remove: dict[tuple[Path, Path | None], list[str]]
    """Names, by their file and the project that they are under in it."""
    add_to: Path | None
    """None if the agent has Narya's entry already."""


def handovers(plan: Plan) -> list[Handover]:
    removals: dict[Dialect, dict[tuple[Path, Path | None], list[str]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for server in plan.servers:
        for declared in (origin.declared for origin in server.origins if server.replaces(origin)):
            if declared.source.is_live and not declared.is_variant:
                under = None if declared.source.project else declared.project
                removals[declared.source.dialect][declared.source.path, under].append(declared.name)
    served = {
        each.source.dialect for each in plan.own_entries if each.project is None and each.source.is_live
    }
    return [
        Handover(dialect, remove, None if dialect in served else _own_file(dialect))
        for dialect, remove in sorted(removals.items(), key=lambda item: item[0].agent.lower())
    ]


def narya_entry(dialect: Dialect, command: Sequence[str]) -> str:
    """The entry that runs `command`, as it goes under the dialect's root key."""
    entry: dict[str, object] = {"type": dialect.entry_type} if dialect.entry_type else {}
    entry |= {"command": command} if dialect.command_is_list else {"command": command[0], "args": command[1:]}
    if dialect.files[0].endswith(".toml"):
        return tomlkit.dumps({dialect.root: {"narya": entry}}).strip()
    lines = [f'  "{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in entry.items()]
    return '"narya": {\n' + ",\n".join(lines) + "\n}"


def _own_file(dialect: Dialect) -> Path:
    paths = [locate(file) for file in dialect.files]
    return next(filter(Path.exists, paths), paths[0])
