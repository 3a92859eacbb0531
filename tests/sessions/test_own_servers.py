"""The tool servers that come with a message."""

import json
import sys

import pytest

from narya.model.tools import ToolServerEntry
from narya.testing import http_sample_server, sample_server
from tests.sessions.support import calling, open_chat, refused
from tests.support import eventually, is_running


def sample(**env):
    entry = sample_server()
    return ToolServerEntry(command=entry["command"], args=entry["args"], env=env)


async def about(chat, name="own", **options):
    return json.loads((await chat.result_of(calling(f"{name}__about"), **options)).text)


async def test_a_sessions_server_is_its_alone_and_lasts_until_the_set_changes_or_it_is_archived(chat):
    servers = {"own": sample(SAMPLE_TOKEN="${HOME}-never-stored")}
    first = await about(chat, tool_servers=servers)
    assert (first["cwd"], first["env"]["SAMPLE_TOKEN"]) == (str(chat.directory), "${HOME}-never-stored")
    assert (await about(chat, tool_servers=servers))["pid"] == (await about(chat))["pid"] == first["pid"]
    assert (await (await chat.new()).result_of(calling("own__about"))).is_error
    assert await chat.client.tool_servers() == []

    second = await about(chat, tool_servers={"own": sample()})
    await eventually(lambda: not is_running(first["pid"]))
    await chat.client.archive_session(chat.id)
    await eventually(lambda: not is_running(second["pid"]))


async def test_its_secrets_are_masked_and_not_stored(chat):
    code = "import os, sys; sys.exit('Refused ' + os.environ['API_KEY'])"
    entry = ToolServerEntry(command=sys.executable, args=["-c", code], env={"API_KEY": "a-secret-value"})
    result = await chat.result_of(calling("find_tools", query="echo"), tool_servers={"own": entry})
    assert "Refused ***" in result.text
    files = [path for path in chat.client.home.path.rglob("*") if path.is_file()]
    assert [path for path in files if b"a-secret-value" in path.read_bytes()] == []


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_it_may_be_remote(chat, transport):
    with http_sample_server(transport) as remote:
        servers = {"own": ToolServerEntry(url=remote.url, transport=transport)}
        assert (await about(chat, tool_servers=servers))["pid"] == remote.pid


async def test_it_neither_replaces_a_declared_server_nor_points_back_at_narya(project):
    declared = {"git": sample_server() | {"deny": ["echo"]}, "off": sample_server() | {"enabled": False}}
    servers = {
        "git": sample(OWN="1"),
        "off": sample(),
        "back": ToolServerEntry(command="/no/narya", args=["mcp"]),
    }
    async with open_chat(project, servers=declared) as chat:
        assert "OWN" not in (await about(chat, "git", tool_servers=servers))["env"]
        results = await chat.results_of(*(calling(f"{name}__echo", text="Hi") for name in servers))
    for result, words in zip(results, ("rules deny", "switched off", "No server is declared"), strict=True):
        assert words in result.text


async def test_a_mistake_in_one_refuses_the_message(chat):
    with refused("NRY-1003", "either a command or a url"):
        await chat.submit("Hello.", tool_servers={"own": ToolServerEntry()})
    assert await chat.messages() == []
