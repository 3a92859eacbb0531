"""An editor, made of the official client library, that drives a real `narya acp`."""

import asyncio
import os
from contextlib import asynccontextmanager

import acp
from acp import schema
from attrs import define, field

from tests.support import NARYA, PATIENCE

COMMAND = [*NARYA, "acp"]


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


def selected(option_id):
    return schema.RequestPermissionResponse(
        outcome=schema.AllowedOutcome(option_id=option_id, outcome="selected")
    )


def text_in(content):
    return "\n".join(each.content.text for each in content or () if each.type == "content")


@define
class Ask:
    call: schema.ToolCallUpdate
    options: list[str]
    answer: asyncio.Future


@define
class Thread:
    """One session, as the editor has it."""

    agent: acp.Agent
    id: str
    opened: object = None
    updates: list = field(factory=list)
    asks: list[Ask] = field(factory=list)

    def of(self, kind):
        return [each for each in self.updates if each.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(each.content.text for each in self.of(kind) if each.content.type == "text")

    def calls(self):
        """Each call with its updates applied."""
        calls = {each.tool_call_id: each for each in self.of("tool_call")}
        assert len(calls) == len(self.of("tool_call"))
        for update in self.of("tool_call_update"):
            changes = {
                key: value for key in ("status", "content") if (value := getattr(update, key)) is not None
            }
            calls[update.tool_call_id] = calls[update.tool_call_id].model_copy(update=changes)
        return list(calls.values())

    async def say(self, *blocks):
        blocks = [schema.TextContentBlock(text=each) if isinstance(each, str) else each for each in blocks]
        return (await self.agent.prompt(session_id=self.id, prompt=blocks)).stop_reason

    def start(self, *blocks):
        return asyncio.create_task(self.say(*blocks))

    async def ask(self):
        await until(lambda: self.asks)
        return self.asks.pop(0)


class Editor:
    def __init__(self):
        self.threads = {}

    async def session_update(self, session_id, update, **_):
        # As in real editors, an update for a session whose id is not known yet is an error.
        self.threads[session_id].updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        ask = Ask(tool_call, [each.option_id for each in options], asyncio.Future())
        self.threads[session_id].asks.append(ask)
        return await ask.answer

    async def new(self, directory, servers=()):
        opened = await self.agent.new_session(cwd=str(directory), mcp_servers=list(servers))
        thread = self.threads[opened.session_id] = Thread(self.agent, opened.session_id, opened)
        return thread

    async def load(self, directory, session_id):
        thread = self.threads[session_id] = Thread(self.agent, session_id)
        thread.opened = await self.agent.load_session(
            cwd=str(directory), session_id=session_id, mcp_servers=[]
        )
        return thread


@asynccontextmanager
async def open_editor(home, **variables):
    editor = Editor()
    command = [*COMMAND, "--home", str(home)]
    environment = {"HOME": str(home.parent / "user"), "PATH": os.environ["PATH"], **variables}
    async with acp.spawn_agent_process(
        editor, *command, env=environment, transport_kwargs={"stderr": None}
    ) as (editor.agent, editor.process):
        editor.greeting = await editor.agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        yield editor
