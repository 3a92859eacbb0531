"""Times a page of records through real hosts, with a thousand records and with a million.

    python -m tests.benchmark.records

Both logs have the same mix, and each query gets a page of the same size from both. The two hosts are asked
in turn, and the fastest answer of each counts, since other work on the machine only ever adds to a time.
Exits 1 if a ratio is over 2.
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from statistics import median

from narya.api.paging import page_of
from narya.operations import ListRecords
from narya.store.records import NewRecord
from narya.wire.codec import decode
from tests.records.filling import fill
from tests.support import background_host

SIZES = (1_000, 1_000_000)
PAGE, ROUNDS, MOST_RATIO = 20, 30, 2
SPAN_MILLISECONDS = 20 * 86_400_000
# Of each rare kind there are this many, at any size, spread over the whole log.
RARE = 10
CALL = {"tool": "git_status", "caller": "agent", "outcome": "succeeded", "durationMs": 12.5}
TYPES = {
    "any": None,
    "common": "tool-call.finished",
    "rare": "sign-in.started",
    "never": "store.recovered",
    "several": "tool-call,permission,sign-in",
}
SERVERS = {"any": None, "common": "busy", "rare": "quiet", "never": "nobody", "disjoint": "other"}
# As shares of the log, from its oldest record.
SINCE = {"any": None, "old": 0.05, "recent": 0.8, "future": 2}
CURSORS = {"none": None, "deep": 0.25}


def record(index, size, start):
    """`other` is common, and so are calls, but it has none."""
    kind, server = [("tool-call.finished", "busy"), ("tool-server.status-changed", "other")][index % 2]
    rare = [("sign-in.started", "busy"), ("sign-in.started", "quiet"), ("tool-call.finished", "quiet")]
    if 1 <= (offset := index % (size // RARE)) <= len(rare):
        kind, server = rare[offset - 1]
    return NewRecord(start + SPAN_MILLISECONDS * index // size, kind, server, {"server": server, **CALL})


def query(size, start, kind, server, since, depth):
    # Between two rare records, so that both logs have the same ones on either side.
    moment = since and datetime.fromtimestamp((start + SPAN_MILLISECONDS * (since + 0.01)) / 1000, UTC)
    cursor = depth and page_of([(int(size * depth), None)] * 2, 1).next_cursor
    return ListRecords(type=kind, server=server, since=moment, cursor=cursor, limit=PAGE)


def compare(clients, queries):
    """The size of the page, and the least milliseconds for each host."""
    pairs = list(zip(clients, queries, strict=True))
    (items,) = {len(decode(client.fetch(each))["items"]) for client, each in pairs}
    times = [[] for _ in pairs]
    for _ in range(ROUNDS):
        for (client, each), taken in zip(pairs, times, strict=True):
            began = time.perf_counter()
            client.fetch(each)
            taken.append((time.perf_counter() - began) * 1000)
    return items, *map(min, times)


def main():
    start, ratios = int(time.time() * 1000) - SPAN_MILLISECONDS, []
    with ExitStack() as stack:
        clients = []
        for size in SIZES:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nb-", dir="/tmp")))
            for first in range(0, size, 50_000):
                fill(home, [record(index, size, start) for index in range(first, min(first + 50_000, size))])
            clients.append(stack.enter_context(background_host(home, {}, records={"max_bytes": 2**30})))
        print("type      server    since     cursor    items  1,000 ms  1,000,000 ms  ratio")
        for case in product(*(choices.items() for choices in (TYPES, SERVERS, SINCE, CURSORS))):
            labels, values = zip(*case, strict=True)
            items, small, large = compare(clients, [query(size, start, *values) for size in SIZES])
            ratios.append(large / small)
            names = "".join(f"{label:10}" for label in labels)
            print(f"{names}{items:5}{small:10.2f}{large:14.2f}{ratios[-1]:7.2f}", flush=True)
    print(
        f"\n{len(ratios)} queries: the median ratio is {median(ratios):.2f}, and the worst {max(ratios):.2f}"
    )
    return max(ratios) > MOST_RATIO


if __name__ == "__main__":
    sys.exit(main())
