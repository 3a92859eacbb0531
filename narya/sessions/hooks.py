"""Packages' hooks in one turn of one lane."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import trio
from attrs import evolve

from narya._util.text import one_line, shorten
from narya.errors import NaryaError, Problem
from narya.home import replace_private
from narya.model import EventType, Message, TextPart
from narya.packages.hooks.answers import Answer, read_answer
from narya.packages.hooks.matching import matches
from narya.packages.hooks.translation import PERMISSION_MODES, as_transcript
from narya.packages.package import Hook, HookEvent
from narya.sessions.context import SessionContext
from narya.sessions.lane import LiveLane
from narya.sessions.programs import Programs
from narya.sessions.transcript import new_message, text_in
from narya.sessions.turn import ActiveTurn
from narya.wire.codec import encode

MOST_CONTINUATIONS = 8
_LINE_LENGTH = 1000
_WITHHELD = "[A message of the user's is left out here, because the hooks did not let it through.]"


class Hooks:
    def __init__(
        self, context: SessionContext, lane: LiveLane, turn: ActiveTurn, most_characters: int
    ) -> None:
        """`most_characters` is for all that the hooks of one event tell the model."""
        self.programs, self.installed = Programs(context, turn), context.package_code.hooks
        # The answer of a tool's hook that ends the turn before its next request.
        self.stop: Answer | None = None
        self._context, self._lane, self._turn, self._most_characters = context, lane, turn, most_characters
        self._continuations = 0

    def matching(self, event: HookEvent, names: Sequence[str] | None = None) -> list[Hook]:
        of_event = (hook for hook in self.installed if hook.event == event)
        return [hook for hook in of_event if names is None or matches(hook.matcher, names)]

    async def run(
        self, hooks: Sequence[Hook], fields: Mapping[str, object], labels: Mapping[str, str] = {}
    ) -> list[Answer]:
        """Hooks of one event, side by side. The answers are in their order."""
        if not hooks:
            return []
        session, event, answers = self._turn.session, hooks[0].event, dict[int, Answer]()
        common = {
            "session_id": session.id,
            "transcript_path": str(self._transcript_path),
            "cwd": session.working_directory,
            "permission_mode": PERMISSION_MODES.get(self._turn.policy, "default"),
            "hook_event_name": event,
            **({"agent_id": self._lane.stored.id, "agent_type": session.agent} if self._turn.parent else {}),
        }
        given = encode({**common, **fields})

        async def run_one(index: int, hook: Hook) -> None:
            finished = await self.programs.run(hook.program, given, session.working_directory)
            masked = evolve(
                finished,
                output=self.programs.mask_keys(finished.output),
                errors=self.programs.mask_keys(finished.errors),
            )
            answers[index] = answer = read_answer(hook.program.package, event, masked)
            data = {"event": event, "outcome": answer.outcome, **labels}
            if answer.system_message:
                data["systemMessage"] = one_line(answer.system_message, _LINE_LENGTH)
            self.programs.record(EventType.PACKAGE_HOOK_FINISHED, hook.program, finished, data)

        async with trio.open_nursery() as nursery:
            for each in enumerate(hooks):
                nursery.start_soon(run_one, *each)
        return [answers[index] for index in range(len(hooks))]

    def joined(self, texts: Iterable[str]) -> str:
        return shorten("\n\n".join(filter(None, texts)), self._most_characters)

    async def at_start(self) -> None:
        if self.installed and not self._lane.has_begun:
            messages, host_began = self._lane.transcript.context, self._context.journal.opened_at
            if all(each.origin in ("person", "host") for each in messages):
                await self.start_session("startup")
            # The host itself adds notices and results to a session that nobody has resumed.
            elif all(each.created_at < host_began or each.origin in ("host", "tool") for each in messages):
                await self.start_session("resume")
        self._lane.has_begun = True

    async def start_session(self, source: str) -> None:
        if self._lane.stored.kind == "main":
            fields = {"source": source, "model": self._turn.session.model}
            self.add_context(await self.run(self.matching("SessionStart", [source]), fields))

    async def check_prompt(self, message: Message) -> list[Answer]:
        """Raises NRY-1052 if a hook blocks the message."""
        if message.origin != "person" or not (hooks := self.matching("UserPromptSubmit")):
            return []
        answers = await self.run(hooks, {"prompt": text_in(message.parts)})
        if objection := next((each for each in answers if each.objects), None):
            raise _ended_by(objection, "blocked the message")
        return answers

    def check_not_stopped(self) -> None:
        if self.stop:
            raise _ended_by(self.stop, "stopped the turn")

    def add_context(self, answers: Iterable[Answer]) -> None:
        if text := self.joined(each.context for each in answers):
            self._lane.transcript.append(self._turn.shown, self._message(text, "A hook adds this context."))

    async def at_stop(self) -> None:
        """A hook that wants the turn to go on puts its reason in the inbox."""
        turn, hooks = self._turn, self.matching("Stop")
        if not hooks or turn.inbox or self._lane.stored.kind != "main":
            return
        if self._continuations == MOST_CONTINUATIONS:
            return
        await trio.to_thread.run_sync(self._save_transcript, list(self._lane.transcript.context))
        fields = {
            "stop_hook_active": self._continuations > 0,
            "last_assistant_message": turn.shown.text or "",
        }
        answers = await self.run(hooks, fields)
        reasons = [each.reason or "Go on." for each in answers if each.outcome == "blocked"]
        if reasons and not any(each.outcome == "stopped" for each in answers):
            self._continuations += 1
            turn.inbox.append(self._message(self.joined(reasons), "A hook does not let you stop yet."))

    @property
    def _transcript_path(self) -> Path:
        return self._context.home.results / self._turn.session.id / "transcript.jsonl"

    def _save_transcript(self, messages: Sequence[Message]) -> None:
        path = self._transcript_path
        # A full disk must not fail a turn that is finished.
        with suppress(OSError):
            for folder in (path.parent.parent, path.parent):
                folder.mkdir(mode=0o700, exist_ok=True)
            replace_private(path, as_transcript(messages))

    def _message(self, text: str, note: str) -> Message:
        return new_message(self._turn.shown, "hook", [TextPart(text=text)], note=note)


def withhold_unchecked(context: SessionContext, turn: ActiveTurn) -> list[Message]:
    """What an ended turn leaves in its inbox was blocked or never checked. Only people will see its text."""
    if not any(hook.event == "UserPromptSubmit" for hook in context.package_code.hooks):
        return []
    withheld = [each for each in turn.inbox if each.origin == "person"]
    turn.inbox[:] = [
        evolve(each, parts=[TextPart(text=_WITHHELD)], typed=text_in(each.parts) or None)
        if each in withheld
        else each
        for each in turn.inbox
    ]
    return withheld


def _ended_by(answer: Answer, what: str) -> NaryaError:
    message = f'A hook of the package "{answer.package}" {what}. {one_line(answer.reason, _LINE_LENGTH)}'
    return NaryaError(Problem.BLOCKED_BY_HOOK, message.strip())
