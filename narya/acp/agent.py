"""The protocol's methods, as its library calls them."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import acp
from acp import schema

from narya.acp import choices
from narya.acp.client import StartingClient
from narya.acp.follower import Follower
from narya.acp.incoming import message_from, servers_from
from narya.acp.session import OpenSession
from narya.client.asynchronous import AsyncClient
from narya.errors import NaryaError, Problem, invalid_request
from narya.home import Home
from narya.model import Session
from narya.model.tools import ToolServerEntry
from narya.version import VERSION

P = ParamSpec("P")
R = TypeVar("R")

_CODES = {Problem.INVALID_REQUEST: -32602, Problem.UNKNOWN_SESSION: -32002}
_INTERNAL_ERROR = -32603
_CAPABILITIES = schema.AgentCapabilities(
    load_session=True,
    prompt_capabilities=schema.PromptCapabilities(image=True, audio=False, embedded_context=True),
    mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
    session_capabilities=schema.SessionCapabilities(
        list=schema.SessionListCapabilities(),
        resume=schema.SessionResumeCapabilities(),
        close=schema.SessionCloseCapabilities(),
    ),
)


def _reporting(method: Callable[P, Awaitable[R]]) -> Callable[P, Awaitable[R]]:
    """Editors show an error's message, which the library would replace with "Internal error"."""

    @wraps(method)
    async def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return await method(*args, **kwargs)
        except NaryaError as error:
            code = _CODES.get(error.problem, _INTERNAL_ERROR)
            raise acp.RequestError(code, error.message, {"code": error.code}) from None

    return call


class EditorAgent:
    _editor: acp.Client

    def __init__(self, home: Home, editor_has_left: Callable[[], bool]) -> None:
        self._host, self._editor_has_left = StartingClient(home), editor_has_left
        self._sessions: dict[str, OpenSession] = {}
        self._told_of: set[str] = set()

    def on_connect(self, editor: acp.Client) -> None:
        self._editor = editor

    async def initialize(self, protocol_version: int, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=_CAPABILITIES,
            auth_methods=[],
            agent_info=schema.Implementation(name="narya", title="Narya", version=VERSION),
        )

    @_reporting
    async def new_session(self, cwd: str, mcp_servers: list[Any], **_: Any) -> schema.NewSessionResponse:
        servers = servers_from(mcp_servers)
        session = await self._host.create_session(cwd, environment=dict(os.environ))
        return schema.NewSessionResponse(session_id=session.id, **await self._open(session, servers))

    @_reporting
    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[Any], **_: Any
    ) -> schema.LoadSessionResponse:
        session = await self._stored(session_id, cwd)
        return schema.LoadSessionResponse(
            **await self._open(session, servers_from(mcp_servers), replays=True)
        )

    @_reporting
    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: list[Any] | None, **_: Any
    ) -> schema.ResumeSessionResponse:
        session = await self._stored(session_id, cwd)
        return schema.ResumeSessionResponse(**await self._open(session, servers_from(mcp_servers)))

    @_reporting
    async def list_sessions(
        self, cwd: str | None, cursor: str | None, **_: Any
    ) -> schema.ListSessionsResponse:
        page = await self._host.sessions(directory=cwd, cursor=cursor)
        found = [
            schema.SessionInfo(
                session_id=each.id,
                cwd=each.directory,
                title=each.title,
                updated_at=each.updated_at.isoformat(),
            )
            for each in page.items
        ]
        return schema.ListSessionsResponse(sessions=found, next_cursor=page.next_cursor)

    @_reporting
    async def close_session(self, session_id: str, **_: Any) -> None:
        session = self._find(session_id)
        del self._sessions[session_id]
        try:
            # Another client's turn goes on.
            if session.follower.turns or session.follower.submitting.locked():
                await session.cancel()
        finally:
            session.follower.stop()

    @_reporting
    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        session = self._find(session_id)
        try:
            return schema.PromptResponse(stop_reason=await session.prompt(*message_from(prompt)))
        except asyncio.CancelledError:
            # The library cancels this when the editor withdraws its request, and also when it leaves.
            if not self._editor_has_left():
                await session.cancel()
            raise

    @_reporting
    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            await session.cancel()

    @_reporting
    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        await self._find(session_id).set_mode(mode_id)

    @_reporting
    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        session = self._find(session_id)
        if config_id == "mode":
            changed = await session.set_mode(str(value))
        elif config_id == "model":
            changed = await self._host.update_session(session_id, model=str(value))
        else:
            raise invalid_request({"configId": 'expected "mode" or "model"'})
        options = choices.config_options(changed, session.follower.models)
        return schema.SetSessionConfigOptionResponse(config_options=options)

    async def _stored(self, session_id: str, cwd: str) -> Session:
        session = await self._host.session(session_id)
        if str(await asyncio.to_thread(Path(cwd).resolve)) not in (session.directory, session.worktree_path):
            raise invalid_request({"cwd": f"the session works in {session.directory}, so open that folder"})
        return session

    async def _open(
        self, session: Session, servers: dict[str, ToolServerEntry], *, replays: bool = False
    ) -> dict[str, Any]:
        if earlier := self._sessions.pop(session.id, None):
            earlier.follower.stop()
        follower = Follower(self._editor, AsyncClient(self._host.home), session)
        await follower.start(replays=replays)
        self._sessions[session.id] = OpenSession(self._host, follower, session, servers, self._told_of)
        return {"modes": choices.modes(session), "config_options": choices.config_options(session, ())}

    def _find(self, session_id: str) -> OpenSession:
        if session := self._sessions.get(session_id):
            return session
        raise NaryaError(Problem.UNKNOWN_SESSION, "That session is not open here. Load it first.")
