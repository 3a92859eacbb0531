"""A sample's options: as keywords, as a command line, and as the server reads them."""

import argparse
import os
from collections.abc import Collection, Sequence
from typing import Literal, NoReturn, TypedDict, get_args

from .protocol import OLDER_REVISIONS, REVISIONS

Fault = Literal[
    "missing-key",
    "no-handshake",
    "exit-unless-initialize",
    "silent-unless-initialize",
    "dies-soon",
    "silent",
    "ping-error",
    "ignores-ping",
    "stdout-noise",
    "stderr-flood",
    "stubborn",
    "odd-schemas",
    "endless-cursor",
    "awkward-names",
    "no-tools",
]

# A client that was offered 2026-07-28 would never meet these.
_OLDER_FAULTS = {"exit-unless-initialize", "silent-unless-initialize", "ping-error", "ignores-ping"}
_STDIO_FAULTS = {"stdout-noise", "stubborn"}


class SampleOptions(TypedDict, total=False):
    """The keywords of `sample_server` and `http_sample_server`. See docs/sample-servers.md."""

    revisions: Collection[str]
    instructions: str
    tools: int | str | os.PathLike[str]
    default_tools: bool
    page_size: int
    start_delay: float
    serial: bool
    journal: str | os.PathLike[str]
    faults: Collection[Fault]
    replies: Literal["json", "sse"]
    require_header: str


# What the server reads: each of `SampleOptions`, and `transport`, `port` and `controlled`.
Settings = argparse.Namespace


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def _parser() -> _Parser:
    parser = _Parser(prog="python -m narya.testing", description="Run a sample MCP server.")
    add = parser.add_argument
    add("--transport", choices=["stdio", "http", "sse"], default="stdio")
    add("--port", type=int, default=0, help="the port on 127.0.0.1 (default: any free one)")
    add("--controlled", action="store_true", help=argparse.SUPPRESS)
    add("--revisions", nargs="+", choices=REVISIONS, metavar="REVISION", help="any of: %(choices)s")
    add("--instructions", metavar="TEXT", help="the instructions in the handshake")
    add("--tools", default="0", metavar="COUNT|FILE", help="extra tools: generated, or from a JSON file")
    add("--default-tools", action=argparse.BooleanOptionalAction, default=True, help="echo, add and so on")
    add("--page-size", type=int, default=0, metavar="COUNT", help="tools in each page (default: all)")
    add("--start-delay", type=float, default=0, metavar="SECONDS", help="wait before reading anything")
    add("--serial", action=argparse.BooleanOptionalAction, default=False, help="one message at a time")
    add("--journal", metavar="FILE", help="append every received message to this file")
    add("--faults", nargs="*", choices=get_args(Fault), default=(), metavar="FAULT", help="%(choices)s")
    add("--replies", choices=["json", "sse"], default="json", help="the form of streamable HTTP replies")
    add("--require-header", metavar="'NAME: VALUE'", help="answer 401 to HTTP requests without it")
    return parser


def parse_arguments(arguments: Sequence[str]) -> Settings:
    """Read a command line. Raises ValueError, naming the option at fault."""
    settings = _parser().parse_args(arguments)
    if settings.page_size < 0 or settings.start_delay < 0:
        raise ValueError("the page size and the start delay cannot be negative")
    if not 0 <= settings.port <= 65535:
        raise ValueError("the port must be from 0 to 65535")
    if settings.require_header is not None and (
        settings.transport == "stdio" or ":" not in settings.require_header
    ):
        raise ValueError("a required header needs an HTTP sample, and the form 'Name: value'")
    if settings.transport != "stdio" and (misplaced := _STDIO_FAULTS.intersection(settings.faults)):
        raise ValueError(f"only a stdio sample can act out {', '.join(sorted(misplaced))}")
    older = settings.transport == "sse" or _OLDER_FAULTS.intersection(settings.faults)
    settings.revisions = sorted(settings.revisions or (OLDER_REVISIONS if older else REVISIONS), reverse=True)
    return settings


def to_arguments(transport: str, options: SampleOptions) -> list[str]:
    """Turn keywords into a checked command line, with absolute paths."""
    from pathlib import Path  # Only the launcher needs it, and it would slow every sample's start.

    arguments = [f"--transport={transport}"]
    for name, value in options.items():
        if name not in SampleOptions.__annotations__:
            raise TypeError(
                f"unknown option {name!r}: choose from {', '.join(SampleOptions.__annotations__)}"
            )
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            arguments.append(f"--{flag}" if value else f"--no-{flag}")
        elif name in ("tools", "journal") and isinstance(value, str | os.PathLike):
            arguments.append(f"--{flag}={Path(value).absolute()}")
        elif isinstance(value, Collection) and not isinstance(value, str):
            arguments += [f"--{flag}", *sorted(value)]
        elif value is not None:
            arguments.append(f"--{flag}={value}")
    parse_arguments(arguments)
    return arguments
