"""The installed product holds a conversation with a real model, on each wire that llama.cpp serves."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import background_host

NARYA = Path(sys.executable).with_name("narya")
# `template.jinja` has examples of just this form, without which so small a model calls no tool.
PROMPT = "Read the file notes.txt"
KEPT_VARIABLES = ("PATH", "HOME", "LANG")


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic"])
def test_a_turn_calls_a_tool_and_answers_from_its_result(api, llama_url, home, scratch, monkeypatch):
    # Whatever a provider's variable is called, neither the commands nor the host may see it.
    for name in os.environ.keys() - KEPT_VARIABLES:
        monkeypatch.delenv(name)
    monkeypatch.setenv("NARYA_HOME", str(home))
    work = scratch / "work"
    work.mkdir()
    (work / "notes.txt").write_text("The door is green.\n")
    # Outside the checkout, the host can import only the installed package.
    monkeypatch.chdir(work)

    def narya(*args):
        done = subprocess.run([NARYA, *args], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    with background_host(home, {}, providers={"local": {"api": api, "url": llama_url}}):
        printed = narya("run", PROMPT, "--model", "local/smol", "--policy", "unrestricted")
        [session] = json.loads(narya("sessions", "--json"))
        messages = json.loads(narya("sessions", "export", session["id"], "--json"))
    print(json.dumps(messages, indent=2))

    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "assistant"]
    [call], [result], [answer] = (message["parts"] for message in messages[1:])
    assert (call["type"], call["name"], call["arguments"]) == ("tool-call", "read", {"path": "notes.txt"})
    assert (result["callId"], result.get("isError", False)) == (call["id"], False)
    assert "The door is green." in result["text"]
    assert "green" in answer["text"]
    assert answer["text"].strip() in printed
    assert session["usage"]["inputTokens"] > session["usage"]["outputTokens"] > 0
