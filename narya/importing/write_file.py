"""Saving an agent's file so that only the intended values change."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from narya.config.loading import unreadable
from narya.config.text_edits import Patch, edited, reverted
from narya.importing.entry_parts import Document
from narya.importing.parse_files import parse_document

_OTHER_VERSION_CONTROL = (".hg", ".svn", ".jj", ".sl", ".bzr", ".fslckout")
_GIT_SECONDS = 10


class AgentFile:
    """Each method raises `NaryaError`, with the file unchanged, if it cannot do its work."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # The file is read as bytes, since text mode would lose the byte order mark and the line endings.
            self.text = path.read_bytes().decode()
        except (OSError, UnicodeError) as error:
            raise unreadable(path, getattr(error, "strerror", "it is not UTF-8")) from error
        self._parse = partial(parse_document, path=path)
        self.document = self._parse(self.text)

    def text_for(self, intended: Document, patches: Sequence[Patch] = ()) -> str:
        """The text for `intended`. Earlier `patches` are reverted first, to bring back the old layout."""
        earlier = self.text
        for patch in reversed(patches):
            earlier = reverted(earlier, patch)
        for start in dict.fromkeys([earlier, self.text]):
            text = edited(start, self.path.suffix == ".toml", self._parse, intended)
            if text is not None:
                return text
        raise unreadable(self.path, "this edit cannot be made safely, so the file was left as it is")

    def save(self, text: str) -> None:
        # A link is followed, since many people keep the real file with their dotfiles.
        real = self.path.resolve()
        try:
            with tempfile.TemporaryDirectory(prefix=".narya-", dir=real.parent) as folder:
                draft, status = Path(folder, real.name), real.stat()
                with draft.open("wb") as file:
                    file.write(text.encode())
                    file.flush()
                    os.fsync(file.fileno())
                with suppress(PermissionError):
                    os.chown(draft, status.st_uid, status.st_gid)
                shutil.copymode(real, draft)
                if real.read_bytes() != self.text.encode():
                    raise unreadable(self.path, "another program has just saved it; run this again")
                draft.replace(real)
        except OSError as error:
            raise unreadable(self.path, f"it cannot be written: {error.strerror}") from error


def is_under_version_control(path: Path) -> bool:
    """True also for a file in a repository that cannot be asked."""
    real = path.resolve()
    if any((folder / name).exists() for folder in real.parents for name in _OTHER_VERSION_CONTROL):
        return True
    if not any((folder / ".git").exists() for folder in real.parents):
        return False
    try:
        listed = subprocess.run(
            ["git", "-c", "core.fsmonitor=", "--literal-pathspecs", "ls-files", "--", real.name],
            cwd=real.parent,
            env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=_GIT_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return True
    return bool(listed.stdout)
