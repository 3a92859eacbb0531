"""The calls of `read` and `search`."""

from functools import partial

from attrs import frozen

from narya._util.text import one_line
from narya.permissions.locations import Location, normalised
from narya.permissions.policy import Policy
from narya.processes.reaper import Reaper
from narya.workspace.blocking import in_thread
from narya.workspace.calls import Judged, Request
from narya.workspace.definitions import READ
from narya.workspace.pages import Page
from narya.workspace.reading import read, why_missing
from narya.workspace.results import Block, ToolError, text_block
from narya.workspace.ripgrep import Ripgrep
from narya.workspace.saved_results import mark_if_saved_result
from narya.workspace.searching import Search
from narya.workspace.seen import SeenFiles


@frozen
class ReadingTools:
    policy: Policy
    seen: SeenFiles
    reaper: Reaper | None
    most_characters: int

    async def judge(self, request: Request) -> Judged:
        return await in_thread(self._judge, request)

    def _judge(self, request: Request) -> Judged:
        location = self.policy.locate(request.arguments.get("path", "."))
        verdict = self.policy.for_read(request.tool.name, location)
        if verdict.decision == "allow":
            mark_if_saved_result(location.real, self.policy.home)
        return Judged(request.tool, verdict, partial(self._run, request, location))

    async def _run(self, request: Request, location: Location) -> Block:
        given = request.arguments.get
        try:
            if request.tool is READ:
                page = Page(
                    given("offset") or 1, given("column") or 1, given("limit") or None, self.most_characters
                )
                return await in_thread(read, location, page, self.seen)
            ripgrep = Ripgrep(self.policy.environment, self.reaper)
            directory = normalised(str(self.policy.directory))
            search = Search(
                ripgrep,
                self.policy,
                directory,
                location,
                given("pattern"),
                given("glob"),
                self.most_characters,
            )
            return text_block(await search.run())
        except OSError as error:
            is_missing = isinstance(error, FileNotFoundError)
            cause = (
                await in_thread(why_missing, location, self.policy) if is_missing else error.strerror or error
            )
            raise ToolError(
                f"Cannot {request.tool.name} {one_line(given('path', '.'), 200)}: {cause}."
            ) from None
