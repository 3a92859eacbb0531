"""The `search` tool.

ripgrep first names the files that match, on every core. They are filtered and sorted here, and a second run
gets the lines of as many as fit. That run is given open files, so a link that is swapped in shows nothing.
"""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import FileIO
from itertools import islice

import trio
from attrs import define, field

from narya._util.text import count, printable
from narya.permissions.locations import Location, is_within, repository_root
from narya.permissions.policy import Policy
from narya.workspace.blocking import in_thread
from narya.workspace.files import HEAD_BYTES, is_binary, open_real
from narya.workspace.results import ToolError
from narya.workspace.ripgrep import Ripgrep

SECONDS = 20.0
_SECONDS_FOR_LINES = 5.0
_MOST_NAME_BYTES = 32 * 1024 * 1024
_FILES_AT_ONCE = 64
_LONGEST_LINE = 300
_ROOM_FOR_NOTES = 320
_LARGEST_FILE_MIB = 100
_WALK = ("--hidden", "--no-ignore-dot", "--glob=!.git")
_LINES = ("--threads=1", "--text", "--line-number", "--with-filename", "--no-heading", "--mmap")
_NOT_SEARCHED = (
    f"What git ignores, links, binary files and files over {_LARGEST_FILE_MIB} MiB were not searched."
)


@define
class Search:
    """One search, of a file or a folder that has been permitted."""

    ripgrep: Ripgrep
    policy: Policy
    directory: str
    root: Location
    pattern: str | None
    glob: str | None
    most_characters: int
    _lines: list[str] = field(init=False, factory=list)
    _used: int = field(init=False, default=_ROOM_FOR_NOTES)
    _is_full: bool = field(init=False, default=False)
    _is_whole: bool = field(init=False, default=True)
    _withheld: int = field(init=False, default=0)

    async def run(self) -> str:
        """Raises `ToolError` and `OSError`."""
        if await in_thread(self._is_folder):
            names = await self._find()
            # Lazily, since few of a large folder's files fit in the result.
            files: Iterator[Location] = map(self.root.joined, names)
            total, seconds = len(names), _SECONDS_FOR_LINES
        else:
            files, total, seconds = iter([self.root]), 1, SECONDS
        if self.pattern is None:
            all(self._add(self._shown(file)) for file in files)
        else:
            await self._add_matches(files, trio.current_time() + seconds)
        return "\n".join(self._lines + self._notes(total))

    def _is_folder(self) -> bool:
        with open_real(self.root.real) as (descriptor, status):
            if stat.S_ISDIR(status.st_mode):
                return True
            if self.pattern and is_binary(os.pread(descriptor, HEAD_BYTES, 0)):
                raise ToolError("It is a binary file. Only text is searched.")
        return False

    async def _find(self) -> list[str]:
        deadline = trio.current_time() + SECONDS
        walk, may_object = await in_thread(self._prepare)
        matching = ["--files"]
        if self.pattern:
            matching = ["--files-with-matches", f"--max-filesize={_LARGEST_FILE_MIB}M", self._regexp]
        if self.glob:
            glob = self.glob.removeprefix("./").removeprefix(self.root.written + "/")
            matching.append(f"--glob={glob}")
        everything = None
        # A glob overrides ripgrep's ignore rules, so what it finds is checked against a plain listing.
        if self.glob or (may_object and self.pattern):
            everything = await self._names(["--files", *walk], deadline - SECONDS / 2)
        found = await self._names([*matching, *walk], deadline)
        return await in_thread(
            self._permitted, found, found if everything is None else everything, may_object
        )

    def _prepare(self) -> tuple[Sequence[str], bool]:
        # Inside a repository, this option would bring in the .gitignore files of folders above it.
        anywhere = () if repository_root(self.root.real) else ("--no-require-git",)
        return (*_WALK, *anywhere, "."), self.policy.may_object_in(self.root)

    async def _names(self, arguments: Sequence[str], deadline: float) -> bytes:
        output = await self.ripgrep.run(arguments, self.root.real, _MOST_NAME_BYTES, deadline)
        self._is_whole &= output.is_whole
        return output.content

    def _permitted(self, found: bytes, everything: bytes, may_object: bool) -> list[str]:
        names = _split(everything)
        if may_object:
            # Files are counted whether they match or not, or the count would tell what is in them.
            withheld = self.policy.withheld_in(self.root, names)
            self._withheld = len(withheld)
            names -= withheld
        if found is not everything:
            names &= _split(found)
        return sorted(names)

    async def _add_matches(self, files: Iterator[Location], deadline: float) -> None:
        options = [*_LINES, f"--max-columns={_LONGEST_LINE}", "--max-columns-preview", self._regexp]
        while batch := list(islice(files, _FILES_AT_ONCE)):
            opened = await in_thread(_open_texts, batch)
            try:
                by_path = {f"/dev/fd/{file.fileno()}": location for file, location in opened}
                if not by_path:
                    continue
                descriptors = [file.fileno() for file, _ in opened]
                # This many bytes hold more lines than fit in the result.
                most_bytes = 8 * self.most_characters
                output = await self.ripgrep.run([*options, *by_path], "/", most_bytes, deadline, descriptors)
            finally:
                for file, _ in opened:
                    file.close()
            if not self._add_lines(output.content.decode(errors="replace"), by_path):
                return
            if not output.is_whole:
                self._is_whole = False
                return

    def _add_lines(self, output: str, by_path: dict[str, Location]) -> bool:
        last = None
        for record in output.split("\n")[:-1]:
            path, _, line = record.partition("\0")
            heading = "" if path == last else f"{self._shown(by_path[path])}\n"
            if not self._add(heading + line.removesuffix("\r")):
                return False
            last = path
        return True

    def _add(self, line: str) -> bool:
        self._used += len(line) + 1
        self._is_full = self._used > self.most_characters
        if not self._is_full:
            self._lines.append(line)
        return not self._is_full

    def _notes(self, files: int) -> list[str]:
        notes = []
        if self._is_full:
            notes.append(f"More follows, of {count(files, 'file')} in all. Narrow the path, glob or pattern.")
        elif not self._lines:
            notes.append(
                f"No match. {_NOT_SEARCHED}" if self.pattern else "No file, but for what git ignores."
            )
        if not self._is_whole:
            notes.append("The search stopped at its limit of time or size. Give a narrower path.")
        if self._withheld:
            notes.append(f"Left out as private, or by the user's rules: {count(self._withheld, 'file')}.")
        return [f"[{note}]" for note in notes]

    def _shown(self, file: Location) -> str:
        """As `read` would take it."""
        is_inside = is_within(file.written, self.directory)
        return printable(file.written[len(self.directory) :].lstrip("/") if is_inside else file.written)

    @property
    def _regexp(self) -> str:
        return f"--regexp={self.pattern}"


def _split(names: bytes) -> set[str]:
    # After the last NUL there is nothing, or a name that was cut short. Each name starts with "./".
    return {name[2:] for name in os.fsdecode(names).split("\0")[:-1]}


def _open_texts(files: Sequence[Location]) -> list[tuple[FileIO, Location]]:
    """File objects close themselves if the search was cancelled meanwhile, as descriptors would not."""
    opened = []
    for file in files:
        with suppress(OSError), open_real(file.real) as (descriptor, _):
            if not is_binary(os.pread(descriptor, HEAD_BYTES, 0)):
                opened.append((FileIO(os.dup(descriptor)), file))
    return opened
