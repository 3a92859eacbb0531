import os

import pytest

from narya.config.loading import parse_variables
from narya.config.saved_variables import save_variable
from narya.errors import NaryaError
from narya.home import Home
from narya.testing import sample_model
from tests.cli.conversations.support import Shell
from tests.support import write_config

KEY = "made-up-key-1234"


def test_each_error_of_a_first_run_names_the_next_command(home, scratch):
    shell = Shell(home, scratch)
    with sample_model(["Hello."], api_key=KEY) as model:
        write_config(home, {}, providers={"mine": model.provider() | {"api_key": "${MY_KEY}"}})
        (home / "config.toml").write_text(
            "# My comment\n[sessions]\n# Another\n" + (home / "config.toml").read_text()
        )
        assert "narya models --default" in shell("run", "Hi", code=1).stderr
        assert "narya providers key" in shell("models").stderr
        assert "narya providers key mine" in shell("models", "--default", "mine/sample").stderr
        assert "narya providers key mine" in shell("run", "Hi", code=1).stderr
        assert shell.json("sessions") == []

        assert KEY not in shell("providers", "key", "mine", KEY, code=2).stderr
        shell("providers", "key", "mine", piped="two\nlines", code=1)
        shell("providers", "key", "mine", piped="a-wrong-key\n")
        assert "narya providers key mine" in shell("models").stderr
        with shell.at_terminal("providers", "key", "mine") as terminal:
            terminal.wait_for("The key for mine")
            terminal.type(KEY + "\n")
            assert KEY not in terminal.ends()
        assert shell("run", "Hi").stdout == "Hello.\n"
        assert "mine/sample" in shell("models", "mine").stdout
    assert "MY_KEY in .env" in shell("providers").stdout
    assert {"# My comment", "# Another"} < set((home / "config.toml").read_text().splitlines())


@pytest.mark.parametrize("value", ["plain", "it's \\ #${x}\\"])
def test_saving_a_variable_keeps_the_other_lines_and_a_link(home, scratch, value):
    (real := scratch / "real").write_text('# A comment\nA="two\nK=lines"\n\nexport K=old\nB=last')
    (home / ".env").symlink_to(real)
    for name in ("K", "NEW"):
        save_variable(Home(home), name, value)
    assert real.read_text().startswith('# A comment\nA="two\nK=lines"\n\nexport K=')
    assert parse_variables(real.read_text())[0] == {
        "A": "two\nK=lines",
        "K": value,
        "B": "last",
        "NEW": value,
    }
    assert real.stat().st_mode & 0o777 == 0o600


def test_a_pipe_in_the_place_of_the_variables_is_not_replaced(home):
    os.mkfifo(home / ".env")
    with pytest.raises(NaryaError, match="no plain file"):
        save_variable(Home(home), "K", "value")
