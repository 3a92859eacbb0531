import subprocess

from narya.testing import sample_server
from tests.support import NARYA, background_host, run_narya, wait_until


def test_json_arguments_reach_the_host_digit_for_digit(home):
    arguments = '{"amount":12345678901234567890.10,"tiny":1e-999}'
    with background_host(home, {"a": sample_server() | {"ask": ["mirror"]}}) as client:
        command = [*NARYA, "--home", home, "call", "a", "mirror", "--args", arguments]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL):
            (ask,) = wait_until(lambda: client.permissions().items)
            held = run_narya(home, "permissions", "--json").stdout
            client.decide(ask.id, "deny")
    assert arguments in held
