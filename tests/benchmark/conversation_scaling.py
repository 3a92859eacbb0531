"""The section that gives Narya ten times the steps, the sessions and the transcript."""

from contextlib import ExitStack
from statistics import median

from narya import operations as op
from tests.benchmark.client import check
from tests.benchmark.conversation_host import ANSWER, ConversationHost, reads
from tests.benchmark.features import timed
from tests.benchmark.sandbox import peak_megabytes

STEPS, SESSIONS, AT_ONCE, PAGE = 100, 500, 10, 50
MOST_FOR_ALL, MOST_FOR_A_PAGE = 12, 2


def conversation_scaling(run):
    """The two hosts take turns, so that whatever else the machine does falls on both alike."""
    with ExitStack() as stack:
        hosts = {scale: stack.enter_context(ConversationHost(STEPS * 10)) for scale in (1, 10)}
        for host in hosts.values():
            host.start()
        for what, size, measure in (
            ("sessions", SESSIONS, _sessions),
            ("steps", STEPS, _steps),
            ("messages", STEPS * 2, _transcript),
            ("sessions at once", AT_ONCE, _at_once),
        ):
            measures = [measure(host, size * scale) for scale, host in hosts.items()]
            for (name, most, small), (_, _, large) in zip(*measures, strict=True):
                row = run.report.limit(f"{size * 10:,} {what} against {size:,}: {name}", most)
                for _ in range(run.rounds):
                    row.add(baseline=small(), narya=large())


def _asking(host, operation, holds, times=9):
    def once():
        taken, answer = host.send(operation)
        check(holds(answer), f"{type(operation).__name__}: {answer}")
        return taken

    return lambda: median(once() for _ in range(times))


def _has(number):
    return lambda page: len(page["items"]) == number


def _cpu(host, work):
    def measure():
        before = host.cpu_milliseconds()
        work()
        return host.cpu_milliseconds() - before

    return measure


def _sessions(host, number):
    """The sessions that a filter finds are the oldest, which is the worst place for them."""
    elsewhere = str(host.home)
    rare = [host.client.create_session(elsewhere, title="Rare").id for _ in range(PAGE)]
    for _ in range(number - PAGE - 1):
        host.send(op.ForkSession(host.short))
    middle = host.client.sessions(limit=number // 2).next_cursor
    for name, filters, found in (
        ("the first page", {}, PAGE),
        ("a page from the middle", {"cursor": middle}, PAGE),
        ("a page of one directory", {"directory": elsewhere}, PAGE),
        ("one by the start of its id", {"id_prefix": rare[0][:8]}, 1),
    ):
        yield (
            f"{name}, ms",
            MOST_FOR_A_PAGE,
            _asking(host, op.ListSessions(limit=PAGE, **filters), _has(found)),
        )
    for name, operation, found in (
        ("a search for a rare word", op.ListSessions(query="rare", limit=PAGE), PAGE),
        ("a search for a word in all", op.ListSessions(query="finished", limit=PAGE), PAGE),
        ("listing all", op.ListSessions(limit=number), number),
    ):
        yield f"{name}, ms", MOST_FOR_ALL, _asking(host, operation, _has(found), 3)


def _steps(host, number):
    def turn():
        host.long = host.used_session(reads(number))

    yield "a turn, host's CPU, ms", MOST_FOR_ALL, _cpu(host, turn)
    yield "peak RSS, MB", MOST_FOR_ALL, lambda: peak_megabytes(host.helpers())


def _transcript(host, number):
    """Of the session that `_steps` left."""
    client, long = host.client, host.long
    middle = client.messages(long, limit=number // 2).next_cursor

    def cold_turn():
        copy = client.fork_session(long).id
        return timed(lambda: host.turn(copy))[0]

    for name, options in (
        ("the first page", {}),
        ("a page from the middle", {"cursor": middle}),
        ("the last page", {"newest_first": True}),
    ):
        yield (
            f"{name}, ms",
            MOST_FOR_A_PAGE,
            _asking(host, op.ListMessages(long, limit=PAGE, **options), _has(PAGE)),
        )
    yield "listing all, ms", MOST_FOR_ALL, _asking(host, op.ListMessages(long, limit=number), _has(number), 3)
    yield (
        "a fork, ms",
        MOST_FOR_ALL,
        _asking(host, op.ForkSession(long), lambda fork: fork["forkedFrom"] == long, 3),
    )
    yield "a turn that loads them from the store, ms", MOST_FOR_ALL, cold_turn


def _at_once(host, number, steps=10):
    def turns():
        jobs = [host.model.job(steps=reads(steps)) for _ in range(number)]
        begun = [host.client.submit_message(host.new_session(), job.prompt).turn_id for job in jobs]
        for job, turn in zip(jobs, begun, strict=True):
            check(host.client.turn(turn, 60).text == ANSWER and not job.mistake, job.mistake)

    yield f"{steps} steps in each, host's CPU, ms", MOST_FOR_ALL, _cpu(host, turns)
