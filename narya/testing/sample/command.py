"""The sample's entry point."""

import os
import sys
from contextlib import suppress
from typing import NoReturn

from .options import parse_arguments
from .server import Server
from .stdio import serve_stdio
from .toolbox import die


def main() -> NoReturn:
    try:
        with suppress(KeyboardInterrupt):
            _run(Server(parse_arguments(sys.argv[1:])))
    except (ValueError, OSError) as error:
        die(f"Cannot run the sample server: {error}. See `python -m narya.testing --help`.", 2)
    # An orderly exit would wait for timers, and for threads that are blocked on a full pipe.
    os._exit(0)


def _run(server: Server) -> None:
    if "missing-key" in server.faults:
        die("Error: SAMPLE_API_KEY is not set", 1)
    if server.settings.transport != "stdio":
        from .http_server import serve_http  # It would double the start-up time of a stdio sample.

        serve_http(server)
    else:
        serve_stdio(server)
