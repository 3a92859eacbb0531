"""Where an installed package came from.

`packages/NAME` is a link to `packages/.versions/VERSION/package`. The record is in VERSION, beside the
package's folder, so no file that a package ships can pass for it, and one swap of the link changes both.
"""

import json
from pathlib import Path

from attrs import asdict, frozen

from narya.home import Home

VERSIONS = ".versions"
_RECORD = "origin.json"


@frozen(kw_only=True)
class Origin:
    # A folder's absolute path, or a git URL.
    source: str
    # None for a folder.
    commit: str | None
    # In ISO 8601.
    installed_at: str
    # The branch, tag or commit that was asked for.
    ref: str | None = None


def installed_version(home: Home, name: str) -> Path | None:
    """None for a package that was put there by hand."""
    try:
        version = (home.packages / name).readlink().parent
    except OSError:
        return None
    return home.packages / version if version.parent == Path(VERSIONS) else None


def read_origin(home: Home, name: str) -> Origin | None:
    """Blocks. None for a package that was put there by hand."""
    if not (version := installed_version(home, name)):
        return None
    try:
        return Origin(**json.loads((version / _RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def write_origin(version: Path, origin: Origin) -> None:
    (version / _RECORD).write_text(json.dumps(asdict(origin)))
