"""HTTP written by hand, as `curl --unix-socket` would send it."""

import json
from typing import NamedTuple

import trio


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def request_bytes(line, body=b"", *headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"{line} HTTP/1.1", "Host: localhost", *(headers or [f"Content-Length: {len(body)}"])]
    return "\r\n".join([*lines, "", ""]).encode() + body


async def connect(host):
    return await trio.open_unix_socket(host.home.socket)


async def read_answer(stream):
    data = b""
    while True:
        chunk = await stream.receive_some()
        assert chunk, "the host hung up before it had answered"
        data += chunk
        head, ended, body = data.partition(b"\r\n\r\n")
        if ended:
            first, *lines = head.decode().split("\r\n")
            headers = dict(line.lower().split(": ", 1) for line in lines)
            if len(body) >= int(headers["content-length"]):
                return Answer(int(first.split()[1]), headers, body)


async def ask(host, line, body=b"", *headers):
    async with await connect(host) as stream:
        await stream.send_all(request_bytes(line, body, *headers))
        return await read_answer(stream)
