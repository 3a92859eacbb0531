"""What `narya run` sends: the prompt, piped input and images."""

import os
import select
import sys
from base64 import b64encode
from pathlib import Path

import click

from narya._util.limits import USER_MESSAGE_BYTES
from narya._util.text import printable
from narya.cli.output import note, waiting
from narya.model.messages import ImagePart

_FIRST_BYTE_SECONDS = 2
_OVER_THE_LIMIT = f"is over the limit of {USER_MESSAGE_BYTES >> 20} MiB for a message"


def read_prompt(prompt: str | None, *, must_wait: bool) -> str:
    """The prompt, and after it whatever is piped in."""
    is_needed = must_wait or prompt is None
    if sys.stdin.isatty() and not must_wait:
        return prompt or ""
    # Many programs give their children a pipe that they never write to or close.
    if not (is_needed or _follows_a_command() or select.select([sys.stdin], [], [], _FIRST_BYTE_SECONDS)[0]):
        note(
            f"Nothing came on standard input in {_FIRST_BYTE_SECONDS} s, so it is left out. "
            "Add --stdin to wait for it, or </dev/null not to wait."
        )
        return prompt or ""
    try:
        if sys.stdin.isatty():
            piped = sys.stdin.buffer.read(USER_MESSAGE_BYTES + 1)
        else:
            with waiting("Reading standard input"):
                piped = sys.stdin.buffer.read(USER_MESSAGE_BYTES + 1)
    except OSError:
        # nohup leaves standard input open only for writing.
        piped = b""
    if len(piped) > USER_MESSAGE_BYTES:
        raise click.ClickException(f"Standard input {_OVER_THE_LIMIT}. Name a file for the model to read.")
    return "\n\n".join(text for text in (prompt, piped.decode(errors="replace")) if text and text.strip())


def _follows_a_command() -> bool:
    """Whether a person typed `COMMAND | narya run`, and so means it to wait however slow COMMAND is.

    An interactive shell gives each pipeline a process group, which is led by the pipeline's first command.
    """
    try:
        return os.getpgrp() not in (os.getpid(), os.getpgid(os.getppid())) and os.getsid(0) == os.getsid(
            os.getppid()
        )
    except OSError:
        return False


def read_image(path: Path) -> ImagePart:
    from narya.providers.images import real_type

    try:
        with path.open("rb") as file:
            content = file.read(USER_MESSAGE_BYTES + 1)
    except OSError as error:
        raise _bad_image(path, f"cannot be read: {error.strerror}") from None
    if len(content) > USER_MESSAGE_BYTES:
        raise _bad_image(path, _OVER_THE_LIMIT)
    data = b64encode(content).decode()
    if (media_type := real_type(data)) is None:
        raise _bad_image(path, "is no PNG, JPEG, GIF or WebP")
    return ImagePart(media_type=media_type, data=data)


def _bad_image(path: Path, cause: str) -> click.BadParameter:
    return click.BadParameter(printable(f"{path} {cause}."), param_hint="--image")
