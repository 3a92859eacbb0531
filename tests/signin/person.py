"""What a person does about a server named "tracker"."""

import socket
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import trio

from tests.signin.loopback import consent, query_of, visit
from tests.support import eventually, reaches, ready_host, text_of


async def asked(host, name="tracker", *, other_than=None):
    """Wait for a sign-in to appear in the handshake."""

    async def waiting():
        sign_ins = (await host.client.host()).sign_ins
        return next((each for each in sign_ins if each.server == name and each.url != other_than), None)

    return await eventually(waiting)


async def browse(url):
    return await trio.to_thread.run_sync(visit, url)


async def sign_in(host, name="tracker"):
    page = await browse(consent((await asked(host, name)).url))
    assert page.status == 200, page.text
    await reaches(host, name, "connected")
    return page


@asynccontextmanager
async def signed_in_host(entry, **options):
    async with ready_host({"tracker": entry}, **options) as host:
        await sign_in(host)
        yield host


async def echo(host, text="hello", name="tracker"):
    return text_of(await host.client.call(name, "echo", {"text": text}))


def redirect_port(url):
    return urlsplit(query_of(url)["redirect_uri"]).port


def free_redirect_uri():
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        return f"http://127.0.0.1:{placeholder.getsockname()[1]}/callback"
