import os
import signal

import psutil

import narya
from tests.cli.conversations.support import Shell
from tests.sessions.support import calling
from tests.support import is_running, wait_until, write_config


def test_a_person_starts_follows_and_kills_a_monitor(shell, client):
    session = client.create_session(str(shell.directory)).id
    monitor = shell.json("monitors", "start", session[:8], r"printf 'up\033]0;x\007\n'; sleep 600")["id"]
    with shell.start("monitors", "output", monitor[:8], "--follow") as follower:
        line = follower.stdout.readline()
        assert (line[:2], "\x1b" in line) == ("up", False)
        assert "running" in shell("monitors", "--session", session[:8]).stdout
        shell("monitors", "kill", monitor[:8])
        assert "A person killed it." in follower.stderr.read()


def test_nothing_outlives_a_host_that_is_killed(home, shell, model):
    write_config(home, {}, **model.config())
    model.script.extend([calling("monitor", command="touch made; echo up; sleep 600 | cat"), "Done."])
    own, client = Shell(home, shell.directory), narya.Client(home)
    session = own.json("run", "Watch.")["sessionId"]
    client.start_monitor(session, "setsid sleep 600 & echo up; sleep 600 | cat")
    assert [client.monitor_output(each.id, 0, 30).text for each in client.all_monitors()] == ["up\n"] * 2
    children = psutil.Process(host := client.host().pid).children(recursive=True)
    os.kill(host, signal.SIGKILL)
    wait_until(lambda: not any(is_running(each.pid) for each in children), 5)
    try:
        assert [each["status"] for each in own.json("monitors")] == ["killed"] * 2
    finally:
        own("stop")
