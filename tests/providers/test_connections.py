"""Reaching a provider over real sockets, with TLS and through a proxy."""

import ssl
from contextlib import asynccontextmanager, suppress
from functools import partial

import pytest
import trio

from narya.providers.reply import ContextOverflowError, ProviderError
from tests.providers.support import KNOWN, filled, open_providers, user


@asynccontextmanager
async def serving(handler):
    async with trio.open_nursery() as nursery:
        (listener,) = await nursery.start(partial(trio.serve_tcp, handler, 0, host="127.0.0.1"))
        yield listener.socket.getsockname()[1]
        nursery.cancel_scope.cancel()


def with_tls(stream, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    return trio.SSLStream(stream, context, server_side=True)


async def failure_of(url, text, heard):
    facts = KNOWN | {"context_window": 10**8}
    entry = {"api": "openai-chat", "url": url, "retries": 1, "models": {"m": facts}}
    async with open_providers({"p": entry}) as providers:
        model = providers.model("p/m", {})
        with pytest.raises(ProviderError) as caught:
            await model.ask(filled(model.new_prompt("", [], "key", None), user(text)), heard)
    return caught.value


async def test_a_bad_certificate_behind_a_proxy_is_named_and_not_tried_again(certificate, monkeypatch, heard):
    async def tunnel(stream):
        with suppress(trio.BrokenResourceError):
            await stream.receive_some()
            await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
            await with_tls(stream, certificate).do_handshake()

    async with serving(tunnel) as port:
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{port}")
        error = await failure_of("https://model.invalid/v1", "Hi", heard)
    assert "certificate verify failed" in str(error)
    assert heard.retries == []


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_refusal_that_comes_before_the_requests_end_is_read(certificate, monkeypatch, heard, scheme):
    async def refuse(tcp):
        stream = with_tls(tcp, certificate) if scheme == "https" else tcp
        with suppress(trio.BrokenResourceError):
            await stream.receive_some()
            await stream.send_all(b"HTTP/1.1 413 \r\nContent-Length: 9\r\n\r\nToo large")

    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    async with serving(refuse) as port:
        error = await failure_of(f"{scheme}://127.0.0.1:{port}/v1", "x" * 20_000_000, heard)
    assert isinstance(error, ContextOverflowError)
