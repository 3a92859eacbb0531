"""What `narya import --apply` changed in agents' files, as it is kept in the home."""

import json
from pathlib import Path
from typing import TypedDict

from narya.errors import NaryaError, Problem
from narya.home import Home, replace_private
from narya.importing.entry_parts import Document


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


class FileRecord(TypedDict):
    changes: list[Change]
    patches: list[list[tuple[str, str]]]
    """For each edit, oldest first, the lines that it wrote and those that were there."""


Record = dict[str, FileRecord]
"""The record of each edited file, by its path."""


def read_record(home: Home) -> Record:
    try:
        record: Record = json.loads(_path(home).read_bytes())
        if all(Change.__required_keys__ <= set(each) for file in record.values() for each in file["changes"]):
            return record
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise NaryaError(Problem.BAD_HOME, f"{_path(home)}: {error.strerror}") from error
    except (ValueError, TypeError, LookupError, AttributeError):
        pass
    raise NaryaError(Problem.BAD_HOME, f"{_path(home)} is damaged. Mend it, or move it away.")


def write_record(home: Home, record: Record) -> None:
    kept = {path: file for path, file in record.items() if file["changes"]}
    try:
        replace_private(_path(home), json.dumps(kept, default=float).encode())
    except OSError as error:
        raise home.unwritable(error) from error


def _path(home: Home) -> Path:
    return home.path / "handover.json"
