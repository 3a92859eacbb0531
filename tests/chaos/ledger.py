"""Every call that was made, what came of it, and what went wrong."""

import itertools
import json
import re
import shutil
import sys
from collections import Counter

from attrs import define

# Far beyond every wait in the host, even on a loaded machine.
ANSWER_WITHIN = 120
_PROBLEMS_SHOWN = 20
_NOT_RUN = re.compile(r"NRY-1020|not run")


@define
class Call:
    token: str
    server: str
    tool: str
    arguments: dict
    expected: str | None
    outcome: str | None = None
    # Its caller cancelled it or hung up, and so is owed no answer.
    abandoned: bool = False

    @property
    def params(self):
        return {"name": f"{self.server}__{self.tool}", "arguments": self.arguments}

    def __str__(self):
        return f"{self.token} ({self.tool} on {self.server})"


def _entries_of(journal):
    """SIGKILL can cut an entry short. A server writes it before it acts, so that message did not run."""
    with journal.open() as lines:
        for line in lines:
            if line.endswith("\n"):
                yield json.loads(line[line.rindex('{"pid":') :])


class Ledger:
    def __init__(self):
        self.calls, self.problems = [], []
        self.faults, self.readings = Counter(), Counter()
        self._numbers = itertools.count(1)

    def check(self, holds, problem):
        if not holds:
            self.problems.append(problem)

    def new_call(self, front, server, tool):
        """A call whose right answer is that of no other."""
        number = next(self._numbers)
        token, seconds, size = f"{front}/{number}", number % 20 / 10 + number / 1e9, 100_000 + number
        arguments, expected = {
            "echo": ({"text": token}, token),
            "sleep": ({"seconds": seconds, "progress_every": 0.1}, f"Slept for {seconds} s."),
            "big": ({"size": size}, "x" * size),
            "stderr": ({"text": "flood " * 100_000}, "Written."),
        }.get(tool, ({}, None))
        self.calls.append(Call(token, server, tool, arguments | {"token": token}, expected))
        return self.calls[-1]

    def new_call_from(self, front, server, directory):
        """A call whose right answer is the directory that its caller works in."""
        call = self.new_call(front, server, "about")
        call.expected = str(directory)
        return call

    def answered(self, call, reply):
        """`reply` has a `result` or an `error`, as in JSON-RPC."""
        self.check(call.outcome is None, f"{call} was answered twice")
        if "error" in reply or reply["result"].get("isError"):
            said = json.dumps(reply)
            self.check(not re.search("NRY-1000|Internal error", said), f"{call} got {said:.300}")
            call.outcome = "not run" if _NOT_RUN.search(said) else "error"
        else:
            result = reply["result"]
            text = (
                result["structuredContent"]["cwd"] if call.tool == "about" else result["content"][0]["text"]
            )
            self.check(text == call.expected, f"{call} got an answer that is not its own: {text:.80}")
            call.outcome = "result"
        # A long run would otherwise keep gigabytes.
        call.expected = None

    def audit(self, journals):
        """Compare what the callers heard with what the servers ran."""
        runs = Counter()
        for journal in journals:
            for entry in _entries_of(journal):
                if entry["message"].get("method") == "tools/call" and "refused" not in entry:
                    runs[entry["message"]["params"]["arguments"]["token"], journal.stem] += 1
        for call in self.calls:
            ran = runs.pop((call.token, call.server), 0)
            self.check(call.outcome or call.abandoned, f"{call} was never answered")
            allowed = {"result": [1], "not run": [0]}.get(call.outcome, [0, 1])
            self.check(ran in allowed, f"{call} ran {ran} times, and its outcome was: {call.outcome}")
        self.check(not runs, f"calls ran on the wrong server: {list(runs)[:5]}")

    def tallies(self):
        return {
            "Calls by front": Counter(call.token.partition("/")[0] for call in self.calls),
            "Calls by outcome": Counter(call.outcome or "abandoned" for call in self.calls),
            "Faults": self.faults,
            "Readings": self.readings,
        }

    def conclude(self, tallies, seed, folder):
        """A failed run keeps its folder."""
        for title, tally in tallies.items():
            print(
                f"{title} ({tally.total()}):", ", ".join(f"{name} {n}" for name, n in sorted(tally.items()))
            )
        if self.problems:
            print(*self.problems[:_PROBLEMS_SHOWN], sep="\n")
            sys.exit(f"FAILED with --seed {seed}: {len(self.problems)} problems. See {folder}")
        shutil.rmtree(folder)
        print("Passed.")
