"""Awkward requests that a generator is unlikely to find."""

from base64 import urlsafe_b64encode

from narya.testing import sample_server
from tests.api.raw import ask
from tests.support import ready_host

KEYS = [
    b"9" * 30,
    b"9" * 5000,
    b"-1",
    b"NaN",
    b"[NaN,0]",
    b'[1e999,""]',
    b'["\\ud800","\\u0000"]',
    b"[" * 9000,
]
LISTS = ["tools?", "tools?query=a&", "records?", "permissions?", "tool-servers/s/logs?"]
QUERIES = [
    *(f"{path}cursor={urlsafe_b64encode(key).decode()}" for path in LISTS for key in KEYS),
    *(f"records?since={time}" for time in ("0001-01-01T00:00:00%2B23:59", "9999-12-31T23:59:60Z", "1e300")),
    *(
        f"{path}{text}"
        for path in ("records?server=", "tools?query=", "tool-calls/", "tool-servers/")
        for text in ("%00", "%ff", "%ed%a0%80", "..%2f..", "%0d%0aX:%201")
    ),
    "tool-calls/a?wait=nan",
    "records?limit=" + "9" * 5000,
]
BODIES = [
    ("tool-calls", b'{"server":"\\ud800","tool":"echo"}'),
    ("tool-calls", b'{"server":"s","tool":"\\ud800"}'),
    ("tool-calls", b'{"server":"s","tool":"echo","\\ud800":1}'),
    ("tool-calls", b'{"server":%b,"tool":1e999}' % (b"9" * 5000)),
    ("tool-calls", b'{"server":"s","tool":"mirror","arguments":{"\\ud800":1e999}}'),
    ("tool-calls", b"\xff"),
    ("permissions/a/decision", b'{"decision":"\\ud800"}'),
]


async def test_no_awkward_request_gets_a_500():
    async with ready_host({"s": sample_server()}) as host:
        answers = {query: await ask(host, f"GET /v1/{query}") for query in QUERIES}
        answers |= {body: await ask(host, f"POST /v1/{path}", body) for path, body in BODIES}
        assert [
            sent[:80] for sent, answer in answers.items() if answer.status not in (200, 202, 404, 422)
        ] == []
        assert "Traceback" not in host.home.host_log.read_text()
