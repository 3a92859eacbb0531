"""The host as a process of its own, which answers SIGUSR1 with what only it can count."""

import gc
import json
import logging
import re
import signal
import sys
from unittest.mock import patch

import trio

from narya.events import deltas
from narya.home import Home
from narya.host.background import run_host

# In place of 30 minutes, so that the host ends the abandoned sessions itself, before the last census.
_IDLE_SESSION_SECONDS = 20
# In place of 5 minutes, so that conversations are unloaded and loaded again during a run.
_IDLE_CONVERSATION_SECONDS = 8


def names_below(task):
    # An address in a name differs from one host to the next.
    yield re.sub(r" at 0x\w+", "", task.name)
    for nursery in task.child_nurseries:
        for child in nursery.child_tasks:
            yield from names_below(child)


def drop_kept_deltas():
    """They are kept up to a limit that takes minutes to reach, which would look like a leak."""
    with patch.object(deltas, "_KEPT_CHARACTERS", 0):
        for each in gc.get_objects():
            if type(each) is deltas.Deltas:
                each._trim()


async def answer_signals():
    with trio.open_signal_receiver(signal.SIGUSR1) as signals:
        print("ready", flush=True)
        async for _ in signals:
            drop_kept_deltas()
            gc.collect()
            tasks = list(names_below(trio.lowlevel.current_root_task()))
            print(json.dumps({"tasks": tasks, "blocks": sys.getallocatedblocks()}), flush=True)


if __name__ == "__main__":
    patch("narya.gateway.http.sessions.IDLE_SECONDS", _IDLE_SESSION_SECONDS).start()
    patch("narya.sessions.sessions.IDLE_SECONDS", _IDLE_CONVERSATION_SECONDS).start()
    run_host(
        Home(sys.argv[1]),
        lambda environment, _: (dict(environment), []),
        stderr_level=logging.ERROR,
        on_ready=lambda: trio.lowlevel.spawn_system_task(answer_signals),
    )
