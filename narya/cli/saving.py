"""Saving the images, audio and other binary content of a result."""

import os
import re
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from mimetypes import guess_extension
from pathlib import Path
from typing import Any

import click
from attrs import frozen

from narya.wire.protocol import as_object


def base64_in(block: Mapping[str, Any]) -> str | None:
    data = as_object(block.get("resource")).get("blob", block.get("data"))
    return data if isinstance(data, str) else None


@frozen
class Output:
    """A file, or a folder in which files are named after the tool."""

    path: Path
    tool: str
    force: bool

    def check(self) -> None:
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

    def save(self, block: Mapping[str, Any], *, is_first: bool) -> Path:
        """Write a block's data, and return the file. A name that is taken gets a number."""
        path, media_type = self.path, (as_object(block.get("resource")) or block).get("mimeType")
        try:
            text = re.sub(r"\s|=", "", base64_in(block) or "").replace("-", "+").replace("_", "/")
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
