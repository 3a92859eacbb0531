import os
import signal
from contextlib import ExitStack

import pytest

from tests.gateway.agents import MODERN, bridged
from tests.interop.reference import everything_over_http, node_server, stdio_servers
from tests.support import background_host, ready_host, reserved_port, run_narya, text_of, wait_until


def test_each_connects_answers_a_call_and_returns_when_killed(home, scratch):
    folder = scratch / "work"
    with (
        everything_over_http("streamableHttp", reserved_port()) as over_http,
        everything_over_http("sse", reserved_port()) as over_sse,
        background_host(
            home, stdio_servers(folder) | {"everything-http": over_http, "everything-sse": over_sse}
        ) as client,
    ):
        (folder / "note.txt").write_text("héllo")
        calls = {
            "everything": (["get-sum", "a=2", "b=3"], "5"),
            "everything-http": (["echo", "message=over http"], "over http"),
            "everything-sse": (["echo", "message=over sse"], "over sse"),
            "filesystem": (["read_text_file", f"path={folder}/note.txt"], "héllo"),
            "git": (["git_status", f"repo_path={folder}"], "note.txt"),
            "memory": (["read_graph"], "entities"),
            "time": (["get_current_time", "timezone=Asia/Tokyo"], "+09:00"),
        }
        for server, (call, expected) in calls.items():
            assert expected in run_narya(home, "call", server, *call, check=True).stdout
        assert client.tool_server("everything-sse").transport == "sse"

        killed = client.tool_server("memory").pid
        os.kill(killed, signal.SIGKILL)
        wait_until(lambda: client.tool_server("memory").pid not in (killed, None))

        print(run_narya(home, "status", "--check", check=True).stdout)
        for server in client.tool_servers():
            assert (server.calls, server.tools > 1, server.catalogue_bytes > 0) == (1, True, True)


@pytest.mark.parametrize("mode", ["streamableHttp", "sse"])
def test_a_remote_server_that_restarts_gets_a_new_session(home, mode):
    port = reserved_port()
    with ExitStack() as first:
        entry = first.enter_context(everything_over_http(mode, port))
        with background_host(home, {"everything": entry}) as client:
            first.close()
            with everything_over_http(mode, port):
                assert "again" in text_of(client.call("everything", "echo", {"message": "again"}))


async def test_the_filesystem_servers_first_call_already_has_the_agents_roots(scratch):
    (scratch / "note.txt").write_text("found")
    async with ready_host({"files": node_server("filesystem") | {"scope": "client"}}) as host:
        for _ in range(3):
            async with bridged(host, "files", cwd=scratch, can=["roots"]) as agent:
                call = await agent.send(
                    "tools/call", {"name": "read_text_file", "arguments": {"path": "note.txt"}}
                )
                question = await agent.take(lambda message: message.get("method") == "roots/list")
                await agent.post(id=question["id"], result={"roots": [{"uri": scratch.as_uri()}]})
                assert text_of((await agent.reply_to(call))["result"]) == "found"


@pytest.mark.parametrize(("folder", "text"), [(".", "found"), ("inner", "inside")])
async def test_an_agent_without_roots_gets_the_filesystem_servers_own_folders(scratch, folder, text):
    (scratch / "inner").mkdir()
    (scratch / "note.txt").write_text("found")
    (scratch / "inner/note.txt").write_text("inside")
    servers = {"files": node_server("filesystem", folder) | {"scope": "client"}}
    async with ready_host(servers) as host, bridged(host, "files", cwd=scratch) as agent:
        assert text_of(await agent.call("read_text_file", {"path": "note.txt"})) == text


async def test_a_demand_to_visit_a_page_reaches_a_modern_agent_as_a_result():
    async with ready_host({"e": node_server("everything")}) as host, bridged(host, "e", era=MODERN) as agent:
        result = await agent.call("trigger-url-elicitation", {"url": "http://127.0.0.1/x", "errorPath": True})
    assert result["isError"]
    assert "http" in text_of(result)
