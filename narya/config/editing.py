"""Changing config.toml for the user, with their comments and layout kept."""

import fcntl
import os
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import tomlkit
from tomlkit.items import InlineTable, Table

from narya.config.loading import read_text, read_toml, unreadable
from narya.errors import NaryaError, Problem
from narya.home import Home, replace_private


class ConfigFile:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._declared = read_toml(home.config)
        self._source = read_text(home.config)
        self._document = tomlkit.parse(self._source)
        if not isinstance(self._declared.setdefault("servers", {}), dict):
            raise unreadable(home.config, '"servers" is not a table')

    @property
    def servers(self) -> Mapping[str, Any]:
        """The entries as written, with their variables not filled in."""
        return dict(self._declared["servers"])

    def add(self, name: str, entry: Mapping[str, Any]) -> None:
        self.add_all({name: entry})

    def add_all(self, entries: Mapping[str, Mapping[str, Any]]) -> None:
        assert not entries.keys() & self.servers.keys()
        if not entries:
            return
        self._declared["servers"].update(entries)
        if isinstance(servers := self._document.get("servers"), InlineTable):
            servers.update({name: dict(entry) for name, entry in entries.items()})
            return
        tables = {name: tomlkit.table() for name in entries}
        for name, entry in entries.items():
            tables[name].update({key: _inline(value) for key, value in entry.items()})
        # At the very end, so that it comes between no comment and the table that the comment is about.
        source = self._document.as_string()
        gap = "\n" * (2 - min(len(source) - len(source.rstrip("\n")), 2)) if source else ""
        addition = tomlkit.dumps({"servers": tables}).replace("[servers]\n", "").lstrip("\n")
        self._document = tomlkit.parse(source + gap + addition)

    def update(self, name: str, values: Mapping[str, Any]) -> None:
        self._declared["servers"][name] = {**self._declared["servers"][name], **values}
        self._document["servers"][name].update(values)

    def remove(self, name: str) -> None:
        del self._declared["servers"][name]
        removed = self._document["servers"][name]
        # The parser counts the comments above the next table as the end of this one.
        trailing = _trailing_comments(removed.as_string()) if isinstance(removed, Table) else ""
        before = self._document.as_string()
        del self._document["servers"][name]
        after = self._document.as_string()
        unchanged = len(os.path.commonprefix([before, after]))  # noqa: RUF071
        place = after.rfind("\n", 0, unchanged) + 1
        self._document = tomlkit.parse(after[:place] + trailing + after[place:])

    def save(self) -> None:
        source, path = self._document.as_string(), self._home.config
        if source == self._source:
            return
        old = path.read_bytes() if path.exists() else b""
        content = source.replace("\n", "\r\n" if b"\r\n" in old else "\n").encode()
        try:
            # Through a link, since many people keep the real file with their dotfiles.
            replace_private(path.resolve(), (BOM_UTF8 if old.startswith(BOM_UTF8) else b"") + content)
        except OSError as error:
            raise NaryaError(Problem.BAD_CONFIG, f"{path} cannot be written: {error.strerror}.") from error


@contextmanager
def editing(home: Home) -> Iterator[ConfigFile]:
    """Edits are saved together and atomically, unless the block raises. Other editors wait their turn."""
    home.create()
    # The logs folder, because the config is replaced and the home itself is locked to start a host.
    turn = os.open(home.logs, os.O_RDONLY)
    try:
        fcntl.flock(turn, fcntl.LOCK_EX)
        config = ConfigFile(home)
        yield config
        config.save()
    finally:
        os.close(turn)


def _inline(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table


def _trailing_comments(table: str) -> str:
    lines = table.splitlines(keepends=True)
    start = len(lines)
    while start and lines[start - 1].strip()[:1] in ("", "#"):
        start -= 1
    return "".join(lines[start:]).lstrip("\n")
