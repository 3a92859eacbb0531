"""A repository that lists plugins, which are in it or in other repositories."""

import json
import os
from pathlib import Path
from typing import Any

from narya.packages.install.files import is_git_data
from narya.packages.install.sources import Source, refusal, remote_source
from narya.packages.manifest import MARKETPLACE_ENTRY

_LISTING = ".claude-plugin/marketplace.json"
_MOST_BYTES = 16 * 1024 * 1024
_ADDRESS_FIELDS = {"github": "repo", "url": "url", "git-subdir": "url"}

Entry = dict[str, Any]


def inside(repository: Path, path: str) -> Path:
    real = Path(os.path.realpath(repository / path)) if path.isprintable() else None
    if not real or not real.is_relative_to(repository) or is_git_data(real.relative_to(repository)):
        raise refusal(f'The path "{path}" leads outside its repository.')
    return real


def read_marketplace(repository: Path) -> dict[str, Entry] | None:
    """Its plugins by name, or None if it is no marketplace."""
    if not (file := inside(repository, _LISTING)).is_file():
        return None
    try:
        with file.open("rb") as content:
            listing = json.loads(content.read(_MOST_BYTES))
    except (ValueError, RecursionError) as error:
        raise refusal(f"{_LISTING} is not JSON of at most {_MOST_BYTES >> 20} MiB: {error}") from None
    match listing:
        case {"plugins": list(plugins)}:
            named = [each for each in plugins if isinstance(each, dict) and isinstance(each.get("name"), str)]
        case _:
            raise refusal(f"{_LISTING} has no list of plugins.")
    match listing:
        case {"metadata": {"pluginRoot": str(base)}}:
            for each in named:
                if isinstance(path := each.get("source"), str) and not path.startswith("."):
                    each["source"] = f"{base}/{path}"
    return {each["name"]: each for each in named}


def locate(entry: Entry) -> tuple[Source | None, str]:
    """The plugin's repository, which is None for the marketplace's own, and its path there."""
    match entry.get("source"):
        case str(path):
            return None, path
        case {"source": str(kind), **fields} if kind in _ADDRESS_FIELDS:
            address, ref = fields.get(_ADDRESS_FIELDS[kind]), fields.get("sha") or fields.get("ref")
            folder = fields.get("path", ".")
            if isinstance(address, str) and isinstance(ref, str | None) and isinstance(folder, str):
                return remote_source(address, ref), folder
        case {"source": str(kind)}:
            raise refusal(f'{entry["name"]} has a source of the kind "{kind}", which is not supported.')
    raise refusal(f"The marketplace gives no usable source for {entry['name']}.")


def save_entry(root: Path, entry: Entry) -> None:
    file = root / MARKETPLACE_ENTRY
    file.parent.mkdir(exist_ok=True)
    file.unlink(missing_ok=True)
    file.write_text(json.dumps(entry, indent=2) + "\n")
