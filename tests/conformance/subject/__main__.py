"""Takes the command line of a sample server."""

import sys

from narya.testing.sample.command import serve_stdio
from narya.testing.sample.http_server import serve_http
from narya.testing.sample.options import parse_arguments

from .server import Subject

settings = parse_arguments(sys.argv[1:])
(serve_stdio if settings.transport == "stdio" else serve_http)(Subject(settings))
