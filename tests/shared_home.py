"""One home and its model for a whole package of tests, since a host's start takes longer than most of them.

A package imports `model` and `client`, and defines the `shared` fixture that they use.
"""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import narya
from narya.daemon.lifecycle import stop_host
from narya.home import Home
from tests.support import write_config


@contextmanager
def priced_home(model, ask, **providers):
    """A home in which the model has prices. Any host that was started in it is stopped at the end."""
    with tempfile.TemporaryDirectory(prefix="nt-", dir="/tmp") as folder:
        home = Path(folder).resolve() / "home"
        home.mkdir(mode=0o700)
        config = model.config()
        prices = {"input_price": 1, "output_price": 2, "context_window": 100_000}
        config["providers"]["sample"]["models"] = {"sample": prices}
        config["providers"] |= providers
        write_config(home, {}, permissions={"ask": ask}, **config)
        try:
            yield home
        finally:
            stop_host(Home(home))


@pytest.fixture
def model(shared):
    shared[1].script.clear()
    return shared[1]


@pytest.fixture
def client(shared):
    return narya.Client(shared[0])
