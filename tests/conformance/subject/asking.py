"""Questions in either era.

A tool or a prompt that asks is a generator. It yields questions by key, gets their answers by key, and
returns its result. An older client's refusal is raised in it, as an `RpcError`.
"""

from functools import partial
from secrets import token_hex

from narya.testing.sample.protocol import INTERNAL_ERROR, INVALID_PARAMS, MISSING_CAPABILITY, RpcError, encode

ROOTS = {"method": "roots/list", "params": {}}

_waiting = {}


def form(message, **properties):
    schema = {"type": "object", "properties": properties}
    return {"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}}


def sampling(prompt):
    messages = [{"role": "user", "content": {"type": "text", "text": prompt}}]
    return {"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": 100}}


def converse(request, talk):
    """The result, or None if it is sent later."""
    if request.stateless:
        return _in_rounds(request, talk)
    request.keep_open()
    _by_requests(request, talk, talk.send, None)
    return None


def _in_rounds(request, talk):
    state, answers = request.params.get("requestState"), request.params.get("inputResponses", {})
    if state is not None and state not in _waiting:
        raise RpcError(INVALID_PARAMS, "This requestState is not one of ours")
    if not isinstance(answers, dict) or not all(isinstance(each, dict) for each in answers.values()):
        raise RpcError(INVALID_PARAMS, "inputResponses must be an object of objects")
    talk, questions = (talk, next(talk)) if state is None else _waiting.pop(state)
    if questions.keys() <= answers.keys():
        try:
            questions = talk.send({key: answers[key] for key in questions})
        except StopIteration as end:
            return end.value
    needed = {question["method"].partition("/")[0] for question in questions.values()}
    if missing := {name: {} for name in needed - request.capabilities.keys()}:
        raise RpcError(MISSING_CAPABILITY, "A capability is missing", {"requiredCapabilities": missing})
    state = token_hex(8)
    _waiting[state] = talk, questions
    return {"resultType": "input_required", "inputRequests": questions, "requestState": state}


def _by_requests(request, talk, resume, outcome):
    try:
        questions = resume(outcome)
    except StopIteration as end:
        request.reply(end.value)
        return
    except RpcError as error:
        request.session.open_requests.pop(request.id, None)
        request.refuse(error)
        return
    replies = {}

    def on_reply(key, reply):
        replies[key] = reply
        if len(replies) < len(questions) or request.id not in request.session.open_requests:
            return
        if errors := [each["error"]["message"] for each in replies.values() if "error" in each]:
            _by_requests(request, talk, talk.throw, RpcError(INTERNAL_ERROR, f"No answer: {errors[0]}"))
        else:
            _by_requests(request, talk, talk.send, {key: each["result"] for key, each in replies.items()})

    for key, question in questions.items():
        question_id = token_hex(8)
        request.session.questions[question_id] = partial(on_reply, key)
        request.channel.send(encode({"jsonrpc": "2.0", "id": question_id, **question}))
