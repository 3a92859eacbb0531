import signal

from tests.automation.test_workflows import save
from tests.sessions.support import held
from tests.support import wait_until


def test_a_person_runs_interrupts_and_resumes_a_workflow(shell, model, client):
    save(shell.directory, "return [await flow.agent('Hi \\x1b]0;x\\x07'), n + 1, name]", "n=0, name=''")
    client.set_trust(str(shell.directory), True)
    assert "[n=] [name=]" in shell("workflows").stdout
    assert "inputs.n" in shell("workflows", "run", "w", "n=many", code=1).stderr
    model.script.append(reply := held())
    with shell.start("workflows", "run", "w", "n=2", "name=7") as process:
        wait_until(lambda: not model.script)
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), "workflows resume" in process.stderr.read()) == (130, True)
    reply.hold.set()
    start = shell.json("workflows", "runs")[0]["id"][:8]
    model.script.append("Hello.")
    ended = shell("workflows", "resume", start)
    assert "".join(ended.stdout.split()) == '["Hello.",3,"7"]'
    assert "completed  agent: Hi" in ended.stderr
    assert "\x1b" not in ended.stderr + shell("workflows", "show", start).stdout
