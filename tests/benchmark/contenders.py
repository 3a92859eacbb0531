"""How each contender starts, on loopback and with nothing to fetch, and how it names tools."""

import json
import re
import socket
import sys
import time
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlsplit

from narya.home import Home
from narya.testing import sample_server
from tests.benchmark.client import NEWER, OLDER, Session, ask_all, check
from tests.benchmark.fronts import PATIENCE, ContenderError, Http, Sse
from tests.benchmark.installed import node, npm_program, peers, python_of
from tests.benchmark.sandbox import Sandbox
from tests.support import write_config

HERE = Path(__file__).parent
# mcp-hub refuses a server that insists on the newest of the older revisions.
REVISIONS = {OLDER: [OLDER, "2025-06-18", "2025-03-26", "2024-11-05"], NEWER: [NEWER]}
_POLL = 0.02


def sample(era=OLDER, **options):
    # Serial, because a thread for each call would make the server the limit.
    return sample_server(revisions=REVISIONS[era], serial=True, **options)


def samples(number, **options):
    return {f"s{index:03}": sample(**options) for index in range(number)}


class Contender(Sandbox):
    """`sessions` has one merged session, or one for each server."""

    separator = "__"

    def __init__(self, servers, over_http=False, era=OLDER):
        super().__init__(servers)
        self.over_http, self.era = over_http, era
        self.config = self.home / "servers.json"
        self.configure()

    def configure(self):
        self.config.write_text(json.dumps({"mcpServers": self.servers}))

    def start(self):
        """Returns the seconds until every server's tools are listed."""
        began = time.perf_counter()
        self.sessions = [Session(front, self.era).greet() for front in self.launch()]
        while missing := self._list()[1]:
            check(time.perf_counter() - began < PATIENCE, f"{len(missing)} servers were never listed")
            time.sleep(_POLL)
        return time.perf_counter() - began

    def time_listing(self):
        taken, missing = self._list()
        check(not missing, f"{len(missing)} servers are not listed")
        return taken

    def _list(self):
        taken, results = ask_all(self.sessions, "tools/list")
        if self.separator:
            return taken, self.servers.keys() - self.listed(results[0]["tools"])
        return taken, [name for name, each in zip(self.servers, results, strict=True) if not each["tools"]]

    def listed(self, tools):
        return {tool["name"].partition(self.separator)[0] for tool in tools}

    def name_of(self, tool):
        """A tool of the first server."""
        return f"{next(iter(self.servers))}{self.separator}{tool}" if self.separator else tool

    def call(self, work):
        return self.sessions[0].call(self.name_of(work.tool), work)

    def listening(self, command):
        """Run `command(port)`, and return the port once it accepts connections."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        process, deadline = self.spawn(*command(str(port))), time.monotonic() + PATIENCE
        while process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return port
            time.sleep(_POLL / 4)
        raise ContenderError("failed", "it never listened")

    def http(self, address, path):
        return self.enter_context(Http(address, path))


class Direct(Contender):
    separator = None

    def launch(self):
        return [self._reach(**entry) for entry in self.servers.values()]

    def _reach(self, url=None, command=None, args=(), env=None):
        if url:
            return self.http(urlsplit(url).port, urlsplit(url).path)
        self.environment |= env or {}
        return self.stdio(command, *args)


class Copier(Direct):
    """The least that a bridge and a host under trio could cost."""

    def _reach(self, command, args):
        return self.stdio(sys.executable, HERE / "copier.py", "bridge", command, *args)


class Narya(Contender):
    command = (Path(sys.executable).with_name("narya"),)
    sections: ClassVar = {}

    def configure(self):
        self.narya_home = Home(self.home / ".config/narya")
        self.narya_home.create()
        write_config(self.narya_home.path, self.servers, **self.sections)

    def launch(self):
        if not self.over_http:
            return [self.stdio(*self.command, "mcp")]
        self.time_command(*self.command, "start", expect=[])
        return [self.http(self.narya_home.socket, "/v1/mcp")]

    def listed(self, tools):
        """The list is budgeted: a server may have a line in the description of `find_tools` instead."""
        (index,) = (tool["description"] for tool in tools if tool["name"] == "find_tools")
        return super().listed(tools) | set(re.findall(r"\n(\S+): ", index))

    def another_agent(self, *arguments):
        return Session(self.stdio(*self.command, "mcp", *arguments)).greet()

    def api(self):
        """A function that sends a request on a kept connection, and returns the milliseconds and the body."""
        front = self.http(self.narya_home.socket, None)

        def request(target, method="GET", body=b""):
            began = time.perf_counter()
            front.request(method, target, body)
            answer = front.receive()
            return (time.perf_counter() - began) * 1000, json.loads(answer)

        return request


class McpHub(Contender):
    def configure(self):
        super().configure()
        # Without a fresh cache, it fetches its marketplace.
        cache = self.home / ".mcp-hub/cache/registry.json"
        cache.parent.mkdir(parents=True)
        fresh = {"registry": {"servers": [{"id": "none"}]}, "lastFetchedAt": int(time.time() * 1000)}
        cache.write_text(json.dumps(fresh | {"serverDocumentation": {}}))

    def launch(self):
        if self.over_http:
            raise ContenderError("cannot", "its only front is HTTP+SSE")
        hub = node(), "-r", HERE.parent / "interop/loopback.cjs", npm_program("mcp-hub")
        port = self.listening(lambda port: [*hub, "--port", port, "--config", self.config])
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return [self.enter_context(Sse(port, "/mcp"))]
            except ContenderError:
                # It listens before its endpoint exists.
                if time.monotonic() > deadline:
                    raise
                time.sleep(_POLL)


class Mcporter(Contender):
    def configure(self):
        servers = {name: entry | {"lifecycle": "keep-alive"} for name, entry in self.servers.items()}
        self.config.write_text(json.dumps({"mcpServers": servers, "imports": []}))
        self.command = node(), npm_program("mcporter"), "--config", self.config

    def launch(self):
        if self.over_http:
            return [self.http(self.listening(lambda port: [*self.command, "serve", "--http", port]), "/mcp")]
        return [self.stdio(*self.command, "serve", "--stdio")]


class FastMcp(Contender):
    def launch(self):
        self.separator = "_" if len(self.servers) > 1 else None
        self.environment |= {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off"}
        command = python_of("fastmcp"), "-P", HERE / "fastmcp_gateway.py", self.config
        if self.over_http:
            return [self.http(self.listening(lambda port: [*command, port]), "/mcp")]
        return [self.stdio(*command)]


class McpProxy(Contender):
    separator = None

    def launch(self):
        proxy = peers() / "proxy/bin/mcp-proxy", "--log-level", "WARNING"
        if url := next(iter(self.servers.values())).get("url"):
            return [self.stdio(*proxy, "--transport", "streamablehttp", url)]
        serve = *proxy, "--host", "127.0.0.1", "--named-server-config", self.config
        port = self.listening(lambda port: [*serve, "--port", port])
        return [self.http(port, f"/servers/{name}/mcp") for name in self.servers]


PEERS = {"mcp-hub": McpHub, "mcporter": Mcporter, "fastmcp": FastMcp, "mcp-proxy": McpProxy}
CONTENDERS = {"narya": Narya, **PEERS, "direct": Direct}
