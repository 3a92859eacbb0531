"""Skills, commands and trust."""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from typing import TypeVar

import trio

from narya._util.pacing import map_in_turns
from narya._util.text import one_line
from narya.api.paging import page_of, read_cursor
from narya.api.services import Services, handles
from narya.ladder.entries import Entry
from narya.ladder.expansion import as_text, expand
from narya.ladder.ladder import TYPED_KINDS, Ladder
from narya.ladder.loading import Ladders
from narya.ladder.values import field_of, text_of
from narya.model import Expansion, LadderEntry, Page, Trust
from narya.operations import ExpandEntry, ListLadder, ListTrust, Paged, SetTrust

T = TypeVar("T")

_HINT_LENGTH = 200


@handles
async def list_ladder(services: Services, request: ListLadder) -> Page[LadderEntry]:
    ladder = await (await services.sessions()).ladders.load(request.directory)
    entries = (each for each in ladder.entries if each.kind in TYPED_KINDS)
    return await page_of_entries(entries, request, partial(_describe, ladder))


@handles
async def expand_entry(services: Services, request: ExpandEntry) -> Expansion:
    ladder = await (await services.sessions()).ladders.load(request.directory)
    if not (entry := ladder.typed(request.name)):
        raise ladder.refusal(request.name, *TYPED_KINDS)
    variables = {"CLAUDE_PROJECT_DIR": request.directory}
    segments = await trio.to_thread.run_sync(expand, entry, request.arguments or "", variables)
    return Expansion(text=as_text(segments))


@handles
async def list_trust(services: Services, request: ListTrust) -> Page[Trust]:
    after = read_cursor(request.cursor, str) or ""
    ladders = (await services.sessions()).ladders
    if request.directory:
        return Page(items=[await _trust_in(ladders, request.directory)], limit=request.limit)
    trusted = await ladders.trusted()
    return page_of(((path, _trust(path, trusted)) for path in sorted(trusted) if path > after), request.limit)


@handles
async def set_trust(services: Services, request: SetTrust) -> Trust:
    ladders = (await services.sessions()).ladders
    await ladders.set_trust(request.directory, request.trusted)
    return await _trust_in(ladders, request.directory)


async def page_of_entries(
    entries: Iterable[Entry], request: Paged[T], describe: Callable[[Entry], T]
) -> Page[T]:
    after = read_cursor(request.cursor, tuple[str, str, int]) or ("", "", 0)
    keyed = (
        ((*key, nearness), entry)
        for key, namesakes in groupby(entries, lambda each: (each.name, each.kind))
        for nearness, entry in enumerate(namesakes)
    )
    page = page_of((each for each in keyed if each[0] > after), request.limit)
    return Page(
        items=await map_in_turns(describe, page.items), limit=page.limit, next_cursor=page.next_cursor
    )


def _describe(ladder: Ladder, entry: Entry) -> LadderEntry:
    return LadderEntry(
        name=entry.name,
        kind="skill" if entry.kind == "skill" else "command",
        description=entry.description,
        origin=entry.origin,
        path=entry.path,
        state=entry.state,
        problem=entry.problem,
        argument_hint=one_line(text_of(field_of(entry.fields, "argumenthint")), _HINT_LENGTH) or None,
        user_invocable=ladder.typed(entry.name) is entry,
    )


async def _trust_in(ladders: Ladders, directory: str) -> Trust:
    ladder = await ladders.load(directory)
    return _trust(ladder.root, await ladders.trusted(), ladder.withheld)


def _trust(path: str, trusted: Mapping[str, int], withheld: int | None = None) -> Trust:
    since = datetime.fromtimestamp(trusted[path] / 1000, UTC) if path in trusted else None
    return Trust(directory=path, trusted=path in trusted, trusted_at=since, withheld=withheld)
