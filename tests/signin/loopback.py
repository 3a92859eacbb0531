"""Serving a Flask app on loopback, and visiting pages as a browser would."""

from contextlib import closing, contextmanager
from http.client import HTTPConnection
from threading import Thread
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from werkzeug.serving import WSGIRequestHandler, make_server

from tests.support import PATIENCE


class _Quiet(WSGIRequestHandler):
    def log(self, *args):
        pass


@contextmanager
def serving(app):
    """Yields the origin."""
    server = make_server("127.0.0.1", 0, app, threaded=True, request_handler=_Quiet)
    Thread(target=lambda: server.serve_forever(poll_interval=0.02), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()


class Page(NamedTuple):
    status: int
    headers: object
    text: str


def visit(url, form=None):
    parts = urlsplit(url)
    assert parts.hostname == "127.0.0.1"
    with closing(HTTPConnection(parts.netloc, timeout=PATIENCE)) as connection:
        target = f"{parts.path}?{parts.query}"
        if form:
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            connection.request("POST", target, urlencode(form), headers)
        else:
            connection.request("GET", target)
        response = connection.getresponse()
        return Page(response.status, response.headers, response.read().decode())


def consent(url, decision="allow"):
    """Answer the provider's page, and return the address that it sends the browser to."""
    page = visit(url, {"decision": decision})
    assert page.status in (302, 303), page
    return page.headers["Location"]


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))
