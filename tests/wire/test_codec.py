import json
import math
import tracemalloc
from contextlib import nullcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st

from narya.wire import codec
from narya.wire.codec import MalformedError, Raw, TooDeepError

texts = st.text(st.sampled_from('[]{}"\\a\n é\ud800'), max_size=6)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


def reply(result):
    return b'{"jsonrpc":"2.0","id":7,"result":%b}' % result


def nested(levels, inside=b""):
    return b"[" * levels + inside + b"]" * levels


@given(values)
def test_any_value_survives_encoding_and_decoding(value):
    assert codec.decode(codec.encode(value)) == value


def test_encoding_is_compact_and_copies_raw_text():
    assert codec.encode({"a": ["é", Raw(b"1.50")]}) == '{"a":["é",1.50]}'.encode()


def test_a_result_is_kept_byte_for_byte():
    result = b'{"b": 1.50, "a": 123456789012345678901234567890}'
    (message,) = codec.decode_messages(reply(result))
    assert (message.id, bytes(message.result)) == (7, result)


def test_nan_and_infinity_are_carried():
    (message,) = codec.decode_messages(reply(b'{"a":NaN,"b":-Infinity}'))
    assert codec.encode({"result": message.result}) == b'{"result":{"a":NaN,"b":-Infinity}}'
    assert math.isnan(codec.decode(message.result)["a"])


def test_a_lone_surrogate_is_carried_beside_raw_text():
    (message,) = codec.decode_messages(reply(rb'{"text":"\ud83d"}'))
    sent = codec.encode({"name": "\udc00", "result": message.result})
    assert json.loads(sent) == {"name": "\udc00", "result": {"text": "\ud83d"}}


def test_invalid_utf8_is_replaced_and_the_message_is_kept():
    (message,) = codec.decode_messages(reply(b'"caf\xe9 \xc3\xa9"'))
    assert json.loads(bytes(message.result)) == "caf\ufffd é"


def test_a_byte_order_mark_is_ignored():
    assert codec.decode_messages(b"\xef\xbb\xbf" + reply(b"{}"))[0].id == 7


def test_a_batch_gives_each_of_its_messages():
    notice = b'{"jsonrpc":"2.0","method":"note","params":{"a":[1]}}'
    first, second = codec.decode_messages(b"[%b,%b]" % (reply(b"{}"), notice))
    assert (first.id, bytes(first.result)) == (7, b"{}")
    assert (second.method, bytes(second.params["a"])) == ("note", b"[1]")


@pytest.mark.parametrize(
    "line",
    [
        b"",
        b"INFO ready",
        b"[]",
        b"[1]",
        b"42",
        b'{"level":"info"}',
        b'{"jsonrpc":"2.0","id":[]}',
        b'{"jsonrpc":"2.0","id":true}',
        b"\xff",
    ],
)
def test_what_is_not_a_message_is_malformed(line):
    with pytest.raises(MalformedError):
        codec.decode_messages(line)


@pytest.mark.parametrize("inside", [b"", b"NaN", rb'"\ud800"', rb'"[[[\"{{{\\"'])
def test_200_levels_pass_and_201_do_not(inside):
    assert codec.decode_messages(reply(nested(199, inside)))[0].id == 7
    with pytest.raises(TooDeepError, match="200 levels") as caught:
        codec.decode_messages(reply(nested(200, inside)))
    assert caught.value.message.id == 7


@given(texts, st.integers(195, 205))
def test_nesting_is_counted_outside_strings_only(text, levels):
    string = json.dumps(text).encode()
    document = b"[%b,%b,%b]" % (string, nested(levels - 1, string), nested(50))
    if levels <= 200:
        codec.check_nesting(document)
    else:
        with pytest.raises(TooDeepError):
            codec.check_nesting(document)


@pytest.mark.parametrize("decode", [codec.decode, codec.decode_fields, codec.decode_messages])
def test_nesting_that_would_exhaust_the_stack_names_the_limit(decode):
    with pytest.raises(TooDeepError):
        decode(reply(nested(200_000)))


@given(values)
def test_indented_json_is_the_same_on_one_line(value):
    line = codec.on_one_line(json.dumps(value, indent=1).replace("\n", "\r\n").encode())
    assert len(line.splitlines()) == 1
    assert json.loads(line) == value


@given(st.sampled_from([b"result", b"params", b"id", b"method", b"error"]), values, st.data())
def test_any_damaged_line_is_refused_or_read_as_messages_that_can_be_sent_on(key, value, data):
    line = b'{"jsonrpc":"2.0","%b":%b}' % (key, codec.encode(value))
    cut = data.draw(st.integers(0, len(line)))
    damage = data.draw(st.sampled_from([b"", b"\xff", b"\0", b"NaN", b"1e999", b"\\u", b'"', b"\r"]))
    try:
        messages = codec.decode_messages(line[:cut] + damage + line[cut:])
    except MalformedError:
        assert damage or key in (b"id", b"method")
        return
    for message in messages:
        passed_on = codec.encode([message.id, message.params, message.result or None, message.error])
        assert len(json.loads(passed_on.decode())) == 4


odd_texts = st.lists(
    st.sampled_from(["NaN", "-Infinity", "\\ud", "\ud800", "\ud06a", "😀", '"', "\\", "{:}", "[ ]"]),
    max_size=3,
).map("".join)
odd_values = st.recursive(
    st.floats() | odd_texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(odd_texts, inner, max_size=2),
    max_leaves=4,
)


@given(odd_texts, st.dictionaries(odd_texts, odd_values, max_size=4))
def test_nan_and_surrogates_change_no_key_and_no_byte_beside_them(name, params):
    line = json.dumps({"jsonrpc": "2.0", "id": name, "method": name, "params": params}).encode()
    (message,) = codec.decode_messages(line)
    assert (message.id, message.method) == (name, name)
    assert {key: bytes(value).decode() for key, value in message.params.items()} == {
        key: json.dumps(value) for key, value in params.items()
    }


@given(odd_values)
def test_nan_is_refused_as_a_value_and_not_inside_a_string(value):
    found = []
    line = reply(json.dumps(value).encode())
    json.loads(line, parse_constant=found.append)
    with pytest.raises(codec.NotANumberError) if found else nullcontext():
        codec.decode_messages(line, allow_nan=False)


@given(
    st.lists(st.sampled_from(["NaN", "Infinity", "-", "1", ",", ":", '"a"', '"', "\\u0", "d800", *"[]{}"]))
)
def test_an_object_with_nan_is_json_for_us_exactly_when_it_is_for_python(tokens):
    text = '{"n": NaN, "a": ' + "".join(tokens) + "}"
    try:
        expected = list(json.loads(text))
    except ValueError:
        with pytest.raises(MalformedError):
            codec.decode_fields(text.encode())
    else:
        assert list(codec.decode_fields(text.encode())) == expected


@pytest.mark.parametrize(
    ("line", "is_a_message"),
    [
        pytest.param(reply(b"[%bNaN]" % (b"{}," * 1_000_000)), True, id="NaN"),
        pytest.param(reply(b'[%b"\\ud800"]' % (b"{}," * 1_000_000)), True, id="surrogate"),
        pytest.param(b"[%b]" % reply(b"[%b0]" % (b"{}," * 1_000_000)), True, id="batch"),
        pytest.param(reply(b"[%b0]" % (b'"[",[],' * 500_000)), True, id="brackets in strings"),
        pytest.param(reply(b"[%b]" % (b"{}," * 1_000_000)), False, id="malformed at its end"),
        pytest.param(b"[%b0]" % (b"{}," * 1_000_000), False, id="no message"),
    ],
)
def test_an_odd_line_takes_a_few_times_its_size_in_memory(line, is_a_message):
    tracemalloc.start()
    try:
        with nullcontext() if is_a_message else pytest.raises(MalformedError):
            codec.decode_messages(line)
        assert tracemalloc.get_traced_memory()[1] < 7 * len(line)
    finally:
        tracemalloc.stop()


def test_a_batch_has_at_most_10_000_messages():
    assert len(codec.decode_messages(b"[%b]" % b",".join([reply(b"1")] * 10_000))) == 10_000
    with pytest.raises(MalformedError, match="10,000"):
        codec.decode_messages(b"[%b]" % b",".join([reply(b"1")] * 10_001))


def test_an_odd_object_has_at_most_1000_members_and_the_rest_take_no_memory():
    assert len(codec.decode_fields(json.dumps(dict.fromkeys(range(1000), math.nan)).encode())) == 1000
    text = b'{%b"":NaN}' % (b'"":0,' * 1_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(MalformedError, match="1,000 members"):
            codec.decode_fields(text)
        assert tracemalloc.get_traced_memory()[1] < 7 * len(text)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("last", ["0", "NaN"])
def test_the_data_of_an_error_is_left_out_past_1_mib(last):
    def error_with(items):
        error = f'{{"code":7,"message":"no","data":[{"0," * items}{last}]}}'
        return codec.decode_messages(b'{"jsonrpc":"2.0","id":1,"error":%b}' % error.encode())[0].error

    assert len(error_with(500_000)["data"]) == 500_001
    assert error_with(600_000) == {"code": 7, "message": "no", "data": "Left out, since it is over 1 MiB."}
