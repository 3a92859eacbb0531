"""The `env` of the agent's entry that started this `narya mcp NAME`.

An agent mixes an entry's `env` into its own environment, so only its file tells which variables are meant
for the server. This runs at every start of a bridge, and loads a parser only when it has a file to read.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from narya.home import Home
from narya.importing.entry_parts import env_of, runs_through_narya, table_at, transport_of, variable_names
from narya.importing.handover_record import Change, read_record

_Match = tuple[tuple[int, ...], dict[str, str | None]]


def entry_environment(home: Home, server: str, environment: Mapping[str, str]) -> dict[str, str | None]:
    """The entry's keys with the caller's values, and None for each copied key that it no longer has.

    It is empty if no entry that was handed over fits the caller. It never raises.
    """
    matches: list[_Match] = []
    # A file may be missing, half saved or of any shape, and the agent must still get its server.
    with suppress(Exception):
        for path, file in read_record(home).items():
            for change in (each for each in file["changes"] if each["server"] == server and each["after"]):
                for candidate, project in _candidate_files(Path(path), change["project"]):
                    with suppress(Exception):
                        if found := list(_matches(change, _parse(candidate), project, environment)):
                            matches += found
                            break
    return max(matches, key=lambda match: match[0])[1] if matches else {}


def _candidate_files(path: Path, project: str | None) -> Iterator[tuple[Path, str]]:
    """Each file that may hold the entry, best first, and its project, which may have been copied or moved."""
    for root in (folder for folder in path.parents if project and str(folder.resolve()) == project):
        for folder in (Path.cwd(), *Path.cwd().parents):
            if os.path.isfile(copy := folder / path.relative_to(root)):  # noqa: PTH113
                yield copy, str(folder)
    yield path, project or ""


def _matches(change: Change, document: Any, project: str, environment: Mapping[str, str]) -> Iterator[_Match]:
    if change["copied"] is None:
        return
    is_elsewhere = project and not Path.cwd().is_relative_to(Path(project).resolve())
    # The handover added these keys to fill in `${NAME}` in config.toml. They are not for the server.
    forwarded = env_of(change["after"]).keys() - env_of(change["before"]).keys()
    # Every entry of the table is tried, since the user may have renamed or copied the recorded one.
    for entry in table_at(document, *change["table"]).values():
        env = env_of(entry)
        if not runs_through_narya(entry, change["server"]) or not env.keys() <= environment.keys():
            continue
        if is_elsewhere and not transport_of(entry).get("cwd"):
            continue
        names = [*(env.keys() - forwarded), *(environment.keys() & variable_names(entry))]
        literals = {name: each for name, each in env.items() if _is_literal(each)}
        agreeing = sum(environment[name] == value for name, value in literals.items())
        # Of several agents' entries, the caller's is likeliest to be the one that agrees with its values.
        rank = (agreeing - len(literals), agreeing, len(names), len(project))
        yield rank, dict.fromkeys(change["copied"]) | {name: environment[name] for name in names}


def _is_literal(value: Any) -> bool:
    return isinstance(value, str) and not any(mark in value for mark in ("$", "{env:", "{file:"))


def _parse(path: Path) -> Any:
    text = path.read_text("utf-8-sig")
    if path.suffix == ".toml":
        import tomllib

        return tomllib.loads(text)
    with suppress(ValueError):
        return json.loads(text)
    import pyjson5

    return pyjson5.decode(text)
