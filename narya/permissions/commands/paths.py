"""The folders that a command could run in, and the files that its words could name."""

import glob
import os
import re
from collections.abc import Mapping
from itertools import islice

from narya.permissions.commands.parsing import ParsedCommand
from narya.permissions.commands.words import Word

_MAX_FOLDERS = 16
_MAX_MATCHES = 1000
_MAX_LINKS = 40
_MAX_PATH = 4096


class UnknownError(Exception):
    """What the command would read or run cannot be told."""


def folders_of(command: ParsedCommand, directory: str, environment: Mapping[str, str]) -> list[str]:
    """Any `cd` could fail or be skipped, so the folders before it count too."""
    folders = [directory]
    for words in (part.words for part in command.parts if part.words and part.words[0].text == "cd"):
        if len(words) != 2 or words[1].text.startswith("-"):
            raise UnknownError
        if environment.get("CDPATH") and not words[1].text.startswith(("/", "~/", "./", "../")):
            raise UnknownError
        targets = [path_of(words[1], folder, environment) for folder in folders]
        if ".." in words[1].text:
            # Bash removes `..` before it follows links, from whichever name it has for the folder.
            # If that fails, it follows the links first.
            names = [*folders, *map(os.path.realpath, folders), environment.get("PWD", directory)]
            logical = [os.path.normpath(path_of(words[1], name, environment)) for name in names]
            targets = [*logical, *map(os.path.realpath, targets)]
        reached = list(filter(os.path.isdir, targets))
        folders = list(dict.fromkeys(folders + reached))
        if not reached or len(folders) > _MAX_FOLDERS or not all(map(is_the_same_for_all, targets)):
            raise UnknownError
    return folders


def path_of(word: Word, folder: str, environment: Mapping[str, str]) -> str:
    if not word.is_literal or (word.starts_at_home and "HOME" not in environment):
        raise UnknownError
    return os.path.join(folder, environment["HOME"] + word.text[1:] if word.starts_at_home else word.text)


def paths_of(word: Word, folder: str, environment: Mapping[str, str]) -> list[str]:
    """Of patterns, only `*` and `?` in the last name are followed, where Python and bash agree."""
    path = path_of(word._replace(prefix=None), folder, environment)
    if word.prefix is None:
        return [path]
    parent, pattern = os.path.split(path)
    if word.has_expansion or "/" in word.text[len(word.prefix) :] or re.search(r"\A\.|[\[{~]", pattern):
        raise UnknownError
    # In some locales, `?` is one byte of a character.
    matches = list(islice(glob.iglob(re.sub(r"[*?]+", "*", pattern), root_dir=parent), _MAX_MATCHES + 1))
    if len(matches) > _MAX_MATCHES or any(name.startswith("-") for name in matches):
        raise UnknownError
    return [path, *(os.path.join(parent, name) for name in matches)]


def is_the_same_for_all(path: str) -> bool:
    """False if it is, holds or passes through `/proc` or `/dev`, where each process sees its own files."""
    if len(path) > _MAX_PATH:
        return False
    pending, reached, links = path.split("/")[::-1], "/", 0
    while pending:
        step = os.path.normpath(os.path.join(reached, pending.pop()))
        if step in ("/proc", "/dev"):
            return path == "/dev/null"
        try:
            target = os.readlink(step)
        except OSError:
            reached = step
            continue
        links += 1
        if links > _MAX_LINKS:
            return False
        pending += target.split("/")[::-1]
        reached = "/" if target.startswith("/") else reached
    return reached != "/"
