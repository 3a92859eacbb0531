"""Figures, and the Markdown tables of their medians."""

import os
import platform
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import psutil

from narya._util.text import count
from narya.version import VERSION
from tests.benchmark.contenders import PEERS
from tests.benchmark.installed import version_of


@dataclass
class Row:
    """A ratio is Narya's median over that of `against`, which is by default the best peer."""

    work: str
    at_most: float | None = None
    at_least: float | None = None
    against: str | None = None
    peers: tuple = tuple(PEERS)
    figures: dict = field(default_factory=lambda: defaultdict(list))
    failures: dict = field(default_factory=dict)

    def add(self, **figures):
        for column, figure in figures.items():
            self.figures[column].append(figure)

    def medians(self):
        return {name: median(each) for name, each in self.figures.items() if name not in self.failures}

    def verdict(self):
        """The ratio, the target, and whether it is met."""
        medians = self.medians()
        target = f"≥ {self.at_least:g}" if self.at_least else f"≤ {self.at_most:.3g}" if self.at_most else ""
        rivals = [name for name in ([self.against] if self.against else self.peers) if name in medians]
        if "narya" not in medians or not rivals:
            return "", target, ""
        best = (max if self.at_least else min)(rivals, key=medians.get)
        if medians[best] <= 0:
            return "lost in noise", target, ""
        ratio = medians["narya"] / medians[best]
        is_met = ratio >= self.at_least if self.at_least else ratio <= (self.at_most or 0)
        shown = f"{ratio:.2f}" + (f" of {best}" if best in self.peers else "")
        return shown, target, target and ("yes" if is_met else "**no**")


class Report:
    def __init__(self, contenders, agents):
        self._contenders, self._agent_hosts, self.agents = contenders, agents, {}
        self._compared, self._limits, self._features = {}, {}, {}

    def compared(self, work, **target):
        return self._compared.setdefault(work, Row(work, **target))

    def limit(self, work, at_most=None):
        """A row for Narya alone, with the columns `narya` and `baseline`."""
        return self._limits.setdefault(work, Row(work, at_most, against="baseline"))

    def feature(self, work):
        return self._features.setdefault(work, Row(work))

    def _contested(self):
        return [*self._compared.values(), *self.agents.values()]

    def narya_failed(self):
        return any("narya" in row.failures for row in self._contested())

    def markdown(self, rounds):
        interfaces = [
            f"{each} {size}" for each in ("CLI", "API", "MCP", "Python") for size in ("small", "large")
        ]
        notes = {
            f"- {name}, {failure.verdict}: `{failure.detail.replace('`', '')}`": None
            for row in self._contested()
            for name, failure in row.failures.items()
        }
        parts = [
            self._setting(rounds),
            _table("Against the peers", self._compared, self._contenders),
            _table("Against the agent hosts", self.agents, self._agent_hosts),
            "\n".join(notes),
            _table("Against the limit", self._limits, ["narya", "baseline"]),
            _table("Feature, ms", self._features, interfaces, is_judged=False),
        ]
        return "\n\n".join(filter(None, parts))

    def _setting(self, rounds):
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        ran = {name for row in self._contested() for name in row.figures}
        peers = [name for name in (*PEERS, *self._agent_hosts) if name in ran - {"narya"}]
        versions = [f"Narya {VERSION}", *(f"{name} {version_of(name)}" for name in peers)]
        cores, gibibytes = len(os.sched_getaffinity(0)), psutil.virtual_memory().total / 2**30
        return (
            f"Medians of {count(rounds, 'interleaved round')} on {count(cores, 'core')} "
            f"({model[1] if model else platform.machine()}), {gibibytes:.0f} GiB, "
            f"{platform.system()}, Python {platform.python_version()}.\n{', '.join(versions)}."
        )


def _table(title, rows, columns, is_judged=True):
    header = [title, *columns, *(["Ratio", "Target", "Met"] if is_judged else [])]
    lines = [header, ["---"] * len(header)]
    for row in rows.values():
        cells = {
            name: f"{each:,.0f}" if each >= 100 else f"{each:.3g}" for name, each in row.medians().items()
        }
        cells |= {name: failure.verdict for name, failure in row.failures.items()}
        lines.append(
            [row.work, *(cells.get(name, "") for name in columns), *(row.verdict() if is_judged else [])]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""
