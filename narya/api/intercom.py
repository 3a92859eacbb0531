"""Sessions finding and messaging each other."""

from attrs import evolve

from narya.api.paging import Place, page_of, read_cursor
from narya.api.services import Services, handles
from narya.api.sessions import list_sessions
from narya.model import IntercomMessage, Page, Session
from narya.operations import ListIntercomMessages, ListPeers, ListSessions, SendIntercomMessage


@handles
async def list_peers(services: Services, request: ListPeers) -> Page[Session]:
    if request.session:
        await (await services.sessions()).get(request.session)
    page = await list_sessions(services, ListSessions(limit=request.limit, cursor=request.cursor))
    return evolve(page, items=[each for each in page.items if each.id != request.session])


@handles
async def send_intercom_message(services: Services, request: SendIntercomMessage) -> IntercomMessage:
    return await (await services.automation()).intercom.send(request.to, request.text, request.from_)


@handles
async def list_intercom_messages(services: Services, request: ListIntercomMessages) -> Page[IntercomMessage]:
    intercom, before = (await services.automation()).intercom, read_cursor(request.cursor, Place)
    return page_of(await intercom.latest(request, before), request.limit)
