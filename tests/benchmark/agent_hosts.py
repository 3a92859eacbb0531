"""How each agent host is set up and driven. They run only in the namespaces that agents.py makes."""

import itertools
import json
import os
import queue
import socket
import subprocess
import threading
import time
from contextlib import suppress
from time import perf_counter

import psutil

from narya.home import Home
from tests.benchmark.client import check
from tests.benchmark.contenders import Narya
from tests.benchmark.fronts import PATIENCE, ContenderError, Http
from tests.benchmark.installed import codex, node, npm_program, peers
from tests.benchmark.sandbox import Sandbox
from tests.benchmark.scripted import Step
from tests.support import write_config

FILES = 200
# So large that nobody compacts.
_WINDOW, _OUTPUT = 4_000_000, 32_000
_PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


class Conversation:
    """What a client has seen of a session's latest turn, and when."""

    def __init__(self, handle=None):
        self.handle = handle
        self.clear()

    def clear(self):
        self.parts, self.ended = [], threading.Event()

    def add(self, text):
        if not self.parts:
            self.first_at = perf_counter()
        self.parts.append(text)

    def end(self):
        self.ended_at = perf_counter()
        self.ended.set()

    def finish(self, job):
        if not self.ended.wait(PATIENCE * 2):
            raise ContenderError("no answer", f"the turn stood at request {len(job.asked)}")
        check(not job.mistake, job.mistake)
        check(len(job.asked) == len(job.steps) + 1, f"the turn ended after {len(job.asked)} requests")
        text = "".join(self.parts)
        check(text.rstrip().endswith("".join(job.deltas)), f"the client got {text[-100:]!r}")


class AgentHost(Sandbox):
    """A subclass has `start`, `open`, `send`, `one_shot`, and the calls `read` and `shell`."""

    def __init__(self, model):
        super().__init__({})
        self.model, self.conversations = model, {}
        self.directory = self.home / "project"
        self.directory.mkdir()
        for number in range(FILES):
            (self.directory / f"{number}.txt").write_text("A line.\n" * 20 + f"content-{number}-end\n")
        git = "git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"
        for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"]):
            self.time_command(*git, *arguments, expect=[])

    def reads(self, number):
        paths = (self.directory / f"{each}.txt" for each in range(number))
        return [Step(*self.read(str(path)), f"content-{path.stem}-end") for path in paths]

    def commands(self, number):
        # The two spaces tell the command from its output.
        return [Step(*self.shell(f"/bin/echo {each}  said"), f"{each} said") for each in range(number)]

    def begin(self, conversation, **script):
        job = self.model.job(**script)
        conversation.clear()
        conversation.sent_at = perf_counter()
        self.send(conversation.handle, job.prompt)
        return job

    def turn(self, conversation, **script):
        job = self.begin(conversation, **script)
        conversation.finish(job)
        return job

    def processes(self):
        """With the daemons, which are known by their HOME. The namespace shows only our own processes."""
        found = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    found |= {process, *process.children(recursive=True)}
        return found | super().processes()

    def _write(self, path, text):
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_text(text)

    def _register(self, handle):
        return self.conversations.setdefault(handle, Conversation(handle))

    def _follow(self, messages, take):
        def follow():
            # The stream is closed under it when the contender ends.
            with suppress(ContenderError, OSError, ValueError):
                for message in messages:
                    take(json.loads(message))

        threading.Thread(target=follow, daemon=True).start()

    def _serve_from(self, address, events):
        self._api, stream = (self.enter_context(Http(address, None)) for _ in range(2))
        stream.request("GET", events)
        self._follow(iter(stream.receive, None), self._take)

    def _post(self, target, **body):
        self._api.request("POST", target, json.dumps(body).encode())
        return json.loads(self._api.receive())


def _say(process, **message):
    process.stdin.write(json.dumps(message).encode() + b"\n")
    process.stdin.flush()


def _answer(answers):
    try:
        return answers.get(timeout=PATIENCE)
    except queue.Empty:
        raise ContenderError("no answer", f"nothing for {PATIENCE} s") from None


def _until(holds):
    deadline = perf_counter() + PATIENCE
    while not holds():
        check(perf_counter() < deadline, "it never listened")
        time.sleep(0.02)


class NaryaHost(AgentHost):
    def start(self):
        home = Home(self.home / ".config/narya")
        home.create()
        models = {"mock": {"context_window": _WINDOW, "max_output": _OUTPUT}}
        provider = {"api": "openai-chat", "url": self.model.url, "models": models}
        write_config(home.path, {}, **{"providers.mock": provider, "sessions": {"model": "mock/mock"}})
        self.time_command(*Narya.command, "start", expect=[])
        self._serve_from(home.socket, "/v1/events")

    def _take(self, event):
        if event["type"] == "message.delta":
            self._register(event["data"]["sessionId"]).add(event["data"]["text"])
        elif event["type"] == "turn.finished":
            self._register(event["data"]["sessionId"]).end()

    def open(self, **options):
        return self._register(self._post("/v1/sessions", directory=str(self.directory), **options)["id"])

    def send(self, session, text):
        self._post(f"/v1/sessions/{session}/messages", text=text)

    def one_shot(self):
        return *Narya.command, "run"

    def read(self, path):
        return "read", {"path": path}

    def shell(self, command):
        return "bash", {"command": command}


class Pi(AgentHost):
    def start(self):
        self.environment |= {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
        provider = {"baseUrl": self.model.url, "api": "openai-completions", "apiKey": "none"}
        provider["models"] = [{"id": "mock", "contextWindow": _WINDOW, "maxTokens": _OUTPUT}]
        self._write(".pi/agent/models.json", json.dumps({"providers": {"mock": provider}}))
        self._command = node(), npm_program("pi"), "--model", "mock/mock"

    def open(self):
        process, answers = self.spawn(*self._command, "--mode", "rpc", **_PIPES), queue.SimpleQueue()
        conversation = Conversation(process)

        def take(event):
            if event["type"] == "message_update" and event["assistantMessageEvent"]["type"] == "text_delta":
                conversation.add(event["assistantMessageEvent"]["delta"])
            elif event["type"] == "agent_settled":
                conversation.end()
            elif event["type"] == "response":
                answers.put(event)

        self._follow(process.stdout, take)
        _say(process, type="get_state")
        _answer(answers)
        return conversation

    def send(self, process, text):
        _say(process, type="prompt", message=text)

    def one_shot(self):
        return *self._command, "-p"

    def read(self, path):
        return "read", {"path": path}

    def shell(self, command):
        return "bash", {"command": command}


_CODEX_CONFIG = """
model = "mock"
model_provider = "mock"
model_context_window = {window}
check_for_update_on_startup = false
web_search = "disabled"
model_providers.mock = {{ name = "mock", base_url = "{url}", wire_api = "responses" }}
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
[features]
plugins = false
remote_plugin = false
apps = false
daemon_updates = false
api_key_model_discovery = false
"""


class Codex(AgentHost):
    def start(self):
        # It makes no helper programs in a home that is inside the temporary folder.
        (self.home / "tmp").mkdir()
        self.environment["TMPDIR"] = str(self.home / "tmp")
        self._write(".codex/config.toml", _CODEX_CONFIG.format(window=_WINDOW, url=self.model.url))
        self._server = self.spawn(codex(), "app-server", **_PIPES)
        self._answers, self._ids = queue.SimpleQueue(), itertools.count()
        self._follow(self._server.stdout, self._take)
        self._ask("initialize", clientInfo={"name": "benchmark", "version": "1"})
        _say(self._server, method="initialized")

    def _ask(self, method, **params):
        _say(self._server, id=next(self._ids), method=method, params=params)
        answer = _answer(self._answers)
        check("result" in answer, answer)
        return answer["result"]

    def _take(self, event):
        if "method" not in event:
            self._answers.put(event)
        elif event["method"] == "item/agentMessage/delta":
            self._register(event["params"]["threadId"]).add(event["params"]["delta"])
        elif event["method"] == "turn/completed":
            self._register(event["params"]["threadId"]).end()

    def open(self):
        return self._register(self._ask("thread/start", cwd=str(self.directory))["thread"]["id"])

    def send(self, thread, text):
        self._ask("turn/start", threadId=thread, input=[{"type": "text", "text": text}])

    def one_shot(self):
        path = self.home / "codex.sock"
        if not path.exists():
            self.spawn(codex(), "app-server", "--listen", f"unix://{path}")
            _until(path.exists)
        return codex(), "exec", "--remote", f"unix://{path}"

    def read(self, path):
        return self.shell(f"cat {path}")

    def shell(self, command):
        return "exec_command", {"cmd": command}


class Crush(AgentHost):
    """It has no server, so each turn is a process."""

    def start(self):
        self.environment |= {"CRUSH_DISABLE_METRICS": "1", "CRUSH_DISABLE_PROVIDER_AUTO_UPDATE": "1"}
        model = {"id": "mock", "name": "mock", "context_window": _WINDOW, "default_max_tokens": _OUTPUT}
        provider = {"type": "openai-compat", "base_url": self.model.url, "api_key": "none", "models": [model]}
        models = {size: {"provider": "mock", "model": "mock"} for size in ("large", "small")}
        self._write(
            ".config/crush/crush.json", json.dumps({"models": models, "providers": {"mock": provider}})
        )

    def open(self):
        return self._register(len(self.conversations))

    def send(self, number, text):
        conversation = self.conversations[number]
        process = self.spawn(*self.one_shot(), text, stdout=subprocess.PIPE)

        def follow():
            with suppress(OSError, ValueError):
                while data := os.read(process.stdout.fileno(), 65536):
                    conversation.add(data.decode())
            conversation.end()

        threading.Thread(target=follow, daemon=True).start()

    def one_shot(self):
        return peers() / "crush/bin/crush", "run", "-q"

    def read(self, path):
        return "view", {"file_path": path}

    def shell(self, command):
        return "bash", {"command": command, "description": "Echo"}


class Opencode(AgentHost):
    def start(self):
        switches = "AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE"
        self.environment |= {f"OPENCODE_DISABLE_{each}": "1" for each in switches}
        self.environment["npm_config_offline"] = "true"
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": self.model.url, "apiKey": "none"},
            "models": {"mock": {"tool_call": True, "limit": {"context": _WINDOW, "output": _OUTPUT}}},
        }
        config = {"model": "mock/mock", "share": "disabled", "enabled_providers": ["mock"]}
        self._write(".config/opencode/opencode.json", json.dumps(config | {"provider": {"mock": provider}}))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self.spawn(npm_program("opencode"), "serve", "--port", str(self._port))
        _until(lambda: b"listening" in (self.home / "output.log").read_bytes())
        self._serve_from(self._port, "/event")

    def _take(self, event):
        if event["type"] == "message.part.delta":
            self._register(event["properties"]["sessionID"]).add(event["properties"]["delta"])
        elif event["type"] == "session.idle":
            self._register(event["properties"]["sessionID"]).end()

    def open(self):
        return self._register(self._post("/session", title="Benchmark")["id"])

    def send(self, session, text):
        # Its answer has no body to wait for.
        body = json.dumps({"parts": [{"type": "text", "text": text}]})
        self._api.request("POST", f"/session/{session}/prompt_async", body.encode())

    def one_shot(self):
        return npm_program("opencode"), "run", "--attach", f"http://127.0.0.1:{self._port}"

    def read(self, path):
        return "read", {"filePath": path}

    def shell(self, command):
        return "bash", {"command": command, "description": "Echo"}


AGENT_PEERS = {"pi": Pi, "codex": Codex, "crush": Crush, "opencode": Opencode}
AGENT_HOSTS = {"narya": NaryaHost, **AGENT_PEERS}
