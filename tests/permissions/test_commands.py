import re

import trio

from narya.testing import sample_server
from tests.support import ready_host, run_narya


async def test_a_person_sees_the_caller_and_the_arguments_and_decides(home):
    async def run(*args):
        done = await trio.to_thread.run_sync(run_narya, home, *args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    async with ready_host({"s": sample_server() | {"ask": ["mirror"]}}, home=home) as host:
        wanted = (await host.client.submit_call("s", "mirror", {"path": "x" * 500})).id
        unwanted = (await host.client.submit_call("s", "mirror", {"text": "\x1b[2J\x9b\u202e\ud800"})).id
        listing = await run("permissions")
        assert listing.count("api wants to call s mirror") == 2
        assert "x" * 500 in listing
        assert listing.isascii()
        assert "\x1b" not in listing
        first, second = re.findall(r"narya approve (\w+)", listing)
        await run("approve", first)
        await run("deny", second)
        assert (await host.client.tool_call(wanted, 30)).status == "succeeded"
        assert (await host.client.tool_call(unwanted, 30)).error.code == "NRY-1014"
        records = await run("records", "--type", "permission")
    for words in (f"held for approval as {first}", "allowed (a person approved it)", "denied (a person"):
        assert words in records
