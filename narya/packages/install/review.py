"""What a person reads before they agree to a package, or to its update. The text is not yet safe to print."""

import json
import re
import shlex
from collections.abc import Iterator
from difflib import unified_diff
from hashlib import file_digest
from pathlib import Path

from attrs import asdict, frozen

from narya.packages.install.files import walk
from narya.packages.manifest import Manifest

ROOT = "${CLAUDE_PLUGIN_ROOT}"
_RECORD = "review.json"
_LONGEST_SHOWN = 256 * 1024
# Past this, finding the shortest diff can take minutes.
_MOST_DIFF_LINES = 5000


@frozen
class Review:
    """A package as it was before its build."""

    # A line for each command that it declares.
    commands: list[str]
    # The workflows, and the files that a command names.
    scripts: list[str]
    # Of each file, by its path in the package.
    digests: dict[str, str]

    @property
    def other_files(self) -> list[str]:
        return sorted(path for path in self.digests.keys() - self.scripts if not is_prose(path))

    def save(self, version: Path) -> None:
        (version / _RECORD).write_text(json.dumps(asdict(self)))


def saved_review(version: Path) -> Review:
    try:
        return Review(**json.loads((version / _RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return Review([], [], {})


def is_prose(path: str) -> bool:
    return path.endswith(".md")


def review_package(manifest: Manifest) -> Review:
    root = Path(manifest.source.root)
    digests = {str(path.relative_to(root)): _digest(path) for path in walk(root) if not _is_folder(path)}
    commands = declared_commands(manifest)
    text = "\n".join(commands)

    def is_script(path: Path) -> bool:
        if any(path.is_relative_to(place) for place in manifest.source.workflows):
            return True
        # By its name alone, since a command may change folder or hand the name to another script.
        return path.name in text and bool(re.search(rf"(?<![\w.-]){re.escape(path.name)}(?![\w.-])", text))

    scripts = [path for path in digests if is_script(Path(path)) and (root / path).is_file()]
    return Review(commands, sorted(scripts), digests)


def declared_commands(manifest: Manifest) -> list[str]:
    def line(command: str | tuple[str, ...]) -> str:
        return (
            command if isinstance(command, str) else shlex.join(word.replace(root, ROOT) for word in command)
        )

    root = manifest.source.root
    lines = [f"build: {line(manifest.build)}"] if manifest.build else []
    for name, entry in manifest.servers.items():
        # What every package's server has would only hide the rest.
        usual = {"cwd": root, **manifest.source.variables}
        own = {key: value for key, value in entry.get("env", {}).items() if usual.get(key) != value}
        shown = {
            key: value for key, value in {**entry, "env": own}.items() if value not in ({}, usual.get(key))
        }
        lines.append(f"server {name}: {json.dumps(shown, ensure_ascii=False)}")
    for hook in manifest.hooks:
        lines.append(f"hook {f'{hook.event} {hook.matcher}'.strip()}: {line(hook.program.command)}")
    lines += [f"slot {slot}: {line(program.command)}" for slot, program in manifest.slots.items()]
    return [each.replace(root, ROOT) for each in lines]


def file_text(path: Path) -> str:
    """Its text, or a note in brackets that says why not."""
    if not path.is_file():
        return f"[a link to {path.readlink()}]" if path.is_symlink() else ""
    if (size := path.stat().st_size) > _LONGEST_SHOWN:
        return f"[{size:,} bytes, too long to show]"
    content = path.read_bytes()
    # A shell runs a script that has a NUL after its first line.
    if b"\0" in content.partition(b"\n")[0]:
        return f"[{size:,} bytes, not text]"
    return content.decode(errors="backslashreplace")


def changes(old: Review, old_root: Path, new: Review, new_root: Path) -> Iterator[tuple[str, str]]:
    """Each part that differs, with its diff. Markdown that no command names gets none."""
    if old.commands != new.commands:
        yield "Commands", _diff("\n".join(old.commands), "\n".join(new.commands))
    for path in sorted(old.digests.keys() | new.digests.keys()):
        if path in new.scripts and path not in old.scripts:
            yield f"Now runs {path}", _diff("", file_text(new_root / path))
        elif path not in new.digests:
            yield f"Removed {path}", ""
        elif old.digests.get(path) != new.digests[path]:
            title = f"{'Changed' if path in old.digests else 'Added'} {path}"
            if is_prose(path) and path not in new.scripts:
                yield title, ""
                continue
            # A file that the build rewrote is not what the person agreed to, so all of the new one is shown.
            before = file_text(old_root / path) if _digest(old_root / path) == old.digests.get(path) else ""
            after = file_text(new_root / path)
            yield title, _diff(before, after) or after


def _diff(before: str, after: str) -> str:
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    if max(len(old), len(new)) > _MOST_DIFF_LINES:
        old = []
    return "\n".join(list(unified_diff(old, new, lineterm=""))[2:])


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _digest(path: Path) -> str:
    if not path.is_file():
        return file_text(path)
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
