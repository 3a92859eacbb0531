"""Changing config.toml for the user, with their comments and layout kept."""

import re
import time
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from narya._util import limits
from narya.config.loading import HALF_SAVED_WAIT, is_disabled, parse_toml, read_text, unreadable
from narya.config.table import strings_in
from narya.config.text_edits import edited, without_tables
from narya.errors import NaryaError, Problem
from narya.home import Home, replace_private
from narya.home.lock import locked_folder

_UNWRITABLE = re.compile("[\0\x1b\ud800-\udfff]")
_POLL = 0.1


class ConfigFile:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._source = self._text = read_text(home.config)
        self._declared = parse_toml(self._source, home.config)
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
        assert name not in self.servers
        self._declared["servers"][name] = dict(entry)
        if sum(not is_disabled(each) for each in self.servers.values()) > limits.SERVERS:
            message = f"That would pass the limit of {limits.SERVERS:,} servers. Nothing was written."
            raise NaryaError(Problem.BAD_CONFIG, message)

    def update(self, name: str, values: Mapping[str, Any]) -> None:
        self._declared["servers"][name] = {**self._declared["servers"][name], **values}

    def remove(self, name: str) -> None:
        del self._declared["servers"][name]
        self._text = without_tables(self._text, ("servers", name))

    def set_default_model(self, model: str) -> None:
        if not isinstance(sessions := self._declared.setdefault("sessions", {}), dict):
            raise unreadable(self._home.config, '"sessions" is not a table')
        sessions["model"] = model

    def save(self) -> None:
        path = self._home.config
        source = edited(self._text, True, lambda text: parse_toml(text, path), self._declared)
        if source is None:
            raise unreadable(path, "this edit cannot be made safely, so nothing was written; make it by hand")
        if source == self._source:
            return
        old = path.read_bytes() if path.exists() else b""
        # The file is never left empty, since the host takes an empty file for a half-saved one.
        content = (source or "\n").replace("\n", "\r\n" if b"\r\n" in old else "\n").encode()
        content = BOM_UTF8 + content if old.startswith(BOM_UTF8) else content
        if len(content) > limits.CONFIG_BYTES:
            cause = f"that would pass its limit of {limits.CONFIG_BYTES >> 20} MiB, so nothing was written"
            raise unreadable(path, cause)
        try:
            # A link is followed, since many people keep the real file with their dotfiles.
            replace_private(path.resolve(), content)
        except OSError as error:
            raise NaryaError(Problem.BAD_CONFIG, f"{path} cannot be written: {error.strerror}.") from error


@contextmanager
def editing(home: Home) -> Iterator[ConfigFile]:
    """Edits are saved together and atomically, unless the block raises. Other editors wait their turn."""
    with edit_lock(home):
        _wait_while_half_saved(home.config)
        config = ConfigFile(home)
        yield config
        config.save()


def edit_lock(home: Home) -> AbstractContextManager[None]:
    """Wait until no other command edits this home's files, and hold the others off meanwhile."""
    home.create()
    # The lock is on the logs folder: config.toml gets replaced, and starting a host locks the home.
    return locked_folder(home.logs)


def is_unwritable(value: Any) -> bool:
    """Whether a value has, at any depth, a character that cannot be saved in config.toml."""
    return any(map(_UNWRITABLE.search, strings_in(value)))


def _wait_while_half_saved(path: Path) -> None:
    """To replace a file that an editor has just emptied would lose what it is about to write."""
    with suppress(OSError):
        while not (status := path.stat()).st_size and abs(time.time() - status.st_mtime) < HALF_SAVED_WAIT:
            time.sleep(_POLL)
