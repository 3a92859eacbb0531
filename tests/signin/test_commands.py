import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

import narya
from narya.errors import NoHostError
from tests.signin.loopback import consent, visit
from tests.support import NARYA, PATIENCE, run_narya, text_of, wait_until, write_config

ALLOW = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1], b'decision=allow')"
FAKE_BROWSER = shlex.join([sys.executable, "-c", ALLOW, "%s"])


@contextmanager
def started(home, *args, **options):
    with subprocess.Popen([*NARYA, "--home", home, *args], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(client, status):
    def detail():
        try:
            server = client.tool_server("tracker")
        except NoHostError:
            return None
        return server.status == status and server

    return wait_until(detail)


@contextmanager
def login(home):
    """Yields the command and the page that it printed."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with started(home, "login", "tracker", "--no-browser", **pipes) as command:
        yield command, next(line.strip() for line in command.stdout if "/authorize?" in line)


@pytest.fixture
def client(home, tracker):
    write_config(home, {"tracker": tracker.entry})
    return narya.Client(home)


def test_login_in_a_browser_then_logout_then_login_over_ssh(client, provider, home, monkeypatch):
    with started(home, "serve"):
        url = wait_for(client, "waiting-for-sign-in").sign_in_url
        shown = run_narya(home, "host", "--json")
        assert f"tracker waits for a sign-in. Run `narya login tracker`, or open:\n  {url}" in shown.stderr

        monkeypatch.setenv("BROWSER", FAKE_BROWSER)
        done = run_narya(home, "login", "tracker", stdin=subprocess.DEVNULL)
        assert (done.returncode, done.stderr) == (0, "")
        assert "Signed in. tracker is connected" in done.stdout
        assert url not in done.stdout

        done = run_narya(home, "logout", "tracker")
        assert (done.returncode, done.stdout) == (0, "Signed out of tracker.\n")
        assert not provider.refresh_tokens
        wait_for(client, "waiting-for-sign-in")

        with login(home) as (command, url):
            _, errors = command.communicate(f"{consent(url, 'deny')}\n", PATIENCE)
        assert command.returncode == 1
        assert 'Not signed in to "tracker": the sign-in was refused' in errors

        with login(home) as (command, url):
            output, errors = command.communicate(f"nonsense\n{url}\n {consent(url)} \n", PATIENCE)
        assert (command.returncode, errors.count("That did not work")) == (0, 2)
        assert "tracker is connected" in output


def test_login_says_so_when_the_server_rejects_the_new_token(client, tracker, home, monkeypatch):
    tracker.interfere = lambda _: ("", 401, {"WWW-Authenticate": "Bearer"})
    monkeypatch.setenv("BROWSER", FAKE_BROWSER)
    with_no_stdin = ["sh", "-c", 'exec "$@" <&-', "sh", *NARYA, "--home", home]
    with started(home, "serve"):
        wait_for(client, "waiting-for-sign-in")
        done = subprocess.run([*with_no_stdin, "login", "tracker"], capture_output=True, text=True)
    (error,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "does not accept the token" in error


@pytest.mark.parametrize(
    ("stop", "hangs_before"), [("SIGTERM", "headers"), ("SIGTERM", "body"), ("SIGKILL", "body")]
)
def test_a_host_that_is_stopped_in_a_hanging_refresh_ends_and_stays_signed_in(
    client, provider, home, stop, hangs_before
):
    with started(home, "serve") as host:
        assert visit(consent(wait_for(client, "waiting-for-sign-in").sign_in_url)).status == 200
        wait_for(client, "connected")
        provider.hangs_before = hangs_before
        provider.access_tokens.clear()
        client.submit_call(server="tracker", tool="echo", arguments={"text": "lost"})
        wait_until(provider.hanging.is_set)
        host.send_signal(signal.Signals[stop])
        # Left alone, the SDK would hold the host for 35 s.
        assert host.wait(15) == (0 if stop == "SIGTERM" else -signal.SIGKILL)
    provider.hangs_before = None
    with started(home, "serve"):
        wait_for(client, "connected")
        assert text_of(client.call("tracker", "echo", {"text": "back"})) == "back"
