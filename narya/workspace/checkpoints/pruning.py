"""Keeping the store within its bounds of age and size. These functions block."""

import os
import time
from contextlib import suppress

from narya.workspace.checkpoints import limits
from narya.workspace.checkpoints.recorder import FAILURES, Recorder
from narya.workspace.checkpoints.store import Store

# An index is dropped from memory when it has not been used for this long.
_IDLE_SECONDS = 600
# A pruned turn is remembered for longer, so that it is not mistaken for one that changed nothing.
_REMEMBERED_SECONDS = 365 * 24 * 3600
_CONTENTS_A_STEP = 5000
_PAGES_A_STEP = 2000
# A lock that is taken again at once is not handed to a thread that waits for it.
_PAUSE = 0.001
_DELETE_UNUSED = """
DELETE FROM contents WHERE digest IN (
    SELECT digest FROM contents EXCEPT SELECT digest FROM files
    EXCEPT SELECT old_digest FROM changes EXCEPT SELECT new_digest FROM changes LIMIT ?
)
"""


def prune(recorder: Recorder) -> None:
    store, now = recorder.store, time.time()
    for index in tuple(recorder.recent):
        if not index.commands and index.used < now - _IDLE_SECONDS:
            if unchecked := tuple(index.unchecked):
                # A turn has paused, and its last scan would not know what its commands changed unnoticed.
                with suppress(*FAILURES):
                    index.scan(unchecked[-1].rules)
            recorder.recent.discard(index)
            index.unload()
    with store.transaction() as database:
        database.execute("DELETE FROM turns WHERE pruned AND made < ?", [now - _REMEMBERED_SECONDS])
        rows = database.execute("SELECT made FROM turns WHERE NOT pruned UNION SELECT used FROM workspaces")
        times = sorted(moment for (moment,) in rows if moment > now - limits.KEPT_SECONDS)
    _drop_until(recorder, now - limits.KEPT_SECONDS)
    while _shrink(store) > limits.PRUNED_BYTES and times:
        oldest = len(times) // 8
        _drop_until(recorder, times[oldest])
        del times[: oldest + 1]


def _drop_until(recorder: Recorder, moment: float) -> None:
    with recorder.store.transaction() as database:
        database.execute("UPDATE turns SET pruned = 1 WHERE made <= ? AND NOT pruned", [moment])
        database.execute("DELETE FROM changes WHERE turn IN (SELECT number FROM turns WHERE pruned)")
        old = database.execute("SELECT id, root FROM workspaces WHERE used <= ?", [moment]).fetchall()
    for number, root in old:
        index = recorder.index(os.fsdecode(root))
        with index.locked():
            if not index.commands:
                index.unload()
                with recorder.store.transaction() as database:
                    database.execute("DELETE FROM files WHERE workspace = ?", [number])
                    database.execute("DELETE FROM workspaces WHERE id = ?", [number])


def _shrink(store: Store) -> int:
    """Delete the contents that nothing refers to, and return the store's size.

    It goes in steps, between which running turns can use the store.
    """
    while True:
        with store.transaction() as database:
            if database.execute(_DELETE_UNUSED, [_CONTENTS_A_STEP]).rowcount < _CONTENTS_A_STEP:
                break
        time.sleep(_PAUSE)
    while True:
        with store.transaction() as database:
            # This commits. `execute` would free one page only.
            database.executescript(f"PRAGMA incremental_vacuum({_PAGES_A_STEP})")
            if not database.execute("PRAGMA freelist_count").fetchone()[0]:
                database.executescript("PRAGMA wal_checkpoint(TRUNCATE)")
                return store.size()
        time.sleep(_PAUSE)
