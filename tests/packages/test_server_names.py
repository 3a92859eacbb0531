import json

import pytest

from narya.home import Home
from narya.packages.install.versions import installed_names, remove_package
from narya.packages.installed import Packages
from tests.packages.test_install import write

OWN = {"servers": {"jot": {"command": "mine"}}}


@pytest.fixture
def home(home):
    return Home(home)


def put(home, package, content=None):
    write(home.packages / package, {".mcp.json": content or json.dumps({"jot": {"command": "run"}})})


def named(home, config=None):
    return Packages.read(home, installed_names(home)).servers(home, config)


def owners(home, config=None):
    return {name: package for package, each in named(home, config).by_package.items() for name in each}


def test_a_name_outlasts_installs_breakage_and_removals(home):
    put(home, "b")
    assert owners(home) == {"jot": "b"}
    put(home, "b", "{")
    put(home, "a")
    assert owners(home) == {"a-jot": "a"}
    put(home, "b")
    assert owners(home) == {"jot": "b", "a-jot": "a"}
    remove_package(home, "b")
    assert owners(home) == {"a-jot": "a"}
    remove_package(home, "a")
    put(home, "a")
    put(home, "c")
    assert owners(home) == {"a-jot": "a", "jot": "c"}
    put(home, "b")
    assert owners(home) == {"a-jot": "a", "b-jot": "b", "jot": "c"}


def test_a_prefix_stays_when_the_users_own_server_goes(home):
    put(home, "a")
    assert owners(home, OWN) == owners(home) == {"a-jot": "a"}


def test_a_server_whose_name_the_user_takes_is_left_out_and_not_renamed(home):
    put(home, "a")
    assert owners(home, {"servers": {"jot": {"deny": ["x"]}}}) == {"jot": "a"}
    assert owners(home, OWN) == {}
    assert '"jot" is not started' in named(home, OWN).diagnostics[0]
