"""What `narya import --apply` changed in agents' files, as it is kept in the home."""

import json
from typing import NotRequired, TypedDict

from narya.errors import NaryaError, Problem
from narya.home import Home, replace_private
from narya.importing.entry_parts import Document

_FILE = "handover.json"


class Change(TypedDict):
    """One entry that was handed over."""

    table: list[str]
    """The keys that lead to its table of servers."""
    name: str
    server: str
    """Its name in config.toml."""
    project: str | None
    copied: list[str] | None
    """The keys of its `env` that config.toml got. None for a url, which has no environment."""
    before: Document
    after: Document | None
    """None if a merged entry replaced it."""
    configured: NotRequired[Document | None]
    """The server's transport in config.toml at the time, by which an undo sees later edits."""


class FileRecord(TypedDict):
    changes: list[Change]
    patches: list[list[tuple[str, str]]]
    """For each edit, oldest first, the lines that it wrote and those that were there."""


Record = dict[str, FileRecord]
"""The record of each edited file, by its path."""


def read_record(home: Home) -> Record:
    path = home.path / _FILE
    try:
        record: Record = json.loads(path.read_bytes())
        if all(Change.__required_keys__ <= set(each) for file in record.values() for each in file["changes"]):
            return record
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise NaryaError(Problem.BAD_HOME, f"{path}: {error.strerror}") from error
    except (ValueError, TypeError, LookupError, AttributeError):
        pass
    raise NaryaError(Problem.BAD_HOME, f"{path} is damaged. Mend it, or move it away.")


def write_record(home: Home, record: Record) -> None:
    kept = {path: file for path, file in record.items() if file["changes"]}
    try:
        replace_private(home.path / _FILE, json.dumps(kept, default=float).encode())
    except OSError as error:
        raise home.unwritable(error) from error
