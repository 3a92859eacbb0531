"""A turn whose disk fills up. It is a program, since it needs a small file system mounted at its home."""

import errno
import os
import signal
import sys
import threading
from itertools import count
from pathlib import Path

import pytest

from narya.testing import Call, Reply, sample_model, sample_server
from tests.support import PATIENCE, background_host, is_running, received, run_narya, wait_until


def fill(path):
    with path.open("wb", buffering=0) as file, pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        file.writelines(bytes(4096) for _ in count())


def main(home, scratch, ending):
    journal, serials = scratch / "journal", count()
    has_called, is_full = threading.Event(), threading.Event()

    def script(request):
        """It calls for ever, since the store may have some room left inside its own files."""
        if "Just answer." in request.messages[-1].text:
            return "Going on."
        if request.messages[-1].role == "tool":
            has_called.set()
        call = Call("s__echo", {"text": str(next(serials))})
        return Reply(text="One moment.", calls=[call], hold=is_full if has_called.is_set() else None)

    servers = {"s": sample_server(journal=journal) | {"allow": ["echo"]}}
    with sample_model(script) as model:
        config = {"providers.sample": model.provider()}
        with background_host(home, servers, **config) as client:
            session = client.create_session(str(scratch / "project"), "sample/sample").id
            turn = client.submit_message(session, "Work.").turn_id
            assert has_called.wait(PATIENCE)
            fill(home / "filler")
            is_full.set()
            ended = client.turn(turn, PATIENCE)
            assert (ended.status, ended.error.code) == ("failed", "NRY-0012"), ended
            ran = [entry["message"]["params"]["arguments"] for entry in received(journal, "tools/call")]

            if ending == "crash":
                os.kill(pid := client.host().pid, signal.SIGKILL)
                wait_until(lambda: not is_running(pid))
            (home / "filler").unlink()
            assert run_narya(home, "start").returncode == 0
            wait_until(lambda: list(client.all_records(type="turn.finished")))
            assert client.run(session, "Just answer.").text == "Going on."
            parts = [part for message in client.all_messages(session) for part in message.parts]

    stored = [part.arguments for part in parts if part.type == "tool-call"]
    assert ran, "no call ran while there was room"
    assert ran == stored[: len(ran)], (ran, stored)
    assert len(received(journal, "tools/call")) == len(ran) < next(serials)
    assert model.refusals == []


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
