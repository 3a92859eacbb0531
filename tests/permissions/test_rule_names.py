"""What a rule names, and whom it binds."""

import pytest

from narya import NaryaError
from narya.permissions.rules import any_names
from narya.testing import sample_server
from narya.wire.names import listed_name
from tests.gateway.agents import bridged, over_http
from tests.permissions.test_asks import next_ask
from tests.support import ready_host, text_of


@pytest.mark.parametrize(
    ("glob", "tool", "is_named"),
    [
        ("git__git_reset", "git_reset", True),
        ("git__git_re*", "git_reset", True),
        ("mcp__git__git_reset", "git_reset", True),
        ("mcp__narya__git__*", "git_reset", True),
        (listed_name("git", "a.b"), "a.b", True),
        ("gmail_send", "gmail.send", True),
        ("git_*", "status", False),
        ("legit__status", "status", False),
        ("git__git_reset", "git_status", False),
    ],
)
def test_a_rule_may_use_the_name_that_agents_see(glob, tool, is_named):
    assert any_names((glob,), "git", tool) == is_named


async def test_a_rule_or_a_pin_that_does_not_work_is_a_diagnostic():
    servers = {"s": sample_server(tools=60) | {"ask": ["ecko"], "deny": ["s__crash"], "pin": ["*"]}}
    async with ready_host(servers, catalogue={"budget": 3000}) as host:
        unmatched, pins = (await host.client.config()).diagnostics
        assert unmatched == 'config: server "s": "ecko" in ask matches no tool (did you mean "echo"?)'
        assert "the budget has no room for" in pins
        with pytest.raises(NaryaError, match="deny"):
            await host.client.call("s", "crash")


async def test_imported_rules_bind_every_caller_but_the_servers_own_bridge(scratch):
    entry = sample_server() | {"deny": ["crash"], "imported": {"deny": ["echo"], "ask": ["add"]}}
    elsewhere = sample_server() | {"imported": {"not_in": [str(scratch)]}}
    async with ready_host({"s": entry, "t": elsewhere}) as host:
        async with bridged(host, "s") as own, bridged(host, "t", cwd=scratch) as other:
            assert {"echo", "crash"} & (await own.tools()).keys() == {"echo"}
            assert text_of(await own.call("add", {"a": 1, "b": 2})) == "3"
            assert "deny" in text_of(await own.call("crash"))
            for agent in (own, other):
                assert text_of(await agent.call("echo", {"text": "x"})) == "x"
        async with bridged(host, "--only", "s,t", cwd=scratch) as merged:
            assert not {"s__echo", "t__echo"} & (await merged.tools()).keys()
            assert "deny" in text_of(await merged.call("call_tool", {"server": "s", "tool": "echo"}))
            await merged.begin("s__add", {"a": 1, "b": 2})
            await next_ask(host)
        async with over_http(host.home.socket, "s") as client:
            assert (await client.call_tool("echo", {"text": "x"})).is_error
        with pytest.raises(NaryaError, match="deny"):
            await host.client.call("s", "echo", {"text": "x"})


async def test_a_server_that_is_switched_off_is_called_so():
    async with ready_host({"s": sample_server() | {"enabled": False}}) as host:
        for request in (
            host.client.call("s", "echo"),
            host.client.start_sign_in("s"),
            host.client.tools(server="s"),
        ):
            with pytest.raises(NaryaError, match=r"switched off.*narya enable s"):
                await request
