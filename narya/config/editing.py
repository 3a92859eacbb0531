"""Changing config.toml for the user, with their comments and layout kept."""

import fcntl
import json
import os
import re
import time
import tomllib
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable, Item, Table

from narya._util import limits
from narya.config.loading import HALF_SAVED_WAIT, is_disabled, parse_toml, read_text, unreadable
from narya.errors import NaryaError, Problem
from narya.home import Home, replace_private

_UNWRITABLE = re.compile("[\0\x1b\ud800-\udfff]")
_POLL = 0.1


class ConfigFile:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._source = read_text(home.config)
        self._declared = parse_toml(self._source, home.config)
        self._document = tomlkit.parse(self._source)
        if not isinstance(self._declared.setdefault("servers", {}), dict):
            raise unreadable(home.config, '"servers" is not a table')

    @property
    def servers(self) -> Mapping[str, Any]:
        """The entries as written, with their variables not filled in."""
        return dict(self._declared["servers"])

    @property
    def host(self) -> Mapping[str, Any]:
        table = self._declared.get("host")
        return table if isinstance(table, dict) else {}

    def add(self, name: str, entry: Mapping[str, Any]) -> None:
        self.add_all({name: entry})

    def add_all(self, entries: Mapping[str, Mapping[str, Any]]) -> None:
        assert not entries.keys() & self.servers.keys()
        if not entries:
            return
        self._declared["servers"].update(entries)
        if sum(not is_disabled(entry) for entry in self.servers.values()) > limits.SERVERS:
            message = f"That would pass the limit of {limits.SERVERS:,} servers. Nothing was written."
            raise NaryaError(Problem.BAD_CONFIG, message)
        if isinstance(servers := self._document.get("servers"), InlineTable):
            servers.update({name: dict(entry) for name, entry in entries.items()})
            return
        tables = {name: tomlkit.table() for name in entries}
        for name, entry in entries.items():
            tables[name].update({key: _item(key, value) for key, value in entry.items()})
        # At the very end, so that it comes between no comment and the table that the comment is about.
        source = self._document.as_string() if self._document.as_string().strip() else ""
        gap = "\n" * (2 - min(len(source) - len(source.rstrip("\n")), 2)) if source else ""
        addition = tomlkit.dumps({"servers": tables}).replace("[servers]\n", "").lstrip("\n")
        self._document = tomlkit.parse(source + gap + addition)

    def update(self, name: str, values: Mapping[str, Any]) -> None:
        self._declared["servers"][name] = {**self._declared["servers"][name], **values}
        entry = self._document["servers"][name]
        for key, value in values.items():
            if isinstance(value, Mapping) and key in entry:
                entry[key].update(
                    {inner: item for inner, item in value.items() if entry[key].get(inner) != item}
                )
            else:
                entry[key] = _inline(value)

    def remove(self, name: str) -> None:
        del self._declared["servers"][name]
        if isinstance(servers := self._document["servers"], InlineTable):
            del servers[name]
            return
        # A server's tables need not be together.
        for key, part in self._document.body:
            if key and key.key == "servers" and isinstance(part, Table):
                part.value.body[:] = [
                    (None, tomlkit.ws(_trailing_comments(item))) if own and own.key == name else (own, item)
                    for own, item in part.value.body
                ]
        self._document = tomlkit.parse(self._document.as_string())

    def save(self) -> None:
        source, path = self._document.as_string(), self._home.config
        if source == self._source:
            return
        if not _means(source, self._declared):
            raise _cannot_edit(path)
        old = path.read_bytes() if path.exists() else b""
        # Never empty, which is how a file looks in the middle of a save.
        content = (source or "\n").replace("\n", "\r\n" if b"\r\n" in old else "\n").encode()
        content = BOM_UTF8 + content if old.startswith(BOM_UTF8) else content
        if len(content) > limits.CONFIG_BYTES:
            cause = f"that would pass its limit of {limits.CONFIG_BYTES >> 20} MiB, so nothing was written"
            raise unreadable(path, cause)
        try:
            # Through a link, since many people keep the real file with their dotfiles.
            replace_private(path.resolve(), content)
        except OSError as error:
            raise NaryaError(Problem.BAD_CONFIG, f"{path} cannot be written: {error.strerror}.") from error


@contextmanager
def editing(home: Home) -> Iterator[ConfigFile]:
    """Edits are saved together and atomically, unless the block raises. Other editors wait their turn."""
    with taking_turns(home):
        _outwait_a_save(home.config)
        try:
            config = ConfigFile(home)
            yield config
            config.save()
        except TOMLKitError as error:
            raise _cannot_edit(home.config) from error


@contextmanager
def taking_turns(home: Home) -> Iterator[None]:
    """Wait until no other command edits this home's files, and hold the others off meanwhile."""
    home.create()
    # The logs folder, because the config is replaced and the home itself is locked to start a host.
    turn = os.open(home.logs, os.O_RDONLY)
    try:
        fcntl.flock(turn, fcntl.LOCK_EX)
        yield
    finally:
        os.close(turn)


def is_unwritable(value: Any) -> bool:
    """Whether it has, at any depth, a character that cannot be saved in config.toml."""
    if isinstance(value, dict | list):
        return any(map(is_unwritable, [*value, *value.values()] if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_UNWRITABLE.search(value))


def _outwait_a_save(path: Path) -> None:
    """To replace a file that an editor has just emptied would lose what it is about to write."""
    with suppress(OSError):
        while not (status := path.stat()).st_size and abs(time.time() - status.st_mtime) < HALF_SAVED_WAIT:
            time.sleep(_POLL)


def _means(source: str, intended: Mapping[str, Any]) -> bool:
    def canonical(data: Mapping[str, Any]) -> str:
        return json.dumps(
            data, sort_keys=True, default=lambda each: float(each) if isinstance(each, Decimal) else str(each)
        )

    try:
        return canonical({"servers": {}} | tomllib.loads(source)) == canonical(intended)
    except ValueError:
        return False


def _cannot_edit(path: Path) -> NaryaError:
    return unreadable(path, "this edit cannot be made safely, so nothing was written; make it by hand")


def _item(key: str, value: Any) -> Any:
    """Imported rules get a table of their own, so that they are not taken for the entry's."""
    return value if key == "imported" else _inline(value)


def _inline(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table


def _trailing_comments(item: Item) -> str:
    """The parser counts the comments above the next table as the end of this one."""
    comments = ""
    for key, child in reversed(item.value.body if isinstance(item, Table) else []):
        if key:
            return (_trailing_comments(child) + comments).lstrip("\n")
        comments = child.as_string() + comments
    return comments.lstrip("\n")
