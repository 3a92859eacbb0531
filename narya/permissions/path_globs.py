"""Matching paths with the glob of a rule such as `read(*.pem)`, which is read much as in .gitignore."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from fnmatch import translate
from itertools import compress, takewhile

from narya.permissions.locations import IGNORES_CASE, Location, is_within, locate

_PIECE = re.compile(r"(?<=/)\*\*(?:/|$)|\*+|\[[!^]?+[^/][^]/]*\]|\\?.", re.DOTALL)
_SPECIAL = re.compile(r"[*?[\\]")


class PathGlob:
    """A glob that matches a folder matches everything in it too."""

    def __init__(self, glob: str, workspace: str, user_home: str, *, follows_links: bool) -> None:
        """With `follows_links`, it also matches where the path before its first wildcard leads."""
        self._workspace = workspace
        glob = glob.rstrip("/") or "/"
        self._is_name = "/" not in glob and glob not in ("~", ".", "..")
        if self._is_name:
            source = _translated(f"/{glob}")
        else:
            parts = glob.split("/")
            plain = list(takewhile(lambda part: not _SPECIAL.search(part), parts))
            start = "/".join([*plain, ""]) if plain else "."
            location = locate(start, workspace, user_home)
            # Without `follows_links`, only the home folder's own path is resolved.
            other = location.real if follows_links else _from_real_home(start, workspace, user_home).written
            starts = "|".join(re.escape(path.rstrip("/")) for path in (location.written, other))
            rest = "".join(f"/{part}" for part in parts[len(plain) :] if part)
            source = rf"\A(?:{starts}){_translated(rest.removesuffix('/**'))}"
        self._search = re.compile(rf"{source}(?:/|\Z)", re.DOTALL | (re.I if IGNORES_CASE else 0)).search

    def matches(self, path: str) -> bool:
        # The names of the folders above the workspace are not what a rule for a project means.
        if self._is_name and is_within(path, self._workspace):
            path = path[len(self._workspace.rstrip("/")) :] or "/"
        return self._search(path) is not None

    def matching(self, folder: str, names: Collection[str]) -> Iterator[str]:
        """Those of the relative paths in the folder that it `matches`."""
        is_match: Callable[[str], object] = self._search
        if self._is_name and is_within(folder, self._workspace):
            folder = folder[len(self._workspace.rstrip("/")) :]
        elif self._is_name:
            is_match = self.matches
        return compress(names, map(is_match, map(f"{folder.rstrip('/')}/".__add__, names)))


def _from_real_home(path: str, workspace: str, user_home: str) -> Location:
    return locate(path, workspace, os.path.realpath(user_home))


def _translated(glob: str) -> str:
    return "".join(map(_translated_piece, _PIECE.findall(glob)))


def _translated_piece(piece: str) -> str:
    if piece == "**/":
        return "(?:.*/)?"
    if piece[0] == "*":
        return "[^/]*"
    if piece == "?":
        return "[^/]"
    if piece[0] == "[" and len(piece) > 1:
        # `fnmatch` knows what to do with a reversed range and the like. It ends its pattern with an anchor.
        return "(?!/)" + translate(piece.replace("[^", "[!", 1))[:-2]
    return re.escape(piece[-1])
