"""A tool's result: its text is printed, and its images, audio and blobs are saved."""

import json
import os
import re
import sys
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from mimetypes import guess_extension
from pathlib import Path
from typing import Any

import click
from attrs import frozen

from narya._util.text import printable
from narya.cli.output import note
from narya.wire.protocol import as_object


def _base64_in(block: Mapping[str, Any]) -> str | None:
    data = as_object(block.get("resource")).get("blob", block.get("data"))
    return data if isinstance(data, str) else None


@frozen
class Output:
    """A file, or a folder in which files are named after the tool."""

    path: Path
    tool: str
    force: bool

    def __attrs_post_init__(self) -> None:
        """Refuse an unusable path before the call, since a lost result would mean running the tool again."""
        is_folder = os.path.isdir(self.path)  # noqa: PTH112
        folder = self.path if is_folder else self.path.parent
        if not is_folder and os.path.lexists(self.path):
            problem = None if self.force else f"{self.path} exists. Add --force to replace it."
        else:
            can_write = os.path.isdir(folder) and os.access(folder, os.W_OK)  # noqa: PTH112
            problem = None if can_write else f"{folder} is not a folder that can be written to."
        if problem:
            raise click.BadParameter(problem, param_hint="--output")

    def save(self, result: Mapping[str, Any]) -> None:
        if not (blocks := list(filter(_base64_in, _blocks(result)))):
            raise click.ClickException("The tool ran, but its result has no image, audio or blob to save.")
        for block in blocks:
            note(f"Saved {self._write(block, is_first=block is blocks[0])}", None)

    def _write(self, block: Mapping[str, Any], *, is_first: bool) -> Path:
        """Write a block's data, and return the file. A name that is taken gets a number."""
        path, media_type = self.path, (as_object(block.get("resource")) or block).get("mimeType")
        try:
            text = re.sub(r"\s|=", "", _base64_in(block) or "").replace("-", "+").replace("_", "/")
            data = b64decode(text + "=" * (-len(text) % 4), validate=True)
            if path.is_dir():
                # The tool's name comes from the server, so it must not be able to form a path.
                stem = re.sub(r"[^A-Za-z0-9_]", "_", self.tool)[:100]
                path /= stem + (guess_extension(str(media_type).partition(";")[0]) or ".bin")
            elif self.force and is_first:
                path.write_bytes(data)
                return path
            for number in count(1):
                free = path if number == 1 else path.with_stem(f"{path.stem}-{number}")
                with suppress(FileExistsError), free.open("xb") as file:
                    file.write(data)
                    break
        except OSError as error:
            raise click.ClickException(f"The tool ran, but {path} was not saved: {error.strerror}.") from None
        except ValueError:
            raise click.ClickException("The tool ran, but its data is not base64. --json shows it.") from None
        return free


def _blocks(result: Mapping[str, Any]) -> list[dict[str, Any]]:
    blocks = result.get("content")
    return list(map(as_object, blocks if isinstance(blocks, list) else ()))


def print_result(result: Mapping[str, Any], *, is_saving: bool) -> None:
    parts = [_as_text(block) for block in _blocks(result) if not (is_saving and _base64_in(block))]
    if not parts and "structuredContent" in result:
        parts = [json.dumps(result["structuredContent"], indent=2, ensure_ascii=False)]
    for part in parts:
        # A pipe gets the text as it is, and a terminal gets its control characters escaped.
        shown = printable(part.replace("\r\n", "\n"), keep="\n\t") if sys.stdout.isatty() else part
        click.echo(shown.encode(errors="backslashreplace"), nl=not shown.endswith("\n"))


def _as_text(block: Mapping[str, Any]) -> str:
    source = as_object(block.get("resource")) or block
    if isinstance(source.get("text"), str):
        return str(source["text"])
    about = " ".join(
        str(part) for part in (block.get("type"), source.get("mimeType"), source.get("uri")) if part
    )
    return f"[{about}; {'--output FILE saves it' if _base64_in(block) else '--json shows it'}]"
