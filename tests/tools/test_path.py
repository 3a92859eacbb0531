"""The tool path, with a source that is no MCP server."""

import logging

import pytest
import trio

from narya.config.types import Retention, Rules, ToolSettings
from narya.errors import NaryaError
from narya.events.log import EventLog
from narya.permissions.asks import Permissions
from narya.store import records
from narya.store.opening import open_store
from narya.tools.call_path import ToolCall, ToolPath
from narya.tools.caller import Caller
from narya.tools.counts import CallCounts
from narya.tools.source import SourceError, Tool
from narya.wire.codec import Raw, decode
from tests.support import eventually

ARGUMENTS = Raw(b'{"n":1}')


class Builtins:
    identity = "built in"

    def __init__(self, **rules):
        self.config, self.ran = ToolSettings(name="own", rules=Rules(**rules)), []
        self.tools = {name: Tool(name, {}) for name in ("echo", "refuse", "hang")}

    async def call(self, call):
        call.check_before_sending(self.tools)
        call.on_sent()
        self.ran.append(call.tool)
        call.on_progress({"progress": Raw(b"1")})
        if call.tool == "refuse":
            raise SourceError("own", {"code": -32001, "message": "no"})
        if call.tool == "hang":
            await trio.sleep_forever()
        return {"structuredContent": call.arguments}


@pytest.fixture
async def store(home):
    with open_store(home / "narya.db") as store:
        yield store


@pytest.fixture
async def path(store):
    events = await EventLog.load(store, Retention(), logging.Logger("test"))
    return ToolPath(Permissions(store, events), await CallCounts.load(store, events), events)


async def stored(store, kind):
    _, rows = await store.read(lambda db: records.following(db, types=[kind], after=0, limit=100))
    return [decode(row.data) for row in rows]


async def test_a_call_keeps_its_result_progress_and_error_code_and_can_be_cancelled(path, store):
    source, caller, progress = Builtins(), Caller("model"), []
    result = await ToolCall(path, caller, source, "echo", ARGUMENTS).run(progress.append)
    assert (decode(result), len(progress)) == ({"structuredContent": {"n": 1}}, 1)
    with pytest.raises(SourceError) as refusal:
        await ToolCall(path, caller, source, "refuse", ARGUMENTS).run()
    assert (refusal.value.code, refusal.value.error["code"]) == ("NRY-1023", -32001)
    with trio.CancelScope() as scope:
        await ToolCall(path, caller, source, "hang", ARGUMENTS).run(lambda _: scope.cancel())
    await path.events.flush()
    outcomes = [call["outcome"] for call in await stored(store, "tool-call.finished")]
    assert (outcomes, path.counts["own"], caller.in_flight) == (
        ["succeeded", "failed", "cancelled"],
        3,
        set(),
    )


async def test_rules_hold_and_an_approval_is_stored_before_the_tool_runs(path, store, nursery):
    source, decisions = Builtins(deny=("refuse",), ask=("echo",)), []
    with pytest.raises(NaryaError, match="rules deny"):
        ToolCall(path, Caller("model"), source, "refuse", ARGUMENTS)

    async def look_at_the_store(_):
        decisions.extend(await stored(store, "permission.decided"))
        return {}

    source.call = look_at_the_store
    nursery.start_soon(ToolCall(path, Caller("model"), source, "echo", ARGUMENTS).run)
    (ask,) = await eventually(lambda: path.permissions.pending)
    await path.permissions.decide(ask.id, "allow")
    assert [each["decision"] for each in await eventually(lambda: decisions)] == ["deny", "allow"]


async def test_any_action_can_be_asked_about_for_as_long_as_its_caller_likes(path, autojump_clock):
    action = {"server": "narya", "tool": "bash", "caller": "model"}
    answer = await path.permissions.ask(action, ARGUMENTS, seconds=86_400)
    assert (answer.is_allowed, answer.reason) == (False, "nobody approved it within 86400 s")
    assert (trio.current_time(), path.permissions.pending) == (86_400, [])
