"""`narya logs`. It reads the files, so it works when the host is gone too."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from narya.cli.options import command, current_home, declared_names, server_argument
from narya.cli.output import note, say
from narya.errors import unknown_server
from narya.home.logs import server_log_path

_POLL = 0.1


@command("logs git", "logs git -f")
@server_argument(required=False)
@click.option("-f", "--follow", is_flag=True, help="Go on showing what is written.")
@click.option(
    "-n", "--lines", type=click.IntRange(min=0), default=100, show_default=True, help="How many to show."
)
def logs(name: str | None, follow: bool, lines: int) -> None:
    """Show a server's stderr, or the host's own log."""
    home = current_home()
    path = home.host_log if name is None else server_log_path(home, name)
    older = Path(f"{path}.1")
    has_log = path.exists() or older.exists()
    if name is not None and not has_log and name not in (known := declared_names(home)):
        raise unknown_server(name, known)
    chunks = _follow(path)
    written = ((older.read_bytes() if older.exists() else b"") + next(chunks)).splitlines(keepends=True)
    _show(b"".join(written[max(len(written) - lines, 0) :]))
    if follow:
        for chunk in chunks:
            _show(chunk)
            time.sleep(0 if chunk else _POLL)
    elif not written:
        note("Nothing has been written.", "dim")


def _follow(path: Path) -> Iterator[bytes]:
    """Yield what has been added to the file since the last step, and follow it when the log is rotated."""
    while True:
        with suppress(FileNotFoundError, NotADirectoryError), path.open("rb") as file:
            is_current = True
            while is_current:
                is_current = path.exists() and os.path.samestat(os.fstat(file.fileno()), path.stat())
                yield file.read()
            continue
        yield b""


def _show(text: bytes) -> None:
    if text:
        say(text.decode(errors="replace").replace("\r\n", "\n").expandtabs().removesuffix("\n"))
