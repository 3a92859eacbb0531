import os

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from narya.wire.lines import LineSplitter, LineTooLongError
from narya.wire.pipes import Writer, read_chunks
from tests.support import eventually

LIMIT = 8
chunk_lists = st.lists(st.text("aaab\r\n", max_size=LIMIT).map(str.encode))


@given(chunk_lists)
def test_lines_do_not_depend_on_how_they_were_cut(chunks):
    splitter = LineSplitter()
    lines = [line for chunk in chunks for line in splitter.feed(chunk)]
    assert [*lines, splitter.flush()] == b"".join(chunks).split(b"\n")


@given(chunk_lists)
def test_a_line_is_refused_as_soon_as_it_is_over_the_limit(chunks):
    splitter, fed = LineSplitter(LIMIT), b""
    for chunk in chunks:
        fed += chunk
        if max(map(len, fed.split(b"\n"))) > LIMIT:
            with pytest.raises(LineTooLongError):
                splitter.feed(chunk)
            return
        splitter.feed(chunk)


async def test_writes_to_a_full_pipe_arrive_whole_and_in_order():
    reading, writing = os.pipe()
    writer, arrived = Writer(writing), bytearray()
    messages = [bytes([number]) * 100_000 for number in range(10)]
    for message in messages:
        writer.write_line(message)
    assert writer.backlog > 0
    async with trio.open_nursery() as tasks:
        tasks.start_soon(writer.run)
        tasks.start_soon(read_chunks, reading, arrived.extend)
        await eventually(lambda: len(arrived) == 1_000_010)
        tasks.cancel_scope.cancel()
    os.close(reading)
    os.close(writing)
    assert (arrived, writer.backlog) == (b"\n".join([*messages, b""]), 0)


async def test_a_reader_that_is_gone_leaves_no_backlog_and_fails_the_next_write():
    reading, writing = os.pipe()
    writer = Writer(writing)
    writer.write_line(bytes(1_000_000))
    os.close(reading)
    await writer.run()
    with pytest.raises(ConnectionError):
        writer.write_line(b"more")
    os.close(writing)
    assert writer.backlog == 0


async def test_a_burst_of_lines_gets_out_even_if_the_writer_is_cancelled_at_once():
    reading, writing = os.pipe()
    writer, lines = Writer(writing), [b"%d" % number for number in range(200)]
    with trio.move_on_after(0):
        for line in lines:
            writer.write_line(line)
        await writer.run()
    os.close(writing)
    arrived = bytearray()
    await read_chunks(reading, arrived.extend)
    os.close(reading)
    assert arrived.splitlines() == lines


async def test_a_writer_with_nothing_queued_makes_no_empty_write_which_macos_refuses(monkeypatch):
    writes = []
    monkeypatch.setattr(os, "writev", lambda _, parts: writes.append(parts) or 0)
    reading, writing = os.pipe()
    with trio.move_on_after(0):
        await Writer(writing).run()
    os.close(reading)
    os.close(writing)
    assert writes == []
