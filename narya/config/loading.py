"""From the files in a home, or a mapping of the same shape, to a `Config`."""

import io
import os
import re
import time
import tomllib
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from selectors import EVENT_READ, PollSelector
from typing import Any

from attrs import evolve
from dotenv.parser import parse_stream

from narya._util import limits
from narya._util.masking import Secrets
from narya.config.package_servers import PackageServers, with_package_servers
from narya.config.providers import read_providers
from narya.config.servers import TIMING_READERS, mistake_in, read_server
from narya.config.sessions import read_sessions
from narya.config.table import Reader, read_table, seconds, subtable, text, whole_number
from narya.config.types import (
    DEFAULT_BUDGET,
    SMALLEST_BUDGET,
    SMALLEST_LOG_BYTES,
    Config,
    Retention,
    Unusable,
)
from narya.config.variables import Variables
from narya.errors import NaryaError, Problem
from narya.home import Home

HALF_SAVED_WAIT = 3
"""The seconds for which a file that looks cut short may be in the middle of a save."""

_PIPE_SECONDS = 30

# tomllib needs time and memory by the square of a key's length, so that is checked first.
_ENDLESS_KEY = re.compile(
    rf"""(?:^|[\[{{,])(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.){{{limits.NESTING}}}""",
    re.MULTILINE,
)

# Diagnostics are logged and sent to every bridge, so they are capped, with room for one about each server.
_MOST_DIAGNOSTICS = 2 * limits.SERVERS

_OTHER_SECTIONS = ("servers", "sessions", "permissions", "providers")
_SECTIONS: dict[str, dict[str, Reader]] = {
    "host": TIMING_READERS,
    "catalogue": {"budget": whole_number(SMALLEST_BUDGET)},
    "records": {"max_age": seconds, "max_bytes": whole_number(SMALLEST_LOG_BYTES)},
    "extensions": {"compaction": text, "title": text},
}


def load_config(
    home: Home,
    environment: Mapping[str, str],
    secrets: Secrets,
    declared: Mapping[str, Any] | None = None,
    packages: PackageServers | None = None,
) -> Config:
    """Read config.toml, unless `declared` stands in for it. Only what cannot be parsed is fatal."""
    sources = {home.variables: read_text(home.variables)}
    if declared is None:
        sources[home.config] = read_text(home.config)
        declared = parse_toml(sources[home.config], home.config)
    saved, diagnostics = parse_variables(sources[home.variables])
    variables = Variables(saved, environment, secrets)

    sections, mistakes = read_table(declared, dict.fromkeys([*_SECTIONS, *_OTHER_SECTIONS], subtable))
    sessions = read_sessions(sections, mistakes)
    diagnostics += [
        f"config: {mistake}; it is ignored" for mistake in mistakes if mistake not in sessions.mistakes
    ]
    diagnostics += [f"config: {mistake}; no turn runs until this is mended" for mistake in sessions.mistakes]
    providers, mistakes = read_providers(sections.get("providers", {}))
    diagnostics += mistakes
    settings = {}
    for section, readers in _SECTIONS.items():
        settings[section], mistakes = read_table(sections.get(section, {}), readers, f"{section}.")
        diagnostics += [f"config: {mistake}; the default applies" for mistake in mistakes]

    written = {str(name): entry for name, entry in sections.get("servers", {}).items()}
    written, owners = with_package_servers(written, packages or {}, diagnostics)
    entries = {name: entry for name, entry in written.items() if not is_disabled(entry)}
    if len(entries) > limits.SERVERS:
        message = f"The config declares {len(entries):,} servers, over the limit of {limits.SERVERS:,}."
        raise NaryaError(Problem.BAD_CONFIG, message)
    servers = [read_server(name, entry, settings["host"], variables) for name, entry in entries.items()]
    servers = [evolve(each, package=owners[each.name]) if each.name in owners else each for each in servers]
    diagnostics += [
        f'config: server "{server.name}" is not started: {server.target.reason}'
        for server in servers
        if isinstance(server.target, Unusable)
        # A variable that the host lacks may come from each caller.
        and (server.scope == "host" or mistake_in(server.name, entries[server.name]))
    ]
    if unlisted := diagnostics[_MOST_DIAGNOSTICS:]:
        diagnostics[_MOST_DIAGNOSTICS:] = [f"config: {len(unlisted):,} more mistakes are not listed"]
    return Config(
        servers={server.name: server for server in sorted(servers, key=lambda server: server.name)},
        switched_off=frozenset(written.keys() - entries.keys()),
        budget=settings["catalogue"].get("budget", DEFAULT_BUDGET),
        retention=Retention(**settings["records"]),
        sessions=sessions,
        providers=providers,
        extensions=settings["extensions"],
        saved_variables=saved,
        diagnostics=tuple(diagnostics),
        sources=sources,
    )


def is_disabled(entry: Any) -> bool:
    return isinstance(entry, Mapping) and entry.get("enabled") is False


def read_text(path: Path, most_bytes: int = limits.CONFIG_BYTES) -> str:
    """A text file that people edit, which is empty if it does not exist."""
    try:
        content = (_read_pipe if path.is_fifo() else _read_file)(path, most_bytes + 1)
        if len(content) > most_bytes:
            raise unreadable(path, f"it is over the limit of {most_bytes >> 20} MiB")
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except FileNotFoundError:
        if path.is_symlink():
            raise unreadable(path, f"it is a link to {path.readlink()}, which does not exist") from None
        return ""
    except OSError as error:
        raise unreadable(path, str(error.strerror)) from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise unreadable(path, f"line {line} is not UTF-8; save the file as UTF-8") from error


def _read_file(path: Path, most_bytes: int) -> bytes:
    with path.open("rb") as file:
        return file.read(most_bytes)


def _read_pipe(path: Path, most_bytes: int) -> bytes:
    """A password manager may serve .env as a pipe. Once it has quit, a plain read would wait for ever."""
    content, deadline = bytearray(), time.monotonic() + _PIPE_SECONDS
    with io.FileIO(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as pipe, PollSelector() as selector:
        selector.register(pipe, EVENT_READ)
        while selector.select(deadline - time.monotonic()):
            chunk = pipe.read(most_bytes - len(content))  # None if another reader was quicker.
            content += chunk or b""
            if chunk == b"" or len(content) == most_bytes:
                return bytes(content)
    raise unreadable(path, f"it is a pipe, and nothing finished writing to it within {_PIPE_SECONDS} s")


def unreadable(path: Path, cause: str) -> NaryaError:
    return NaryaError(Problem.BAD_CONFIG, f"{path}: {cause}")


def parse_toml(source: str, path: Path) -> dict[str, Any]:
    if _ENDLESS_KEY.search(source):
        raise unreadable(path, limits.FILE_NESTED_TOO_DEEPLY)
    try:
        # A Decimal keeps `3.10` as written, for where it is an argument. The last newline makes an error
        # at the very end name its line.
        document = tomllib.loads(source + "\n", parse_float=Decimal)
    except ValueError as error:
        last_line = f"at line {len(source.splitlines())}, the end of the file"
        raise unreadable(path, str(error).replace("at end of document", last_line)) from error
    except RecursionError:
        raise unreadable(path, limits.FILE_NESTED_TOO_DEEPLY) from None
    if _is_too_deep(document):
        raise unreadable(path, limits.FILE_NESTED_TOO_DEEPLY)
    return document


def _is_too_deep(document: dict[str, Any]) -> bool:
    level: list[Any] = [document]
    for _ in range(limits.NESTING):
        items = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
        level = [item for item in items if isinstance(item, dict | list)]
    return bool(level)


def parse_variables(source: str) -> tuple[dict[str, str], list[str]]:
    values, diagnostics = {}, []
    for binding in parse_stream(io.StringIO(source)):
        if binding.key and binding.value is not None:
            values[binding.key] = binding.value
        elif binding.key or binding.error:
            whole = binding.original.string
            line = binding.original.line + whole[: len(whole) - len(whole.lstrip())].count("\n")
            diagnostics.append(f".env: line {line} is not NAME=value; it is ignored")
    return values, diagnostics
