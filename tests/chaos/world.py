"""The servers, the config that declares them, and what every actor shares."""

import random
import socket
from contextlib import ExitStack

import trio

import narya
from narya.testing import http_sample_server, sample_server
from tests.chaos.ledger import Ledger
from tests.chaos.oauth import BY_MACHINE, BY_PERSON, Guard
from tests.gateway.agents import MODERN, OLDER
from tests.support import write_config

_TIMING = {"call_timeout": 8, "connect_timeout": 20, "ping_interval": 2}
_REMOTES = [
    {"revisions": [OLDER]},
    {"revisions": [MODERN]},
    {"revisions": [OLDER], "replies": "sse"},
    {"transport": "sse"},
]
_GUARDED = [({"revisions": [MODERN]}, BY_MACHINE), ({"revisions": [OLDER]}, BY_PERSON)]
_SCOPES = {6: "directory", 13: "directory", 15: "client"}
_LOCALS = [
    {"revisions": [OLDER]},
    {"revisions": [MODERN]},
    {"revisions": ["2024-11-05"], "serial": True},
    {"faults": {"stdout-noise"}, "page_size": 5},
    {"faults": {"exit-unless-initialize"}},
]


class World:
    def __init__(self, folder, seed, exits: ExitStack):
        self.home, self.journals, self._drafts = (folder / name for name in ("home", "journals", "drafts"))
        self.directories = [folder.resolve() / f"project-{number}" for number in range(2)]
        for each in (self.home, self.journals, self._drafts, *self.directories):
            each.mkdir(mode=0o700)
        self.client, self.ledger = narya.AsyncClient(self.home), Ledger()
        self.entries, self.remotes, self.names = {}, {}, []
        self.guards, self.abandoned_sessions = {}, []
        self.is_calm, self.ends_at = True, 0
        self._seed, self._exits, self._remote_options = seed, exits, {}

    def random_for(self, actor):
        """Each actor draws from its own, so that a seed fixes its choices whatever the others' pace."""
        return random.Random(f"{self._seed} {actor} {self.is_calm}")

    @property
    def goes_on(self):
        return trio.current_time() < self.ends_at

    def populate(self, count):
        """Every sixth server is remote. Of every sixteen, one wants OAuth and three have extra instances."""
        for number in range(count):
            name = f"s{number}"
            if number % 16 == 13:
                options, oauth = _GUARDED[len(self.guards) % len(_GUARDED)]
                self.guards[name] = Guard(self._add_remote(name, options), oauth, self._exits)
                entry = self.guards[name].entry
            elif number % 6 == 5:
                entry = self._add_remote(name, _REMOTES[number // 6 % len(_REMOTES)]).entry
            else:
                entry = self.local(name, **_LOCALS[number % len(_LOCALS)])
            self.entries[name] = entry | {"scope": _SCOPES.get(number % 16, "host")}
            self.names.append(name)
        self.save_config()

    @property
    def run_in_agents_directories(self):
        return [
            name
            for number, name in enumerate(self.names)
            if number % 16 in _SCOPES and name not in self.remotes
        ]

    def journal_of(self, name):
        return str(self.journals / f"{name}.jsonl")

    def local(self, name, **options):
        return sample_server(journal=self.journal_of(name), **options)

    def _add_remote(self, name, options):
        # While the server is dead, this keeps its port from being given to another program.
        keeper = self._exits.enter_context(socket.socket())
        keeper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        keeper.bind(("127.0.0.1", 0))
        self._remote_options[name] = options | {"port": keeper.getsockname()[1]}
        return self.start_remote(name)

    def start_remote(self, name):
        sample = http_sample_server(journal=self.journal_of(name), **self._remote_options[name])
        self.remotes[name] = self._exits.enter_context(sample)
        return self.remotes[name]

    def save_config(self):
        write_config(self._drafts, self.entries, host=_TIMING)
        (self._drafts / "config.toml").replace(self.home / "config.toml")
