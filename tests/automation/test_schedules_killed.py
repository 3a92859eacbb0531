import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import narya
from narya.daemon.lifecycle import is_listening
from narya.errors import NaryaError
from narya.home import Home
from narya.model import Limits
from narya.testing import sample_model
from tests.sessions.support import calling, config_for, held, make_repository
from tests.support import NARYA, wait_until, write_config


@contextmanager
def host_until_sigkill(home, path):
    with subprocess.Popen([*NARYA, "--home", home, "serve"], env=os.environ | {"PATH": path}) as host:
        try:
            wait_until(lambda: is_listening(Home(home)))
            yield narya.Client(home)
        finally:
            host.kill()


def due_at_once(client, directory, **options):
    def accepted():
        """On a loaded machine the time may have passed before the host reads it."""
        rule = (datetime.now(UTC) + timedelta(seconds=0.5)).isoformat()
        with suppress(NaryaError):
            return client.create_schedule(
                str(directory),
                prompt="Go.",
                rule=rule,
                limits=Limits(tokens=10**6),
                timezone="UTC",
                **options,
            )

    return wait_until(accepted)


def test_a_killed_host_repeats_neither_a_fire_that_was_starting_nor_one_that_ran(home, project, scratch):
    make_repository(project)
    reached, stuck_git = scratch / "reached", scratch / "bin/git"
    stuck_git.parent.mkdir()
    stuck_git.write_text(
        f'#!/bin/sh\ncase "$*" in *"worktree add"*) touch {reached}; exec sleep 60;; esac\n'
        f'exec {shutil.which("git")} "$@"\n'
    )
    stuck_git.chmod(0o700)
    with sample_model([held()]) as model:
        write_config(home, {}, **config_for(model))
        with host_until_sigkill(home, f"{stuck_git.parent}:{os.environ['PATH']}") as client:
            starting, running = due_at_once(client, project), due_at_once(client, project, worktree=False)
            wait_until(lambda: reached.exists() and model.requests)
        with host_until_sigkill(home, os.environ["PATH"]) as client:
            wait_until(lambda: all(each.last_fire.finished_at for each in client.schedules().items))
            assert [each.status for each in client.schedules().items] == ["finished"] * 2
            (lost,), (cut,) = client.fires(starting.id).items, client.fires(running.id).items
    assert (lost.status, lost.session_id, "not tried again" in lost.reason) == ("interrupted", None, True)
    assert (cut.status, cut.session_id, len(model.requests)) == ("interrupted", cut.id, 1)
    assert list(home.glob("worktrees/*")) == []


def test_a_prompt_that_a_kill_caught_before_its_delivery_is_stored_once(home, project, scratch):
    reached = scratch / "reached"
    setup = f"test -e {reached} || {{ touch {reached}; sleep 60; }}"
    with sample_model(["Going on."]) as model:
        write_config(home, {}, **config_for(model))
        with host_until_sigkill(home, os.environ["PATH"]) as client:
            schedule = due_at_once(client, make_repository(project), setup=setup)
            wait_until(reached.exists)
        with host_until_sigkill(home, os.environ["PATH"]) as client:
            wait_until(lambda: client.fires(schedule.id).items[0].finished_at)
            session = client.fires(schedule.id).items[0].session_id
            assert client.run(session, "Go on.").status == "completed"
            assert [each.origin for each in client.messages(session).items] == ["schedule", "person", "model"]


def test_the_steps_of_a_killed_turn_that_nobody_typed_still_count(home, project):
    with sample_model([calling("read", path="."), held()]) as model:
        write_config(home, {}, **config_for(model))
        with host_until_sigkill(home, os.environ["PATH"]) as client:
            session = client.create_session(str(project)).id
            client.send_intercom(session, "Look.")
            wait_until(lambda: len(model.requests) == 2)
        with host_until_sigkill(home, os.environ["PATH"]) as client:
            assert client.session(session).unprompted.steps == 1
