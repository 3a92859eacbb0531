import logging
import os
from pathlib import Path

import pytest

from narya.config.types import Retention
from narya.events.log import EventLog
from narya.home import Home
from narya.ladder.loading import Ladders
from narya.store.opening import open_store


@pytest.fixture
def user():
    return Path(os.environ["HOME"])


@pytest.fixture
def project(scratch):
    (scratch / "project/.git").mkdir(parents=True)
    return scratch / "project"


@pytest.fixture
async def start_ladders(home):
    """Each call is what a new host would have."""
    with open_store(home / "narya.db") as store:
        events = await EventLog.load(store, Retention(), logging.Logger("test"))
        yield lambda: Ladders(Home(home), store, events, {"HOME": os.environ["HOME"]})


@pytest.fixture
async def ladders(start_ladders):
    return start_ladders()
