"""Skills and commands in a turn: `/name` in a message, and the `skill` tool."""

import os
import re
from functools import partial
from uuid import uuid4

from attrs import evolve, frozen

from narya.errors import NaryaError
from narya.ladder.entries import Entry
from narya.ladder.expansion import File, Shell, expand
from narya.ladder.ladder import Ladder
from narya.ladder.listing import find_entries, is_for_model
from narya.model import ImagePart, JsonObject, Message, Part, TextPart, ToolCallPart, ToolResultPart
from narya.permissions.policy import Policy
from narya.sessions.toolbox import Toolbox
from narya.sessions.turn import ActiveTurn
from narya.workspace.blocking import in_thread
from narya.workspace.calls import Judged, Request
from narya.workspace.definitions import STRING, define_tool
from narya.workspace.results import Block, ToolError, text_block

SKILL = define_tool(
    "skill",
    "Load a skill by name, before work that it fits. Any other words search the skills.",
    {"name": STRING, "arguments": STRING},
    "name",
    only_reads=True,
)

TYPED = re.compile(r"/(\S+)\s*(.*)", re.DOTALL)
_MOST_FOUND_CHARACTERS = 4000
# Each adds up to a whole result to one message.
_MOST_INSERTS = 50


@frozen
class Skills:
    ladder: Ladder
    turn: ActiveTurn
    policy: Policy
    tools: Toolbox
    most_characters: int

    @property
    def variables(self) -> dict[str, str]:
        session = self.turn.session
        return {
            "CLAUDE_PROJECT_DIR": self.policy.workspace or session.working_directory,
            "CLAUDE_SESSION_ID": session.id,
        }

    async def expanded(self, message: Message) -> Message:
        """Only a person's message is expanded, and only if it starts with the name of an entry in force."""
        first, *others = message.parts
        if message.origin not in ("person", "schedule") or not isinstance(first, TextPart):
            return message
        if not (typed := TYPED.fullmatch(first.text)) or not (entry := self.ladder.typed(typed[1])):
            return message
        text, images = await self._filled(entry, typed[2].strip())
        parts: list[Part] = [
            TextPart(text=self.tools.mask_keys(text).strip() or first.text),
            *images,
            *others,
        ]
        return evolve(message, parts=parts, typed=first.text)

    async def judge(self, request: Request) -> Judged:
        return Judged(
            request.tool, self.policy.for_read(request.tool.name, None), partial(self._load, request)
        )

    async def _load(self, request: Request) -> Block:
        name, skills = request.arguments["name"].removeprefix("/"), self.ladder.active("skill")
        if (entry := skills.get(name) or self.ladder.typed(name)) and is_for_model(entry):
            try:
                return text_block((await self._filled(entry, request.arguments.get("arguments", "")))[0])
            except NaryaError as error:
                raise ToolError(error.message) from None
        found = await in_thread(
            find_entries, skills.values(), name, min(self.most_characters, _MOST_FOUND_CHARACTERS)
        )
        return text_block(f"No skill has that name. A search for it gave:\n{found}")

    async def _filled(self, entry: Entry, arguments: str) -> tuple[str, list[ImagePart]]:
        """Commands and files are calls of the turn, so its policy, rules and agent hold for them."""
        texts, attached, left = list[str](), dict[str, ToolResultPart](), _MOST_INSERTS
        for segment in await in_thread(expand, entry, arguments, self.variables):
            if isinstance(segment, str):
                texts.append(segment)
                continue
            left -= 1
            if isinstance(segment, Shell) and left >= 0:
                texts.append((await self._call("bash", command=segment.command)).text.rstrip("\n"))
                continue
            texts.append(segment.written)
            if isinstance(segment, File) and left >= 0 and await in_thread(self._may_attach, segment.path):
                attached[segment.path] = await self._call("read", path=segment.path)
        texts += [f"\n\nThe content of {path}:\n{result.text}" for path, result in attached.items()]
        if entry.fields.get("context") == "fork" or str(entry.fields.get("subtask")).lower() == "true":
            result = await self._call(
                "task", prompt="".join(texts), agent=str(entry.fields.get("agent") or "")
            )
            return f'"{entry.name}" was given to a subagent. Pass on its result:\n{result.text}', []
        return "".join(texts), [image for result in attached.values() for image in result.images or ()]

    def _may_attach(self, path: str) -> bool:
        """The file's author chose the path, so it gets nothing private under any policy, and asks nobody."""
        try:
            location = self.policy.locate(path)
        except ValueError:
            return False
        is_withheld = self.policy.is_private(location) or self.policy.objections(location)
        return os.access(location.real, os.F_OK) and not is_withheld

    async def _call(self, tool: str, **arguments: str) -> ToolResultPart:
        return await self.tools.result_of(
            ToolCallPart(id=str(uuid4()), name=tool, arguments=JsonObject(arguments))
        )
