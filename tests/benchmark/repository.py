"""The section that times checkpoints and searches, as steps of real turns in a large git repository."""

from statistics import median
from time import perf_counter

from tests.benchmark.client import check
from tests.benchmark.conversation_host import ConversationHost, file_name
from tests.benchmark.features import timed
from tests.benchmark.scripted import Step

FILES = 100_000
_REPEATS = 3
_FOLDER = Step("bash", {"command": "mktemp -d new-XXXXXX && echo $((6 * 7))-done"}, "42-done")
_ONE_MATCH = "a search with one match"


def repository(run):
    """The baseline is the same work among a tenth of the files. The two hosts take turns."""
    rounds = run.briefly().rounds
    with ConversationHost(FILES // 10) as small, ConversationHost(FILES) as large:
        small.start()
        large.start()
        pairs = zip(_measure(small, FILES // 10, rounds), _measure(large, FILES, rounds), strict=True)
        for (name, baseline), (_, taken) in pairs:
            row = run.report.limit(f"{FILES:,} files against {FILES // 10:,}: {name}, ms", 12)
            row.add(narya=taken, baseline=baseline)


def _append(line):
    return Step("bash", {"command": f"echo {line} | tee -a {file_name(0)} | rev"}, line[::-1])


def _searches(files):
    last = file_name(files - 1)
    return {
        _ONE_MATCH: ({"pattern": f"content-{files - 1}-end"}, last),
        "a search that matches every file": ({"pattern": "A line"}, f"of {files:,} files in all"),
        "a search with a glob": ({"pattern": "content", "glob": f"{files - 1}.*"}, last),
        "a search that lists the files": ({}, f"of {files:,} files in all"),
    }


def _measure(host, files, rounds):
    searches = _searches(files)
    yield (
        "the first command, with the first checkpoint",
        host.turn(host.new_session(), [_append("first")]).step_times()[0],
    )
    for _ in range(rounds):
        session, before = host.new_session(), (host.directory / file_name(0)).read_text()
        job = host.turn(session, [_append(f"line-{n}") for n in range(1 + _REPEATS)])
        ending, (first, *later) = (perf_counter() - job.answered[-1]) * 1000, job.step_times()
        yield "the first command of a later turn", first
        yield "each later command that changes a file", median(later)
        yield "the end of that turn", ending
        taken, changes = timed(lambda session=session: host.client.diff(session))
        check([each.path for each in changes.files] == [file_name(0)], changes)
        yield "the turn's diff", taken
        taken, _ = timed(lambda session=session: host.client.undo(session))
        check((host.directory / file_name(0)).read_text() == before, "the undo did not restore the file")
        yield "its undo", taken
        job = host.turn(session, [_FOLDER] * (1 + _REPEATS))
        yield "each later command that makes a folder", median(job.step_times()[1:])
        for name, search in searches.items():
            yield name, _time_search(host, search)
    host.sections["permissions"] = {"ask": ["read(.env)"]}
    host.configure()
    host.client.reload_config()
    for _ in range(rounds):
        yield f"{_ONE_MATCH}, under a rule on reading", _time_search(host, searches[_ONE_MATCH])


def _time_search(host, search):
    return median(host.turn(host.new_session(), [Step("search", *search)] * _REPEATS).step_times())
