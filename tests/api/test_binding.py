"""Operations with every kind of parameter, which the host echoes to each client."""

import tracemalloc
from datetime import UTC, datetime
from typing import Annotated, Literal

import pytest
import trio
from attrs import Factory, asdict, frozen
from jsonschema import Draft202012Validator
from msgspec import UNSET, Meta, UnsetType
from openapi_spec_validator import validate

import narya
from narya.api.openapi import describe_api
from narya.api.services import HANDLERS
from narya.model import JsonObject, Status, changeable, described, optional
from narya.operations import Operation, route
from narya.wire.codec import Raw
from tests.api.raw import ask
from tests.support import ready_host


@frozen
class Limits:
    """A nested object."""

    most_steps: Annotated[int, Meta(ge=1)] = described("A constrained number.")
    cost: float | None = optional("A number that may be whole.")
    due: datetime | None = optional("A time.")


@frozen(kw_only=True)
class Text:
    """One member of a union."""

    type: Literal["text"] = described("The tag.", default="text")
    content: str = described("Text.")


@frozen(kw_only=True)
class Use:
    """Another, which only its tag's value and its field's type tell from the first."""

    type: Literal["use"] = described("The tag.", default="use")
    content: JsonObject = described("An object that is only carried.")


@frozen(kw_only=True)
class Note:
    """An answer with the same types."""

    labels: list[str] = described("Scalars.")
    limits: Limits | None = optional("An object.")
    parts: list[Text | Use] = described("Tagged objects.")
    size: int | str | None = optional("A union of scalars.")
    by_lane: dict[str, Limits] | None = optional("Objects by name.")
    status: Status | None = optional("An enumeration.")


@route("POST /v1/notes", status=201, kw_only=True)
class CreateNote(Operation[Note]):
    """Echo a body."""

    labels: Annotated[list[str], Meta(max_length=3)] = described("Scalars.", factory=list, max_bytes=2**19)
    limits: Limits | None = optional("An object.")
    parts: list[Text | Use] = described("Tagged objects.", default=Factory(list))
    size: int | str | None = optional("A union of scalars.")
    by_lane: dict[str, Limits] | None = optional("Objects by name.")
    status: Status | None = optional("An enumeration.")


@route("PATCH /v1/notes/{id}")
class ChangeNote(Operation[JsonObject]):
    """Change some fields."""

    id: str = described("The note.")
    title: str | UnsetType | None = changeable("Null clears it.")
    limits: Limits | UnsetType = changeable("It cannot be cleared.")


@route("GET /v1/notes")
class FindNotes(Operation[JsonObject]):
    """Take a list in a query."""

    sizes: list[int] | None = optional("Given once for each item.")
    archived: bool | None = optional("A flag.")


@route("DELETE /v1/notes/{id}")
class DeleteNote(Operation[JsonObject]):
    """Use another verb."""

    id: str = described("The note.")


@route("POST /v1/notes/unsupported")
class TakeASet(Operation[JsonObject]):
    """Declare a type that the binding does not know."""

    labels: set[str] = described("A set.")


DECLARED = (CreateNote, ChangeNote, FindNotes, DeleteNote)
FULL = CreateNote(
    labels=["a", "\ud800"],
    limits=Limits(2, 1.5, datetime(2027, 1, 2, tzinfo=UTC)),
    parts=[Text(content="hi"), Use(content={"snake_case": [1]})],
    size="5",
    by_lane={"main_lane": Limits(1), "\udcff": Limits(2)},
    status=Status.DOWN,
)


@pytest.fixture
def received(monkeypatch):
    requests = []

    async def handle(services, request):
        requests.append(request)
        return Note(**asdict(request, recurse=False)) if isinstance(request, CreateNote) else {}

    for operation in (*DECLARED, TakeASet):
        monkeypatch.setitem(HANDLERS, operation, handle)
    return requests


@pytest.fixture
async def host(received):
    async with ready_host({}) as host:
        yield host


@pytest.fixture(params=["blocking", "asynchronous"])
def send(request, host):
    if request.param == "blocking":
        return lambda operation: trio.to_thread.run_sync(narya.Client(host.home).send, operation)
    return narya.AsyncClient(host.home).send


def fits(body, method, path):
    document = describe_api(*DECLARED)
    schema = document["paths"][path][method]["requestBody"]["content"]["application/json"]["schema"]
    return Draft202012Validator(schema | {"components": document["components"]}).is_valid(body)


@pytest.mark.parametrize("operation", [FULL, CreateNote(), CreateNote(size=5)])
async def test_lists_objects_unions_and_dicts_go_there_and_back(send, operation):
    assert await send(operation) == Note(**asdict(operation, recurse=False))


@pytest.mark.parametrize("changes", [{}, {"title": "new"}, {"title": None}, {"limits": Limits(3)}])
async def test_a_patch_tells_an_absent_field_from_a_given_one(send, received, changes):
    await send(ChangeNote("a b", **changes))
    assert asdict(received[0], recurse=False) == {"id": "a b", "title": UNSET, "limits": UNSET, **changes}


@pytest.mark.parametrize("operation", [FindNotes([1, 2], True), FindNotes([1], False), DeleteNote("a")])
async def test_a_query_takes_lists_and_each_verb_is_sent_as_itself(send, received, operation):
    await send(operation)
    assert (type(received[0]), asdict(received[0])) == (type(operation), asdict(operation))


async def test_a_carried_object_stays_undecoded_at_any_depth(host, received):
    content = b'{"n":1.000000000000000000001}'
    answer = await ask(host, "POST /v1/notes", b'{"parts":[{"type":"use","content":%b}]}' % content)
    assert received[0].parts[0].content == Raw(content)
    assert (answer.status, content in answer.body) == (201, True)


@pytest.mark.parametrize(
    ("body", "mistakes"),
    [
        ({"labels": "a"}, {"labels": "Expected array, got str"}),
        ({"labels": ["a", 1, []]}, {"labels[1]": "got int", "labels[2]": "Expected str, got array"}),
        ({"labels": ["a"] * 4}, {"labels": "length <= 3"}),
        ({"limits": {"mostSteps": "5"}}, {"limits.mostSteps": "Expected int, got str"}),
        ({"limits": {"mostSteps": True}}, {"limits.mostSteps": "got bool"}),
        ({"limits": {"mostStep": 1}}, {"limits.mostStep": '"mostSteps"?', "limits.mostSteps": "required"}),
        ({"limits": [], "size": 1.5}, {"limits": "Expected object | null, got array", "size": "got float"}),
        ({"byLane": {"a": {"mostSteps": 0}}}, {"byLane.a.mostSteps": ">= 1"}),
        ({"parts": [{"type": "image"}]}, {"parts[0].type": 'expected "text" or "use"'}),
        ({"parts": [{"type": []}, 1]}, {"parts[0].type": "expected", "parts[1]": "Expected object, got int"}),
        ({"parts": [{"type": "use", "content": "a"}]}, {"parts[0].content": "Expected object, got str"}),
        ({"parts": [{"type": "text", "content": "a", "b": 1}]}, {"parts[0].b": "unknown parameter"}),
        ({"status": "up"}, {"status": "'up'"}),
    ],
)
async def test_a_422_names_each_mistake_by_its_path_and_the_schema_agrees(host, body, mistakes):
    answer = await ask(host, "POST /v1/notes", body)
    assert (answer.status, answer.json["fields"].keys()) == (422, mistakes.keys())
    assert all(words in answer.json["fields"][path] for path, words in mistakes.items()), answer.json
    assert not fits(body, "post", "/v1/notes")


async def test_mistakes_in_a_query_and_a_patch_are_named_too(host):
    answer = await ask(host, "GET /v1/notes?sizes=1&sizes=x&archived=true&archived=true")
    assert answer.json["fields"] == {"sizes[1]": "Expected int, got str", "archived": "given more than once"}
    answer = await ask(host, "PATCH /v1/notes/a", {"limits": None, "id": "b"})
    assert answer.json["fields"] == {"limits": "Expected object, got null", "id": "unknown parameter"}


async def test_the_mistakes_in_a_long_list_are_bounded(host):
    answer = await ask(host, "POST /v1/notes", {"labels": [0] * 100_000})
    assert list(answer.json["fields"]) == [f"labels[{index}]" for index in range(20)]


@pytest.mark.parametrize(
    ("name", "cause"), [("size", "got array"), ("labels", "limit of 0.5 MiB"), ("parts", "limit of 2 MiB")]
)
async def test_a_huge_value_for_a_small_parameter_is_refused_undecoded(host, name, cause):
    body = b'{"%b":[%b{}]}' % (name.encode(), b"{}," * 1_000_000)
    await ask(host, "GET /v1/host")
    tracemalloc.start()
    try:
        answer = await ask(host, "POST /v1/notes", body)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert cause in answer.json["fields"][name]
    # Decoding it would take 24 times its size.
    assert peak < 10 * len(body)


async def test_a_type_that_the_binding_lacks_is_an_error_and_never_an_empty_value(host, received):
    answer = await ask(host, "POST /v1/notes/unsupported", {"labels": ["a"]})
    assert (answer.status, received) == (500, [])


async def test_the_document_is_valid_and_describes_sound_requests_and_their_answers(host):
    document = describe_api(*DECLARED)
    validate(document)
    body = {
        "labels": ["a"],
        "limits": {"mostSteps": 1, "cost": 2},
        "parts": [{"type": "text", "content": "a"}, {"type": "use", "content": {}}],
        "size": 5,
        "byLane": {"a": {"mostSteps": 1}},
    }
    assert fits(body, "post", "/v1/notes")
    answer = (await ask(host, "POST /v1/notes", body)).json
    assert answer == body
    Draft202012Validator({"$ref": "#/components/schemas/Note", **document}).validate(answer)
    patches = [{}, {"title": None}, {"title": "a"}, {"limits": None}]
    assert [fits(each, "patch", "/v1/notes/{id}") for each in patches] == [True, True, True, False]
    sizes, _ = document["paths"]["/v1/notes"]["get"]["parameters"]
    assert (sizes["in"], sizes["schema"]["type"]) == ("query", "array")
