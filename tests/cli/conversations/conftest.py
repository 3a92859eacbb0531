import tempfile
from pathlib import Path

import pytest

import narya
from narya.daemon.lifecycle import stop_host
from narya.home import Home
from narya.testing import sample_model
from tests.cli.conversations.support import Shell
from tests.support import write_config


@pytest.fixture(scope="package")
def shared():
    """One host and its model for all of these tests, since a start takes longer than most of them."""
    with tempfile.TemporaryDirectory(prefix="nt-", dir="/tmp") as folder, sample_model() as model:
        home = Path(folder).resolve() / "home"
        home.mkdir(mode=0o700)
        config = model.config()
        prices = {"input_price": 1, "output_price": 2, "context_window": 100_000}
        config["providers"]["sample"]["models"] = {"sample": prices}
        config["providers"]["keyless"] = model.provider() | {"api_key": "${KEYLESS_KEY}"}
        write_config(home, {}, permissions={"ask": ["read(*.asked)"]}, **config)
        try:
            Shell(home, folder)("start")
            yield home, model
        finally:
            stop_host(Home(home))


@pytest.fixture
def model(shared):
    shared[1].script.clear()
    return shared[1]


@pytest.fixture
def client(shared):
    return narya.Client(shared[0])


@pytest.fixture
def shell(shared, scratch):
    """In a directory of the test's own."""
    (scratch / "work").mkdir()
    for name in ("notes.txt", "notes.asked"):
        (scratch / "work" / name).write_text("The door is green.\n```\n")
    return Shell(shared[0], scratch / "work")
