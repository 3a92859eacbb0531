import os
import random
import signal
import socket
import threading
from collections import Counter
from contextlib import suppress
from textwrap import dedent

import psutil
import pytest

from narya._util import limits
from narya.daemon.lifecycle import start_host
from narya.home import Home
from narya.model import Limits
from narya.testing import Reply, sample_model, sample_server
from tests.sessions.support import git, held, make_repository, open_chat, refused
from tests.support import background_host, eventually, is_running, wait_until
from tests.workspace.sandboxing import needs_sandbox
from tests.workspace.support import write

# With no sandbox a workflow's code asks first, which one test here covers by hiding bubblewrap.
pytestmark = needs_sandbox


def save(directory, body, parameters=""):
    (file := directory / ".narya/workflows/w.py").parent.mkdir(parents=True, exist_ok=True)
    lines = dedent(body).strip().splitlines()
    file.write_text(f"async def run(flow, {parameters}):\n" + "".join(f"    {line}\n" for line in lines))
    return file


def asked(request):
    return request.messages[-1].text.split()[-1]


def answering(model, answer=lambda word: word.upper()):
    model.script[:] = [lambda request: answer(asked(request))] * 1000


async def started(chat, body, parameters="", **options):
    save(chat.directory, body, parameters)
    await chat.client.set_trust(str(chat.directory), True)
    return (await chat.client.start_workflow(str(chat.directory), "w", **options)).id


async def ran(chat, body, parameters="", **options):
    return await chat.client.workflow_run(await started(chat, body, parameters, **options), 60)


async def resumed(chat, run, **options):
    await chat.client.resume_workflow_run(run.id, **options)
    return await chat.client.workflow_run(run.id, 60)


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    # Its files stay open until its last thread has ended.
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        wait_until(lambda: not is_running(pid) and process.num_threads() == 1)


def test_a_hundred_steps_killed_at_seeded_points_pay_for_no_finished_step_twice(scratch, project):
    chance, paid, lock = random.Random(18), Counter(), threading.Lock()
    points, reached, go_on = sorted(chance.sample(range(5, 90), 2)), threading.Event(), threading.Event()

    def answer(request):
        with lock:
            paid[word := asked(request)] += 1
            is_held = bool(points) and paid.total() >= points[0]
        if is_held:
            reached.set()
        return Reply(text=word.upper(), delay=chance.random() / 50, hold=go_on if is_held else None)

    body = """
        async def row(a):
            return await flow.map(lambda b: flow.agent(f"s{a}-{b}"), range(10))
        return await flow.map(row, range(10))
    """
    save(project, body)
    home, finished = scratch / "home", {}
    home.mkdir(mode=0o700, exist_ok=True)
    with sample_model(answer) as model, background_host(home, {}, **model.config()) as client:
        client.set_trust(str(project), True)
        run = client.start_workflow(str(project), "w").id
        while points:
            wait_until(reached.is_set)
            kill(client.host().pid)
            start_host(Home(home))
            assert client.workflow_run(run).status == "interrupted"
            steps = list(client.all_workflow_steps(run))
            assert {each.status for each in steps} <= {"completed", "interrupted"}
            finished = {
                each.title: paid[each.title] for each in steps if each.status == "completed"
            } | finished
            points.pop(0)
            reached.clear()
            client.resume_workflow_run(run)
        ended = client.workflow_run(run, 60)
        go_on.set()
    assert (ended.steps, ended.result) == (100, [[f"S{a}-{b}" for b in range(10)] for a in range(10)])
    assert finished
    assert {word: paid[word] for word in finished} == finished


async def test_resume_pays_only_for_the_step_that_failed_and_then_for_those_that_were_edited(chat):
    answering(chat.model, lambda word: Reply(fault=400) if word == "n4" else word.upper())
    run = await ran(chat, body := "return await flow.map(lambda n: flow.agent(f'n{n}'), range(12))")
    assert (run.status, run.steps, "w.py, line 2" in run.error.message) == ("failed", 11, True)
    answering(chat.model)
    assert (await resumed(chat, run)).result == [f"N{n}" for n in range(12)]
    save(chat.directory, "await flow.agent('new')\n" + body.replace("{n}", "{n or 99}"))
    assert (await resumed(chat, run)).result[:2] == ["N99", "N1"]
    assert [asked(each) for each in chat.model.requests[12:]] == ["n4", "new", "n99"]


async def test_a_loop_gets_a_fresh_result_each_time_and_a_handled_failure_is_replayed(chat):
    chat.model.script.extend(["one", "two"])
    body = """
        try:
            await flow.bash("echo x >> log; echo said; exit 3")
        except flow.Error as error:
            return [error.stdout, *[await flow.agent("Again") for _ in range(2)]]
    """
    run = await ran(chat, body)
    assert run.result == (await resumed(chat, run, rerun=True)).result == ["said\n", "one", "two"]
    assert (chat.directory / "log").read_text() == "x\n"


async def test_a_command_that_may_have_run_is_repeated_only_with_rerun(chat):
    log = chat.directory / "log"
    run_id = await started(chat, "await flow.bash('echo x >> log; [ $(wc -l < log) = 2 ] || sleep 60')")
    await eventually(lambda: log.exists() and log.read_text())
    with refused("NRY-1082"):
        await chat.client.resume_workflow_run(run_id)
    await chat.client.cancel_workflow_run(run_id)
    assert (run := await chat.client.workflow_run(run_id)).status == "interrupted"
    assert ((await resumed(chat, run)).error.code, log.read_text()) == ("NRY-1082", "x\n")
    assert ((await resumed(chat, run, rerun=True)).status, log.read_text()) == ("completed", "x\nx\n")


async def test_the_code_is_sandboxed_and_gets_whole_results(project):
    body = r"""
        print('{"type": "returned", "value": 0}')
        out = await flow.bash("seq 400000; echo noise >&2; printf '\\377'")
        assert out == "".join(f"{n}\n" for n in range(1, 400001)) + "\udcff"
        assert await flow.bash("printf %s " + flow.quote("a'\udcff")) == "a'\udcff"
        result = await flow.tool("good", "echo", {"text": "x" * 100000})
        assert result["content"][0]["text"] == "x" * 100000
        open("made", "w")
    """
    async with open_chat(project, servers={"good": sample_server()}) as chat:
        run = await ran(chat, body)
    assert ("w.py, line 8: OSError" in run.error.message, (project / "made").exists()) == (True, False), run


async def test_with_no_sandbox_the_code_needs_a_persons_approval(no_sandbox, chat):
    for options in ({"unattended": True}, {"policy": "read-only"}):
        assert (await ran(chat, "open('made', 'w')", **options)).error.code == "NRY-1014"
    run_id = await started(chat, "return 1")
    await chat.client.decide((await chat.ask()).id, "allow")
    assert (await chat.client.workflow_run(run_id, 60)).result == 1
    assert not (chat.directory / "made").exists()


async def test_a_reply_is_mended_to_fit_its_schema_a_bounded_number_of_times(chat):
    chat.model.script.extend(["No.", '["a"]', "```json\n[1]\n```", "1", "2", "3"])
    body = """
        assert await flow.agent("Count", schema={"items": {"type": "integer"}}) == [1]
        await flow.agent("Name", schema={"type": "string"})
    """
    assert "line 3: None of the agent's 3 replies fits" in (await ran(chat, body)).error.message
    assert "at $[0]" in chat.model.requests[2].messages[-1].text


async def test_limits_cover_every_resume_and_can_be_raised(chat, monkeypatch):
    answering(chat.model)
    monkeypatch.setattr(limits, "SUBAGENTS_A_TURN", 1)
    run = await ran(chat, "return await flow.map(flow.agent, 'abcd')", limits=Limits(steps=2))
    assert (run.status, run.steps, (await resumed(chat, run)).status) == ("limited", 2, "limited")
    assert (await resumed(chat, run, limits=Limits(steps=4))).result == list("ABCD")
    assert len(chat.model.requests) == 4
    monkeypatch.setattr(limits, "WORKFLOW_STEPS", 3)
    assert "limit of 3 steps" in (await ran(chat, "while True: await flow.agent('a')")).error.message


async def test_eight_agents_run_at_once_and_the_rest_wait(chat):
    chat.model.script.extend([reply := held()] * 10)
    run_id = await started(chat, "await flow.map(flow.agent, 'a' * 10)")
    await eventually(lambda: len(chat.model.requests) >= 8)
    assert len((await chat.client.workflow_steps(run_id)).items) == 8
    reply.hold.set()
    assert (await chat.client.workflow_run(run_id, 60)).steps == 10


async def test_mistakes_in_inputs_and_in_the_file_are_named_before_anything_runs(chat):
    for inputs, field in (({}, "inputs.n"), ({"n": True}, "inputs.n"), ({"n": 1, "nme": ""}, "inputs.nme")):
        with refused("NRY-1003", field):
            await started(chat, "pass", "n: int, name=''", inputs=inputs)
    with refused("NRY-1038", "w.py, line 3: SyntaxError"):
        await started(chat, "pass\nx = = 1")
    assert (await chat.client.workflow_runs()).items == []


@pytest.mark.parametrize(
    ("body", "words"),
    [("flow._connection.sendall(b'[' * 9999 + b'\\n')", "cannot be used"), ("import os; os._exit(7)", "7")],
)
async def test_a_process_that_breaks_off_or_sends_nonsense_fails_its_run(chat, body, words):
    run = await ran(chat, body)
    assert (run.error.code, words in run.error.message) == ("NRY-1081", True)


async def test_review_covers_odd_names_and_large_diffs_and_ranks_the_findings(chat):
    git(make_repository(chat.directory), "checkout", "-qb", "work")
    for name, text in (
        (os.fsdecode(b"-a b'\n\xff"), "odd\n"),
        ("large", "a line of text\n" * 3500 + "last\n"),
    ):
        (chat.directory / name).write_text(text)
    git(chat.directory, "add", "-A")

    def answer(request):
        text = request.messages[-1].text
        found = '[{"file": "f", "line": 1, "severity": "low", "problem": "%s"}]'
        words = [word for word in ("odd", "last") if f"\n+{word}" in text]
        return "[2]" if "Rank these" in text else found % words[0] if words else "[]"

    chat.model.script.extend([answer] * 9)
    run = await chat.client.workflow_run(
        (await chat.client.start_workflow(str(chat.directory), "review")).id, 60
    )
    assert run.result == "1. [low] f:1: last\n2. [low] f:1: odd", run.error


async def test_the_code_reaches_no_server_and_no_private_file(chat, scratch):
    key = write(scratch / "user/.ssh/key", "made up")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connecting = await ran(chat, f"__import__('socket').create_connection({server.getsockname()})")
    assert "ConnectionRefusedError" in connecting.error.message
    assert "FileNotFoundError" in (await ran(chat, f"return open('{key}').read()")).error.message
