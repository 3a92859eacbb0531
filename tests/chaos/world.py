"""The servers, the config that declares them, and what every actor shares."""

import random
from contextlib import ExitStack

import trio

import narya
from narya.testing import http_sample_server, sample_server
from tests.chaos.ledger import Ledger
from tests.gateway.agents import MODERN, OLDER
from tests.support import write_config

_TIMING = {"call_timeout": 8, "connect_timeout": 20, "ping_interval": 2}
_REMOTES = [
    {"revisions": [OLDER]},
    {"revisions": [MODERN]},
    {"revisions": [OLDER], "replies": "sse"},
    {"transport": "sse"},
]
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
        for each in (self.home, self.journals, self._drafts):
            each.mkdir(mode=0o700)
        self.client, self.ledger = narya.AsyncClient(self.home), Ledger()
        self.entries, self.remotes, self.names = {}, {}, []
        self.is_calm, self.ends_at = True, 0
        self._seed, self._exits, self._remote_options = seed, exits, {}

    def random_for(self, actor):
        """Each actor draws from its own, so that a seed fixes its choices whatever the others' pace."""
        return random.Random(f"{self._seed} {actor} {self.is_calm}")

    @property
    def goes_on(self):
        return trio.current_time() < self.ends_at

    def populate(self, count):
        """Every sixth server is remote, and every sixteenth has an instance for each agent."""
        for number in range(count):
            name = f"s{number}"
            if number % 6 == 5:
                self._remote_options[name] = _REMOTES[len(self.remotes) % len(_REMOTES)]
                self.start_remote(name)
                self.entries[name] = self.remotes[name].entry
            else:
                scope = "client" if number % 16 == 15 else "host"
                self.entries[name] = self.local(name, **_LOCALS[number % len(_LOCALS)]) | {"scope": scope}
            self.names.append(name)
        self.save_config()

    def journal_of(self, name):
        return str(self.journals / f"{name}.jsonl")

    def local(self, name, **options):
        return sample_server(journal=self.journal_of(name), **options)

    def start_remote(self, name):
        port = self.remotes[name].port if name in self.remotes else 0
        sample = http_sample_server(port=port, journal=self.journal_of(name), **self._remote_options[name])
        self.remotes[name] = self._exits.enter_context(sample)

    def save_config(self):
        write_config(self._drafts, self.entries, host=_TIMING)
        (self._drafts / "config.toml").replace(self.home / "config.toml")
