"""Taking turns, so that whatever else the machine does falls on every contender alike."""

import math
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from time import perf_counter

from tests.benchmark.contenders import CONTENDERS, Narya
from tests.benchmark.fronts import ContenderError
from tests.benchmark.report import Report


@dataclass
class Run:
    contenders: list
    rounds: int
    seconds: float
    report: Report
    agents: list

    def briefly(self):
        """The same with a third of the rounds, for work that is long."""
        return replace(self, rounds=math.ceil(self.rounds / 3))

    def repeat(self, action, at_least=3):
        """What `action` returns each time, for the length of one turn."""
        results, deadline = [], perf_counter() + self.seconds
        while len(results) < at_least or perf_counter() < deadline:
            results.append(action())
        return results

    @contextmanager
    def started(self, servers, names=None, **options):
        """The chosen contenders by name, all running. One that did not start is there as its error."""
        with ExitStack() as stack:
            field = {}
            for name in self.contenders if names is None else names:
                field[name] = stack.enter_context(CONTENDERS[name](servers, **options))
                try:
                    field[name].start()
                except (ContenderError, ConnectionError) as error:
                    field[name] = as_failure(error)
            yield field

    def interleave(self, field, rows, measure, warm_up=1):
        """`measure(contender)` returns a figure or None for each row. The `warm_up` rounds do not count."""
        names = list(field)
        for number in range(-warm_up, self.rounds) if names else ():
            first = number % len(names)
            for name in names[first:] + names[:first]:
                if name in rows[0].failures:
                    continue
                try:
                    if isinstance(field[name], ContenderError):
                        raise field[name]
                    figures = measure(field[name])
                except (ContenderError, ConnectionError) as error:
                    for row in rows:
                        row.failures[name] = as_failure(error)
                    continue
                for row, figure in zip(rows, figures, strict=True):
                    if number >= 0 and figure is not None:
                        row.figures[name].append(figure)


def as_failure(error):
    return error if isinstance(error, ContenderError) else ContenderError("failed", error)


@contextmanager
def running_narya(servers, **options):
    with Narya(servers, **options) as narya:
        narya.start()
        yield narya


def percentile(figures, share):
    return sorted(figures)[min(int(len(figures) * share), len(figures) - 1)]
