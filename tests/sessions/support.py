"""A host with a scripted model and one session, and shorthands for talking in it."""

import subprocess
import threading
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import pytest
from attrs import define

import narya
from narya.errors import NaryaError
from narya.model import ToolResultPart
from narya.testing import Call, Reply, SampleModel, sample_model
from tests.support import eventually

WIRES = ("anthropic", "openai-responses", "openai-chat", "gemini")
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
# In USD for a million tokens.
PRICED = {"input_price": 10, "output_price": 100}


def calling(name, /, **arguments):
    return Reply(calls=[Call(name, arguments)])


def bash(command, **options):
    return calling("bash", command=command, **options)


def tasks(*prompts, **options):
    return Reply(calls=[Call("task", {"prompt": prompt, **options}) for prompt in prompts])


def by_prompt(**scripts):
    """A script for many lanes. Each follows the one that the last word of its latest prompt names.

    After its last item, it answers with that word and the results that it has.
    """

    def answer(request):
        start = max(index for index, message in enumerate(request.messages) if message.role == "user")
        word, later = request.messages[start].text.split()[-1], request.messages[start:]
        steps = scripts.get(word, [])[sum(message.role == "assistant" for message in later) :]
        return steps[0] if steps else f"{word}: {[each.text for each in later if each.role == 'tool']}"

    return answer


def git(directory, *arguments):
    who = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    return subprocess.run(
        ["git", *who, *arguments], cwd=directory, check=True, capture_output=True, text=True
    ).stdout


def make_repository(directory):
    git(directory, "init", "-q", "-b", "main")
    git(directory, "add", "-A")
    git(directory, "commit", "-qm", "Start")
    return directory


def contents(directory):
    """Every byte, mode and link under a folder."""
    return {
        str(path.relative_to(directory)): (
            path.lstat().st_mode,
            path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in directory.rglob("*")
    }


def held(text="Half and the rest."):
    """A reply that stops after its first word, until its `hold` is set."""
    return Reply(text=text, hold=threading.Event())


def text_of(message):
    return "".join(part.text for part in message.parts if part.type == "text")


def starts_with(later, earlier):
    """Whether a provider could serve all of the earlier request from its cache."""
    is_same_head = (later.instructions, list(later.tools.items())) == (
        earlier.instructions,
        list(earlier.tools.items()),
    )
    return is_same_head and later.messages[: len(earlier.messages)] == earlier.messages


@contextmanager
def refused(code, words=""):
    with pytest.raises(NaryaError) as caught:
        yield
    assert caught.value.code == code, caught.value.message
    assert words in caught.value.message


def config_for(model, api="openai-chat", facts=None, provider=None, **sections):
    """`facts` are the model's window and prices, and `provider` has more keys for its entry."""
    config = model.config(api)
    config["providers"]["sample"] |= {"models": {"sample": facts or {}}, **(provider or {})}
    return {**sections, **config, "sessions": config["sessions"] | sections.get("sessions", {})}


@define
class Chat:
    client: narya.AsyncClient
    model: SampleModel
    id: str
    directory: Path

    @property
    def sent(self):
        """The messages of the latest request."""
        return self.model.requests[-1].messages

    @property
    def sent_text(self):
        return "\n".join(message.text for message in self.sent)

    def of(self, session):
        return Chat(self.client, self.model, session.id, Path(session.directory))

    async def new(self, **options):
        return self.of(await self.client.create_session(str(self.directory), **options))

    def _add(self, script):
        if script:
            self.model.script.extend(script)

    async def run(self, text, *script, **options):
        self._add(script)
        return await self.client.run(self.id, text, **options)

    async def say(self, text, *script, **options):
        """Run a turn that must complete."""
        turn = await self.run(text, *script, **options)
        assert turn.status == "completed", turn.error
        return turn

    async def goes_on(self):
        self.model.script.clear()
        assert (await self.say("Go on.", "Going on.")).text == "Going on."

    async def submit(self, text, *script, **options):
        self._add(script)
        return (await self.client.submit_message(self.id, text, **options)).turn_id

    async def start(self, text, *script, **options):
        """Submit a message, and wait until the model has been asked for all of this script."""
        turn_id = await self.submit(text, *script, **options)
        await eventually(lambda: not self.model.script)
        return turn_id

    async def end_of(self, turn_id):
        return await self.client.turn(turn_id, 30)

    async def compact(self, *script):
        self.model.script.extend(script)
        return await self.end_of((await self.client.compact_session(self.id)).turn_id)

    async def session(self):
        return await self.client.session(self.id)

    async def lanes(self):
        return [lane async for lane in self.client.all_lanes(self.id)]

    async def messages(self, lane_id=None):
        return [message async for message in self.client.all_messages(self.id, lane_id)]

    async def texts(self):
        return [text_of(message) for message in await self.messages()]

    async def results(self, lane_id=None):
        parts = [part for message in await self.messages(lane_id) for part in message.parts]
        return [part for part in parts if isinstance(part, ToolResultPart)]

    async def result_of(self, reply, **options):
        await self.say("Call it.", reply, "Done.", **options)
        return (await self.results())[-1]

    async def results_of(self, *replies, **options):
        """Of a turn in which nobody can be asked."""
        before = len(await self.results())
        await self.say("Work.", *replies, "Done.", unattended=True, **options)
        return (await self.results())[before:]

    async def decided(self, reply, *decision, **options):
        """The ask that a call leads to, and its result after this decision."""
        turn_id = await self.submit("Call it.", reply, "Done.")
        ask = await self.ask()
        await self.client.decide(ask.id, *decision, **options)
        assert (await self.end_of(turn_id)).status == "completed"
        return ask, (await self.results())[-1]

    async def records(self, kind=None):
        """Oldest first."""
        return [each async for each in self.client.all_records(type=kind, session=self.id)][::-1]

    async def recorded(self, kind):
        return (await eventually(lambda: self.records(kind)))[-1]

    async def ask(self):
        async def pending():
            return (await self.client.permissions()).items

        (ask,) = await eventually(pending)
        return ask


@asynccontextmanager
async def host_with(model, directory, config, home=None, session_id=None):
    async with narya.open_host(home, config) as host:
        await host.ready()
        session_id = session_id or (await host.client.create_session(str(directory))).id
        yield Chat(host.client, model, session_id, directory)


@asynccontextmanager
async def open_chat(directory, script=(), *, window=None, **options):
    """The options are those of `config_for`. The model must refuse no request."""
    with sample_model(script, context_window=window) as model:
        async with host_with(model, directory, config_for(model, **options)) as chat:
            yield chat
    assert model.refusals == []
