"""The sections that time tool calls."""

from statistics import median

from narya.testing import http_sample_server
from tests.benchmark.client import NEWER, OLDER, SMALL, Work, objects, text
from tests.benchmark.contenders import REVISIONS, Copier, Direct, sample
from tests.benchmark.rounds import running_narya
from tests.benchmark.sandbox import cpu_seconds

MEGABYTE = 1_000_000
# Node's compiler needs a few thousand calls to reach its speed.
_WARM_UP = 3


def latency(run):
    with _with_direct(run, {"echo": sample()}) as field:
        _time_calls(run, field, "100 B call", SMALL, added=0.5, cpu=0.5)


def floor(run):
    servers = {"echo": sample()}
    rows = [
        run.report.limit(f"100 B call, against two processes that only copy bytes: {kind}, ms")
        for kind in ("p50", "CPU")
    ]
    with running_narya(servers) as narya, Copier(servers) as copier:
        copier.start()
        run.interleave({"narya": narya, "baseline": copier}, rows, lambda each: _cost(run, each, SMALL))


def throughput(run):
    def measure(contender):
        return [contender.sessions[0].calls_per_second(contender.name_of("echo"), SMALL, 32, run.seconds)]

    with run.started({"echo": sample()}) as field:
        run.interleave(
            field,
            [run.report.compared("100 B calls per second, 32 in flight", at_least=5)],
            measure,
            _WARM_UP,
        )


def payloads(run):
    for label, work in (("1 MB of text", text(MEGABYTE)), ("1 MB of small objects", objects(MEGABYTE))):
        # Afresh, since a refusal can leave a connection broken.
        with _with_direct(run, {"echo": sample()}) as field:
            _time_calls(run, field, f"{label}, echoed", work, added=0.5)


def http_front(run):
    behind = [name for name in run.contenders if name != "direct"]
    with run.started({"echo": sample()}, behind, over_http=True) as field:
        _time_calls(run, field, "100 B call, streamable HTTP at the front", SMALL, time=0.9)


def http_server(run):
    with (
        http_sample_server(revisions=REVISIONS[OLDER]) as remote,
        run.started({"echo": remote.entry}) as field,
    ):
        _time_calls(run, field, "100 B call to a streamable HTTP server", SMALL, time=0.5, cpu=0.8)


def eras(run):
    for agent, server in ((OLDER, NEWER), (NEWER, OLDER), (NEWER, NEWER)):
        with (
            running_narya({"echo": sample(server)}, era=agent) as narya,
            run.started({"echo": sample(server)}, ["direct"], era=server) as direct,
        ):
            _time_calls(run, {"narya": narya, **direct}, f"100 B call, {agent} agent, {server} server", SMALL)


def big_result(size):
    return Work("big", {"size": size}, "x" * size)


def _with_direct(run, servers):
    return run.started(servers, dict.fromkeys([*run.contenders, "direct"]))


def _cost(run, contender, work):
    """The median time of a call, and the CPU that the contender's own processes take for one."""
    helpers = contender.helpers()
    before = cpu_seconds(helpers)
    times = run.repeat(lambda: contender.call(work))
    return median(times), (cpu_seconds(helpers) - before) * 1000 / len(times)


def _time_calls(run, field, label, work, time=None, added=None, cpu=None):
    """The targets are for the whole time, for what is added to a direct call, and for CPU."""

    def measure(contender):
        taken, used = _cost(run, contender, work)
        return taken, None if isinstance(contender, Direct) else used

    whole = run.report.compared(f"{label}: p50, ms", at_most=time)
    extra = added and run.report.compared(f"{label}: added to a direct call, ms", at_most=added)
    run.interleave(
        field,
        [whole, run.report.compared(f"{label}: CPU, ms", at_most=cpu)],
        measure,
        _WARM_UP if work is SMALL else 1,
    )
    if extra:
        extra.failures = whole.failures
        for name in whole.medians().keys() - {"direct"}:
            pairs = zip(whole.figures[name], whole.figures["direct"], strict=True)
            extra.figures[name] = [through - direct for through, direct in pairs]
