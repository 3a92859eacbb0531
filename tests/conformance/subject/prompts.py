from .asking import form
from .content import IMAGE, STRING, argument_names, embedded, text


def arguments(prompt):
    return {"arguments": [{"name": name, "required": True} for name in argument_names(prompt)]}


def _messages(*blocks):
    return {"messages": [{"role": "user", "content": block} for block in blocks]}


def plain(server, request):
    return _messages(text("Say something."))


def _asks_first(server, request):
    answers = yield {"user_context": form("About what?", context=STRING)}
    return _messages(text(f"Talk about {answers['user_context']['content']['context']}."))


PROMPTS = {
    "test_simple_prompt": plain,
    "test_prompt_with_arguments": lambda _, __, arg1, arg2: _messages(text(f"Compare {arg1} with {arg2}.")),
    "test_prompt_with_embedded_resource": lambda _, __, resourceUri: _messages(embedded(resourceUri)),  # noqa: N803
    "test_prompt_with_image": lambda _, __: _messages(IMAGE, text("Describe it.")),
    "test_input_required_result_prompt": _asks_first,
}
