"""The section that gives Narya ten times the servers, tools, agents and payload."""

from statistics import median
from time import perf_counter

from tests.benchmark.calls import MEGABYTE
from tests.benchmark.client import SMALL, ask_all, check, objects, text
from tests.benchmark.contenders import Narya, sample, samples
from tests.benchmark.rounds import running_narya
from tests.benchmark.sandbox import peak_megabytes
from tests.benchmark.sweeps import time_sweep


def scaling(run):
    for what, size, measure in (
        ("servers", 25, _servers),
        ("tools", 1000, _tools),
        ("agents", 4, _agents),
        ("MB of text", 1, lambda run, size: _payload(run, text(size * MEGABYTE))),
        ("MB of small objects", 1, lambda run, size: _payload(run, objects(size * MEGABYTE))),
    ):
        for _ in range(run.rounds):
            small, large = measure(run, size), measure(run, size * 10)
            for name in small:
                row = run.report.limit(f"{size * 10:,} {what} against {size:,}: {name}", 12)
                row.add(narya=large[name], baseline=small[name])


def _peak(narya):
    return {"peak RSS, MB": peak_megabytes(narya.helpers())}


def _servers(run, number):
    with Narya(samples(number)) as narya:
        started, api = narya.start(), narya.api()
        swept = median(run.repeat(lambda: time_sweep(api, number)[0]))
        return {"start, s": started, "sweep, ms": swept} | _peak(narya)


def _tools(run, number):
    with Narya(samples(10, tools=number // 10, default_tools=False)) as narya:
        started, api = narya.start(), narya.api()

        def every_tool():
            taken, page = api("/v1/tools?limit=10000")
            check(len(page["items"]) == number, "tools are missing")
            return taken

        return {"start, s": started, "GET /v1/tools, ms": median(run.repeat(every_tool))} | _peak(narya)


def _agents(run, number):
    with running_narya({"echo": sample()}) as narya:
        began = perf_counter()
        agents = [narya.another_agent() for _ in range(number)]
        connected = perf_counter() - began

        def call_each():
            taken, results = ask_all(agents, "tools/call", name="echo__echo", arguments=SMALL.arguments)
            for result in results:
                SMALL.check(result)
            return taken

        return {"connecting, s": connected, "a call from each, ms": median(run.repeat(call_each))} | _peak(
            narya
        )


def _payload(run, work):
    with running_narya({"echo": sample()}) as narya:
        return {"echo, ms": median(run.repeat(lambda: narya.call(work)))} | _peak(narya)
