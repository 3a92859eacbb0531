"""The section that times each feature of conversations, through each interface that has it."""

import shlex
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

from narya import operations as op
from tests.benchmark.client import check
from tests.benchmark.conversation_home import LIMITS, RULE, SIZES, FilledHost
from tests.benchmark.conversation_host import ANSWER
from tests.benchmark.features import timed
from tests.support import wait_until

_ALL = 10_000
_REPEATED_UNDER_MS = 30


class Case(NamedTuple):
    """One use of a feature. An interface that lacks the feature has None."""

    operation: op.Operation | None
    command: str | None
    # The answer and the command's output must both contain this.
    shows: str = ""
    # This must be true afterwards.
    holds: Callable = lambda: True
    # From the id in the answer, an operation that waits for the work to end. It is timed too.
    wait: Callable | None = None


def conversations(run):
    for label, size in SIZES.items():
        with FilledHost(size) as host:
            host.start()
            for feature, prepare in _features(host).items():
                for _ in range(run.briefly().rounds):
                    for interface, taken in _times(host, feature, prepare):
                        run.report.feature(feature).figures[f"{interface} {label}"].append(taken)


def _times(host, feature, prepare):
    def once(use, case):
        taken, answer = use(host, case)
        check(case.shows in str(answer) and case.holds(), f"{feature}: {answer}")
        return taken

    case = prepare()
    uses = {"CLI": _cli} if case.command else {}
    for interface, use in (uses | ({"API": _api, "Python": _python} if case.operation else {})).items():
        times, case = [once(use, case or prepare())], None
        if times[0] < _REPEATED_UNDER_MS:
            times += [once(use, prepare()) for _ in range(2)]
        yield interface, median(times)


def _cli(host, case):
    return host.time_command(*host.command, *shlex.split(case.command), expect=[case.shows]), case.shows


def _api(host, case):
    taken, answer = host.send(case.operation)
    if not case.wait:
        return taken, answer
    waiting, answer = host.send(case.wait(answer.get("turnId") or answer["id"]))
    return taken + waiting, answer


def _python(host, case):
    def use():
        answer = host.client.send(case.operation)
        if not case.wait:
            return answer
        return host.client.send(case.wait(getattr(answer, "turn_id", None) or answer.id))

    return timed(use)


def _features(host):
    """For each feature, a function that prepares a case. Preparing is not timed."""
    tables = (_reading, _sessions, _changes, _permissions, _ladder, _automation, _workflows)
    return {name: prepare for table in tables for name, prepare in table(host)}


def _turn_ends(turn):
    return op.GetTurn(turn, 60)


def _reading(host):
    """The features that change nothing, and so need no preparing."""
    long, project, size = host.long, host.project, host.size
    last_read, here = f"content-{size.steps - 1}-end", {"directory": project, "limit": _ALL}
    word = host.client.messages(long, limit=1).items[0].parts[0].text
    changed, line = host.changing_session()
    host.client.update_session(long, title="The long one")
    for name, *case in (
        ("sessions: list", op.ListSessions(limit=30), "sessions", long[:8]),
        ("sessions: list all", op.ListSessions(limit=_ALL), "sessions --json", host.short),
        ("sessions: search", op.ListSessions(query=word), f"sessions --search {word}", long[:8]),
        ("sessions: get", op.GetSession(long), f"sessions show {long[:8]} --json", "The long one"),
        (
            "sessions: latest messages",
            *(op.ListMessages(long, limit=20, newest_first=True), f"sessions show {long[:8]}", ANSWER),
        ),
        ("sessions: export", op.ListMessages(long, limit=_ALL), f"sessions export {long[:8]}", last_read),
        ("sessions: lanes", op.ListLanes(host.run), None, "subagent"),
        ("sessions: diff", op.GetDiff(changed), f"sessions diff {changed[:8]}", f"+{line}"),
        ("usage", op.GetUsage(), "usage", "mock/mock"),
        ("asks: list", op.ListPermissions(), "permissions", "touch /tmp/unique"),
        ("grants: list", op.ListGrants(limit=_ALL), "permissions grants", "bash(make"),
        ("ladder: list", op.ListLadder(**here), "ladder", "package-1:number-0"),
        ("ladder: expand", op.ExpandEntry(project, "number-1"), "ladder expand number-1", "How to do it."),
        ("agents: list", op.ListAgents(**here), "agents", "package-1:number-2"),
        ("agents: get", op.GetAgent("number-2", project), None, "What it is for."),
        ("trust: list", op.ListTrust(), "trust", "project"),
        ("packages: list", op.ListPackages(), "packages", f"package-{size.few - 1}"),
        ("packages: get", op.GetPackage("package-1"), "packages show package-1", "package-1"),
        ("providers", op.ListProviders(), "providers", "mock"),
        (
            "models",
            op.ListModels(provider="sample", limit=_ALL),
            "models sample",
            f"model-{size.entries - 1}",
        ),
        ("monitors: list", op.ListMonitors(limit=30), "monitors", "sleep 600"),
        ("monitors: output", op.GetMonitorOutput(host.printer), f"monitors output {host.printer}", "printed"),
        ("intercom: peers", op.ListPeers(limit=30), "intercom peers", long[:8]),
        ("intercom: list", op.ListIntercomMessages(limit=30), "intercom", "Some news."),
        ("schedules: list", op.ListSchedules(limit=_ALL), "schedules", host.schedule[:8]),
        ("schedules: get", op.GetSchedule(host.schedule), f"schedules show {host.schedule[:8]}", RULE),
        ("workflows: list", op.ListWorkflows(**here), "workflows", "fan"),
        ("workflows: runs", op.ListWorkflowRuns(), "workflows runs", host.run[:8]),
        ("workflows: steps", op.ListWorkflowSteps(host.run), f"workflows show {host.run[:8]}", "completed"),
    ):
        yield name, lambda case=case: Case(*case)


def _sessions(host):
    client, long = host.client, host.long

    def last_message(session):
        return client.messages(session, limit=1, newest_first=True).items[0]

    def rename():
        title = host.unique()
        return Case(op.UpdateSession(long, title=title), None, title)

    def turn():
        prompt = host.prompt()
        return Case(op.SubmitMessage(long, prompt), f"run --session {long} {prompt}", ANSWER, wait=_turn_ends)

    def fork():
        def is_copied():
            (latest,) = client.sessions(limit=1).items
            return latest.id != before and last_message(latest.id).id == last_message(long).id

        before = client.sessions(limit=1).items[0].id
        return Case(op.ForkSession(long), f"sessions fork {long}", holds=is_copied)

    def compact():
        copy = client.fork_session(long).id

        def has_summary():
            return "compaction" in str(client.messages(copy, limit=_ALL).items)

        return Case(op.CompactSession(copy), f"sessions compact {copy}", "", has_summary, _turn_ends)

    def archive(verb, operation, archived):
        session = host.new_session()
        if not archived:
            client.archive_session(session)
        command = f"sessions {verb} {session}"
        return Case(operation(session), command, holds=lambda: client.session(session).archived == archived)

    def interrupt():
        ask = host.new_ask()
        operation, command = op.InterruptSession(ask.session_id), f"sessions interrupt {ask.session_id}"
        return Case(operation, command, holds=lambda: client.turn(ask.turn_id, 60).status == "interrupted")

    yield "sessions: create", lambda: Case(op.CreateSession(host.project), None, "mock/mock")
    yield "sessions: rename", rename
    yield "sessions: a turn in the long one", turn
    yield "sessions: create a side lane", lambda: Case(op.CreateLane(long), None, "side")
    yield "sessions: fork", fork
    yield "sessions: compact", compact
    yield "sessions: archive", lambda: archive("archive", op.ArchiveSession, True)
    yield "sessions: unarchive", lambda: archive("unarchive", op.UnarchiveSession, False)
    yield "sessions: interrupt", interrupt


def _changes(host):
    def undo():
        session, line = host.changing_session()
        command = f"sessions undo {session} --yes"
        return Case(op.UndoChanges(session), command, "0.txt", lambda: not host.has_line(line))

    def apply():
        # A worktree starts from the last commit, and so would conflict with what was applied before.
        host.time_command("git", "checkout", ".", expect=[])
        session, line = host.changing_session(worktree=True)
        command = f"sessions apply {session} --yes"
        return Case(op.ApplyChanges(session), command, "0.txt", lambda: host.has_line(line))

    yield "sessions: undo", undo
    yield "worktrees: create", lambda: Case(op.CreateSession(host.project, worktree=True), None, "worktrees/")
    yield "worktrees: apply", apply


def _permissions(host):
    client = host.client

    def decide(verb, decision, remember=None):
        def is_obeyed():
            is_completed = client.turn(ask.turn_id, 60).text == ANSWER
            result = client.messages(ask.session_id).items[-2].parts[0]
            return is_completed and bool(result.is_error) == (decision == "deny")

        ask = host.new_ask()
        return Case(op.DecidePermission(ask.id, decision, None, remember), f"{verb} {ask.id}", "", is_obeyed)

    def revoke():
        grant = host.new_grants(1)

        def is_gone():
            return grant not in (each.id for each in client.grants(limit=_ALL).items)

        return Case(op.RevokeGrant(grant), f"permissions revoke {grant}", holds=is_gone)

    yield "asks: approve and remember", lambda: decide("approve --remember session", "allow", "session")
    yield "asks: deny", lambda: decide("deny", "deny")
    yield "grants: revoke", revoke


def _ladder(host):
    client, project = host.client, host.project

    def trust():
        client.set_trust(project, False)
        return Case(op.SetTrust(project, True), "trust .", holds=lambda: client.trust().items)

    def install():
        folder, name = host.new_package()
        return Case(None, f"packages install {folder} --yes", name, lambda: client.package(name))

    def update():
        _cli(host, installing := install())
        (host.home / installing.shows / "commands/added.md").write_text("Added.")
        name, command = f"{installing.shows}:added", f"packages update {installing.shows} --yes"
        return Case(None, command, holds=lambda: client.send(op.ExpandEntry(project, name)))

    def remove():
        name = next(each.name for each in client.packages().items if each.source)

        def is_gone():
            return name not in (each.name for each in client.packages().items)

        return Case(None, f"packages remove {name}", holds=is_gone)

    yield "trust: set", trust
    yield "packages: install", install
    yield "packages: update", update
    yield "packages: remove", remove


def _automation(host):
    client = host.client

    def start_monitor():
        def has_printed():
            return client.monitor_output(client.monitors(session=session).items[0].id, 0, 60).text == "1\n"

        session = host.new_session()
        return Case(op.StartMonitor(session, "seq 1"), f"monitors start {session} 'seq 1'", "", has_printed)

    def kill_monitor():
        monitor = host.new_monitor()
        operation, command = op.KillMonitor(monitor), f"monitors kill {monitor}"
        return Case(operation, command, holds=lambda: client.monitor_output(monitor).finished)

    def send():
        def is_answered():
            return wait_until(lambda: ANSWER in str(client.messages(session).items))

        session, text = host.new_session(), host.prompt()
        return Case(op.SendIntercomMessage(session, text), f"intercom send {session} {text}", "", is_answered)

    def add():
        def is_added():
            (latest,) = client.schedules(limit=1).items
            # This keeps the home under the limit on schedules.
            return client.cancel_schedule(latest.id).prompt == text

        text = host.unique()
        command = f"schedules add '{RULE}' {text} --max-tokens {LIMITS.tokens}"
        return Case(op.CreateSchedule(host.project, text, RULE, LIMITS), command, holds=is_added)

    def fire():
        def has_answered():
            (latest,) = client.fires(host.schedule, limit=1).items
            return latest.id not in earlier and latest.text == ANSWER

        earlier = {each.id for each in client.fires(host.schedule).items}
        command = f"schedules fire {host.schedule}"
        return Case(op.FireSchedule(host.schedule), command, holds=lambda: wait_until(has_answered))

    def change(verb, operation, before, status):
        before(host.schedule)
        return Case(operation(host.schedule), f"schedules {verb} {host.schedule}", status)

    def cancel():
        schedule = host.new_schedule()
        return Case(op.CancelSchedule(schedule), f"schedules cancel {schedule}", "cancelled")

    yield "monitors: start", start_monitor
    yield "monitors: kill", kill_monitor
    yield "intercom: send", send
    yield "schedules: add", add
    yield "schedules: fire", fire
    yield "schedules: pause", lambda: change("pause", op.PauseSchedule, client.resume_schedule, "paused")
    yield "schedules: resume", lambda: change("resume", op.ResumeSchedule, client.pause_schedule, "active")
    yield "schedules: cancel", cancel


def _workflows(host):
    def ends(run):
        return op.GetWorkflowRun(run, 60)

    def start():
        prompt = host.prompt()
        operation = op.StartWorkflowRun(host.project, "fan", {"prompt": prompt})
        return Case(operation, f"workflows run fan prompt={prompt}", ANSWER, wait=ends)

    def cancel():
        run = host.client.start_workflow(host.project, "wait").id
        return Case(op.CancelWorkflowRun(run), f"workflows cancel {run}", "interrupted", wait=ends)

    resume = Case(op.ResumeWorkflowRun(host.run), f"workflows resume {host.run}", ANSWER, wait=ends)
    yield "workflows: run", start
    yield "workflows: resume, from stored steps", lambda: resume
    yield "workflows: cancel", cancel
