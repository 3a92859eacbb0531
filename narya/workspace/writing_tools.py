"""The calls of `edit` and `write`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import trio
from attrs import frozen

from narya._util.text import one_line
from narya.permissions.locations import Location, is_within
from narya.permissions.policy import Policy
from narya.permissions.verdicts import Verdict
from narya.workspace.blocking import in_thread
from narya.workspace.calls import Judged, Request, failing
from narya.workspace.definitions import EDIT
from narya.workspace.diffs import unified_diff
from narya.workspace.editing import Change, plan_edit, plan_write
from narya.workspace.reading import why_missing
from narya.workspace.results import Block, ToolError, text_block
from narya.workspace.saving import save_file
from narya.workspace.seen import CHANGED, SeenFiles
from narya.workspace.shell import Shell
from narya.workspace.undo_guard import UndoGuard

# Unless a person is asked about it, a larger change is not worth the time of a diff.
_LARGEST_COMPARED = 2 * 1024 * 1024


@frozen
class WritingTools:
    policy: Policy
    seen: SeenFiles
    guard: UndoGuard
    shell: Shell

    async def judge(self, request: Request) -> Judged:
        verdict, change = await in_thread(self._plan_unless_denied, request)
        if change is None:
            return failing(request.tool, verdict)
        if change.new == change.old:
            return Judged(
                request.tool, self.policy.permits, partial(_answer, "The file has that content already.")
            )
        verdict = await self.guard.with_question(self.policy.name, verdict, change.real_path)
        is_wanted = verdict.decision == "ask" or len(change.new) + len(change.old or b"") <= _LARGEST_COMPARED
        diff = await in_thread(self._diff, change) if is_wanted else None
        return Judged(request.tool, verdict, partial(self._run, request, change), diff=diff)

    def _plan_unless_denied(self, request: Request) -> tuple[Verdict, Change | None]:
        location = self.policy.locate(request.arguments["path"])
        verdict = self.policy.for_write(request.tool.name, location)
        with _explained(request):
            return verdict, None if verdict.decision == "deny" else self._plan(request, location)

    def _plan(self, request: Request, location: Location) -> Change:
        # This comes first, so that a failed match quotes nothing of a file that the model may not read.
        stamp, given = self.seen.check(location.real), request.arguments
        if request.tool is not EDIT:
            change = plan_write(location.real, given["content"])
        elif stamp is None:
            raise ToolError(
                f"There is no such file: {why_missing(location, self.policy)}, or write to make one."
            )
        else:
            change = plan_edit(
                location.real, given["old_string"], given["new_string"], given.get("replace_all", False)
            )
        if change.expected != stamp:
            raise ToolError(CHANGED)
        return change

    def _diff(self, change: Change) -> str | None:
        path, workspace = change.real_path, self.policy.workspace
        name = path.removeprefix(workspace) if workspace and is_within(path, workspace) else path
        return unified_diff(name.lstrip("/"), change.old, change.new)

    async def _run(self, request: Request, change: Change) -> Block:
        # A new protected file would be open to the monitors that are running, so those end first.
        await self.shell.before_write(change.real_path)
        async with self.guard.around_write(change.real_path):
            # An interrupt waits for the write, or the checkpoint would miss it.
            with _explained(request), trio.CancelScope(shield=True):
                await in_thread(self._save, change)
        return text_block(change.summary)

    def _save(self, change: Change) -> None:
        stamp = save_file(change.real_path, change.new, expected=change.expected)
        self.seen.add_written(change.real_path, change.new, stamp)


async def _answer(text: str) -> Block:
    return text_block(text)


@contextmanager
def _explained(request: Request) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        path = one_line(request.arguments["path"], 200)
        raise ToolError(f"Cannot {request.tool.name} {path}: {error.strerror or error}.") from None
