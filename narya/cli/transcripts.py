"""A conversation's messages, as lines and as Markdown."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from narya._util.text import one_line

_HEADINGS = {
    "person": "User",
    "model": "Assistant",
    "host": "Narya",
    "parent": "Task",
    "monitor": "Monitor",
    "intercom": "Intercom",
    "schedule": "Schedule",
    "workflow": "Workflow",
    "hook": "Hook",
    "compaction": "Summary of the conversation so far",
}
# The argument that says what a call is about, where the others would only clutter its line.
_SUBJECTS = {"bash": "command", "edit": "path", "write": "path", "task": "prompt", "skill": "name"}


def text_of(message: Mapping[str, Any]) -> str:
    return "".join(part["text"] for part in message["parts"] if part["type"] == "text")


def call_in_words(call: Mapping[str, Any]) -> str:
    if subject := call["arguments"].get(_SUBJECTS.get(call["name"])):
        return f"{call['name']} {subject}"
    return f"{call['name']} {call.get('malformed') or json.dumps(call['arguments'], ensure_ascii=False)}"


def gist(message: Mapping[str, Any], length: int) -> str:
    """A message in one line, without the model's reasoning."""
    if "typed" in message:
        return one_line(message["typed"], length)
    words = []
    for part in message["parts"]:
        if part["type"] == "tool-call":
            words.append(f"calls {call_in_words(part)}")
        elif part["type"] != "reasoning":
            words.append(part.get("text", "[image]"))
    return one_line(" ".join(words), length)


def as_markdown(session: Mapping[str, Any], messages: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """The blocks of a document."""
    yield f"# {session.get('title', 'Untitled')}"
    yield f"Session `{session['id']}`, in `{session['directory']}`."
    for message in messages:
        if heading := _HEADINGS.get(message["origin"]):
            yield f"## {heading}" + (f" ({message['model']})" if "model" in message else "")
        for part in message["parts"]:
            yield from filter(None, _blocks_of(part))


def _blocks_of(part: Mapping[str, Any]) -> Iterator[str]:
    match part["type"]:
        case "text":
            yield part["text"].strip("\n")
        case "reasoning":
            yield "\n".join(f"> {line}".rstrip() for line in part["text"].strip().splitlines())
        case "image":
            yield f"*An image ({part['mediaType']}).*"
        case "tool-call":
            yield f"**Call of `{part['name']}`**"
            yield fenced(part.get("malformed") or json.dumps(part["arguments"], indent=2, ensure_ascii=False))
        case "tool-result":
            yield f"**{'Error from' if part.get('isError') else 'Result of'} `{part['name']}`**"
            yield fenced(part["text"])
            for image in part.get("images", ()):
                yield from _blocks_of(image)


def fenced(text: str) -> str:
    """The fence is longer than any run of backticks in the text, so that the text cannot close it."""
    fence = "`" * (max(map(len, re.findall("``+", text)), default=2) + 1)
    return "\n".join([fence, text.rstrip("\n"), fence])
