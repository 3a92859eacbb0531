"""The sections that time every other feature, through each interface that has it."""

import json
import subprocess
import sys
from contextlib import closing
from functools import partial
from itertools import islice
from statistics import median
from time import perf_counter

from narya import Client, operations
from narya.client.base import as_http
from tests.benchmark import records as record_pages
from tests.benchmark.client import check, text
from tests.benchmark.contenders import Narya, sample
from tests.benchmark.fronts import Http
from tests.benchmark.workspace import SIZES, workspace

QUERY = "create invoice"


def features(run):
    for label, size in SIZES.items():
        with workspace(size) as narya:
            for feature, timers in Interfaces(narya, size).timers():
                for _ in range(run.rounds):
                    for interface, timer in timers.items():
                        times = [timer() for _ in range(1 if interface == "CLI" else 3)]
                        run.report.feature(feature).figures[f"{interface} {label}"].append(median(times))
        for _ in range(run.rounds):
            run.report.feature("import, host stopped").figures[f"CLI {label}"].append(_time_import(size))


def records(run):
    """records.py is a program of its own, whose lines end in the two times and their ratio."""
    command = [sys.executable, "-m", record_pages.__name__]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    pairs = [tuple(map(float, line.split()[-3:-1])) for line in output.splitlines()[1:-2]]
    check("the median ratio" in output, "records.py did not finish")
    pairs.sort(key=lambda pair: pair[1] / pair[0])
    for name, (small, large) in (("median", pairs[len(pairs) // 2]), ("worst", pairs[-1])):
        work = f"A page of 1,000,000 records against 1,000: the query with the {name} ratio, ms"
        run.report.limit(work, record_pages.MOST_RATIO).add(narya=large, baseline=small)


def _time_import(size):
    servers = {f"new{index}": sample(instructions=str(index)) for index in range(size.servers)}
    with Narya({}) as narya:
        narya.config.write_text(json.dumps({"mcpServers": servers}))
        return narya.time_command(*narya.command, "import", narya.config, expect=servers)


def timed(action):
    began = perf_counter()
    result = action()
    return (perf_counter() - began) * 1000, result


def _holding(expect, action):
    """A timer for an `action` that returns milliseconds and a result, which must mention `expect`."""

    def timer():
        taken, result = action()
        check(expect in str(result), f"no {expect!r} in {result}")
        return taken

    return timer


class Interfaces:
    def __init__(self, narya, size):
        self.narya, self.size = narya, size
        self.api, self.client = narya.api(), Client(narya.narya_home.path)

    def timers(self):
        """Each feature's name, and for each interface a function that returns its milliseconds."""
        page, last = self.size.page, list(self.narya.servers)[-1]
        # First, because waiting calls expire.
        yield "permissions", self._query(operations.ListPermissions(limit=1000), "permissions", "add")
        yield "host", self._query(operations.GetHost(), "host", str(self.client.host().pid))
        yield "status", self._query(operations.ListToolServers(), "status", last)
        yield "catalogue", self._query(operations.GetCatalogue(), "catalogue", last)
        listing = {"MCP": self.narya.time_listing}
        yield "tools", self._query(operations.ListTools(limit=10_000), "tools", last) | listing
        find = self._mcp("tools/call", "invoice", name="find_tools", arguments={"query": QUERY, "limit": 10})
        search = operations.ListTools(query=QUERY, limit=10)
        yield "search, find_tools", self._query(search, f"tools {QUERY} --limit 10", "invoice") | find
        yield "prompts", self._mcp("prompts/list", f"{last}__greet")
        yield "resources", self._mcp("resources/list", f"narya://{last}/")
        yield "call", self._call(text(self.size.payload))
        old = operations.ListRecords(server="old", limit=page)
        yield "records", self._query(old, f"records --server old --limit {page}", "old")
        yield "events, replayed", self._events(str(int(self.client.send(old).items[-1].id) - 1))
        logs = operations.ListLogLines(name="main", limit=page)
        yield "logs", self._query(logs, f"logs main -n {page}", "line 0")
        yield "reload, one server added or removed", self._reload()

    def _cli(self, *words, expect):
        return partial(self.narya.time_command, *self.narya.command, *words, expect=[expect])

    def _send(self, operation):
        method, target, body = as_http(operation)
        return self.api(target, method, body or b"")

    def _query(self, operation, command, expect):
        return {
            "CLI": self._cli(*command.split(), expect=expect),
            "API": _holding(expect, partial(self._send, operation)),
            "Python": _holding(expect, lambda: timed(lambda: self.client.send(operation))),
        }

    def _mcp(self, method, expect, **params):
        return {"MCP": _holding(expect, partial(self.narya.sessions[0].ask, method, **params))}

    def _call(self, work):
        arguments = self.narya.home / "arguments.json"
        arguments.write_text(json.dumps(work.arguments))

        def cli():
            with arguments.open() as stdin:
                return self._cli("call", "main", "echo", "--args", "-", expect=work.expected)(stdin=stdin)

        def api():
            submitting, call = self._send(operations.SubmitToolCall("main", "echo", work.arguments))
            waiting, outcome = self._send(operations.GetToolCall(call["id"], wait=30))
            return submitting + waiting, outcome

        python = partial(timed, lambda: self.client.call("main", "echo", work.arguments))
        return {
            "CLI": cli,
            "API": _holding(work.expected, api),
            "MCP": partial(self.narya.call, work),
            "Python": _holding(work.expected, python),
        }

    def _events(self, after):
        page = self.size.page

        def cli():
            command = *self.narya.command, "events", "--after", after
            with self.narya.spawn(*command, stdout=subprocess.PIPE) as process:
                lines = list(islice(process.stdout, page))
                process.kill()
            return lines[page - 1]

        def api():
            with Http(self.narya.narya_home.socket, None) as front:
                front.headers["Last-Event-ID"] = after
                front.request("GET", "/v1/events")
                return [front.receive() for _ in range(page)][-1]

        def python():
            with closing(self.client.events(last_event_id=after)) as events:
                return list(islice(events, page))[page - 1]

        readers = {"CLI": cli, "API": api, "Python": python}
        return {name: _holding("old", partial(timed, reader)) for name, reader in readers.items()}

    def _reload(self):
        def toggle(reload):
            if self.narya.servers.pop("extra", None) is None:
                self.narya.servers["extra"] = sample()
            self.narya.configure()
            taken, _ = timed(reload)
            names = {server.name for server in self.client.tool_servers()}
            check(names == self.narya.servers.keys(), "the reload did not apply")
            return taken

        return {
            "API": partial(toggle, lambda: self._send(operations.ReloadConfig())),
            "Python": partial(toggle, self.client.reload_config),
        }
