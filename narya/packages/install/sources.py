"""What a person or a marketplace may name as the source of a package."""

import re
from pathlib import Path

from attrs import frozen

from narya.errors import NaryaError, Problem

_REMOTE = re.compile(r"(https?|git)://[\w\[][^\s@/]*/\S+|ssh://(\w[\w.-]*@)?[\w\[][^\s@/]*/\S+", re.ASCII)
_SCP_STYLE = re.compile(r"\w[\w.-]*@\w[\w.-]*:[\w/~]\S*", re.ASCII)
_WITH_PASSWORD = re.compile(r"https?://[^/]*@")
_ON_GITHUB = re.compile(r"\w[\w-]*/[\w.-]+", re.ASCII)
_REF = re.compile(r"\w[\w./@+-]*")


def refusal(message: str) -> NaryaError:
    return NaryaError(Problem.BAD_PACKAGE, message)


@frozen
class Source:
    # A folder's absolute path, or a git URL.
    location: str
    ref: str | None = None

    def __attrs_post_init__(self) -> None:
        if self.ref is not None and not _REF.fullmatch(self.ref):
            raise refusal(f'"{self.ref}" is not a branch, a tag or a commit.')

    @property
    def is_folder(self) -> bool:
        return self.location.startswith("/") and self.ref is None


def parse_source(text: str, ref: str | None = None) -> Source:
    """What a person typed. A folder with a `ref` is read as a git repository."""
    if text and Path(text).is_dir():
        return Source(str(Path(text).resolve()), ref)
    return Source(text, ref) if text.startswith("file:///") else remote_source(text, ref)


def remote_source(text: str, ref: str | None) -> Source:
    if _WITH_PASSWORD.match(text):
        raise refusal("A URL is saved and shown, so it cannot hold a token. Use a git credential helper.")
    if _ON_GITHUB.fullmatch(text):
        return Source(f"https://github.com/{text.removesuffix('.git')}.git", ref)
    if text.isprintable() and (_REMOTE.fullmatch(text) or _SCP_STYLE.fullmatch(text)):
        return Source(text, ref)
    raise refusal(f'"{text}" is not a folder that can be used, a git URL or a GitHub owner/repo.')
