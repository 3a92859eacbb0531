import tempfile
from pathlib import Path

import pytest

import narya
from narya.daemon.lifecycle import stop_host
from narya.home import Home
from narya.testing import sample_model
from tests.support import write_config


@pytest.fixture(scope="package")
def shared():
    """One home and its model for all of these tests. The first client starts the host."""
    with tempfile.TemporaryDirectory(prefix="nt-", dir="/tmp") as folder, sample_model() as model:
        home = Path(folder).resolve() / "home"
        home.mkdir(mode=0o700)
        config = model.config()
        prices = {"input_price": 1, "output_price": 2, "context_window": 100_000}
        config["providers"]["sample"]["models"] = {"sample": prices}
        write_config(home, {}, permissions={"ask": ["bash(echo asked*)", "edit(*.asked)"]}, **config)
        try:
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
def work(scratch):
    (scratch / "work").mkdir()
    (scratch / "work" / "notes.txt").write_text("The door is green.\n")
    return scratch / "work"


@pytest.fixture
def place(shared, work):
    """The first arguments of `chat`."""
    return shared[0], work
