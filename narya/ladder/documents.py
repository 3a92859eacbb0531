"""What a file says, parsed once however many ladders have it."""

import ast
import io
import os
import re
import tokenize
from collections.abc import Mapping
from hashlib import sha256
from types import MappingProxyType
from typing import Any
from weakref import WeakValueDictionary

from attrs import field, frozen

from narya._util.text import one_line
from narya.ladder.disk import DiskView, version_of
from narya.ladder.front_matter import UnreadableError, split_front_matter
from narya.workspace.files import utf16_encoding

_DESCRIPTION_LENGTH = 1536
_PARAGRAPH_END = re.compile(r"\n[ \t]*+[\n#]")


@frozen(kw_only=True)
class Document:
    fields: Mapping[str, Any] = field(factory=dict)
    body: str = ""
    description: str = ""
    problem: str | None = None


class Documents:
    """Each is kept for as long as a scan's result refers to it."""

    def __init__(self) -> None:
        self._known: WeakValueDictionary[tuple[bool, object], Document] = WeakValueDictionary()

    def read(self, disk: DiskView, real: str, *, is_python: bool) -> Document:
        """Raises `OSError`."""
        disk.follow(real)
        version = version_of(os.lstat(real))
        if (document := self._known.get((is_python, version))) is None:
            data = disk.read(real)
            content = is_python, sha256(data).digest()
            document = self._known[content] = self._known.get(content) or _parse(data, is_python)
            if isinstance(version, tuple):
                self._known[is_python, version] = document
        return document


def _parse(data: bytes, is_python: bool) -> Document:
    try:
        text = _decode(data)
        fields, body = ({}, text) if is_python else split_front_matter(text)
        if not (fields or body.strip()):
            raise UnreadableError("it is empty")
        given = fields.get("description")
        summary = (
            given if given and isinstance(given, str) else _docstring(text) if is_python else _start(body)
        )
    except UnreadableError as error:
        return Document(problem=str(error))
    return Document(
        fields=MappingProxyType(fields), body=body, description=one_line(summary, _DESCRIPTION_LENGTH)
    )


def _decode(data: bytes) -> str:
    try:
        text = data.decode(utf16_encoding(data) or "utf-8")
    except UnicodeDecodeError as error:
        raise UnreadableError(f"it is not UTF-8 text, at byte {error.start:,}") from None
    if "\0" in text:
        raise UnreadableError("it is not text")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _start(text: str) -> str:
    """The heading or the paragraph that it starts with."""
    start = text.lstrip()[: _DESCRIPTION_LENGTH * 4]
    return start.lstrip("#").partition("\n")[0] if start.startswith("#") else _PARAGRAPH_END.split(start)[0]


def _docstring(source: str) -> str:
    """Only the first statement is parsed, since the tree of a large file takes hundreds of megabytes."""
    try:
        tokens = tokenize.generate_tokens(io.StringIO(source).readline)
        first = next(each for each in tokens if each.type not in (tokenize.COMMENT, tokenize.NL))
        is_text = first.type == tokenize.STRING and first.string.lstrip("rRuU")[0] in "\"'"
        return _start(ast.literal_eval(first.string)) if is_text else ""
    except (SyntaxError, tokenize.TokenError) as error:
        raise UnreadableError(f"it is not Python: {error.args[0]}") from None
