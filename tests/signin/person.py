"""What a person does about a server named "tracker"."""

from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import pytest
import trio

from narya.errors import NaryaError, Problem
from tests.signin.loopback import consent, query_of, visit
from tests.support import eventually, reaches, ready_host, reserved_port, text_of

SUM = ("tracker", "add", {"a": 1, "b": 2})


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


async def sum_is_refused_naming_the_sign_in(host, words):
    """Returns the sign-in. The first call may give up before there is a page, so the second is judged."""
    for _ in range(2):
        with pytest.raises(NaryaError) as refusal:
            await host.client.call(*SUM)
        waiting = await asked(host)
    assert refusal.value.problem is Problem.SIGN_IN_NEEDED
    assert words in refusal.value.message
    assert waiting.url in refusal.value.message
    return waiting


def redirect_port(url):
    return urlsplit(query_of(url)["redirect_uri"]).port


def free_redirect_uri():
    return f"http://127.0.0.1:{reserved_port()}/callback"
