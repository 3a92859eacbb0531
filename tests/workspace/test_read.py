import os
import re
import socket
import struct
import threading
import zlib
from base64 import b64decode

import pytest
import trio

from narya.wire.codec import encode
from narya.workspace import blocking, pages, reading
from narya.workspace.files import open_real
from narya.workspace.saved_results import prune_results
from tests.workspace.support import call, error_of, judged, narya_home, run, text_of, tools_for, write


def png(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes((width + 1) * height)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


IMAGES = {
    "png": png(2, 3),
    "gif": b"GIF89a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\1\0\1\0\0\2\2D\1\0;",
    "jpeg": b"\xff\xd8\xff\xc0\0\x0b\x08\0\1\0\1\1\1\x11\0\xff\xda\0\x08\1\1\0\0\x3f\0\x7f\xff\xd9",
    "webp": b"RIFF\x1a\0\0\0WEBPVP8L\x0d\0\0\0/\0\0\0\x10\x07\x10\x11\x11\x88\x88\xfe\x07\0",
}


def test_the_definitions_are_short_and_read_only(project):
    tools = tools_for(project)
    assert [name for name, tool in tools.tools.items() if tool.is_read_only] == ["read", "search"]
    assert len(encode([tool.definition for tool in tools.tools.values()])) < 1100


async def test_lines_are_numbered_from_the_offset(project):
    write(project / "a", "one\n\nthree\nfour")
    tools = tools_for(project)
    assert await text_of(tools, "read", path="a", offset=None, limit="") == "1\tone\n2\t\n3\tthree\n4\tfour"
    page = await text_of(tools, "read", path="~/project/a", offset="2", limit=2.0)
    assert page == "2\t\n3\tthree\n[More follows. Continue with offset=4.]"
    assert await text_of(tools, "read", path="a", offset=4, limit=1) == "4\tfour"


@pytest.mark.parametrize("content", ["a\nb", "a\nb\n"])
@pytest.mark.parametrize("offset", [3, 4, 10**30])
async def test_an_offset_past_the_end_gives_the_length(project, content, offset):
    write(project / "a", content)
    assert "it has 2 lines" in await error_of(tools_for(project), "read", path="a", offset=str(offset))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_text_from_windows_reads_the_same(project, encoding):
    write(project / "a", "café\r\n日本\r\n".encode(encoding))
    assert await text_of(tools_for(project), "read", path="a") == "1\tcafé\n2\t日本"


async def test_bytes_that_are_not_utf8_are_pointed_out(project):
    write(project / "a", b"caf\xe9")
    assert "not UTF-8" in await text_of(tools_for(project), "read", path="a")


@pytest.mark.parametrize("chunk", [7, 4096])
async def test_following_the_notes_gives_every_character_once(project, monkeypatch, chunk):
    monkeypatch.setattr(pages, "_CHUNK", chunk)
    lines = ["short", "é日x" * 1500, "", *(f"{n}" * n for n in range(60)), "y" * 797, "z" * 798, "end" * 900]
    write(project / "a", "\n".join(lines))
    tools, arguments, seen = tools_for(project, most_characters=1000), {"offset": 1}, {}
    while arguments:
        page = await text_of(tools, "read", path="a", **arguments)
        assert len(page) <= 1000
        for number, text in re.findall(r"^(\d+)\t(.*)", page, re.MULTILINE):
            seen[number] = seen.get(number, "") + text
        arguments = dict(re.findall(r"(offset|column)=(\d+)", page))
    assert list(seen.values()) == lines


async def test_a_huge_file_is_not_read_whole(project):
    os.truncate(write(project / "a", "line\n" * 20_000), 2 << 30)
    assert (await text_of(tools_for(project), "read", path="a", limit=1)).startswith("1\tline\n[More")


async def test_a_folder_is_listed_in_order_and_in_pages(project):
    write(project / "d/b/c")
    write(project / "d/new\nline")
    (project / "d/a").touch()
    tools = tools_for(project)
    assert await text_of(tools, "read", path="d") == "a\nb/\nnew\\nline"
    assert (await text_of(tools, "read", path="d/", offset=2, limit=1)).startswith("b/\n[More")
    assert await text_of(tools, "read", path=".git") == "[The folder is empty.]"
    assert await text_of(tools, "read", path="d/a") == "[The file is empty.]"


@pytest.mark.parametrize("kind", IMAGES)
async def test_an_image_is_known_by_its_content(project, kind):
    write(project / "a.txt", IMAGES[kind])
    block, is_error = await call(tools_for(project), "read", {"path": "a.txt"})
    assert (block["mimeType"], b64decode(block["data"]), is_error) == (f"image/{kind}", IMAGES[kind], False)
    write(project / "a.txt", IMAGES[kind][:-9])
    assert "cut short" in await error_of(tools_for(project), "read", path="a.txt")


async def test_an_image_that_providers_refuse_is_not_sent(project):
    write(project / "wide", png(8001, 1))
    write(project / "heavy", png(1, 1) + bytes(3_750_000))
    assert "8001 by 1 pixels" in await error_of(tools_for(project), "read", path="wide")
    assert "over the limit" in await error_of(tools_for(project), "read", path="heavy")


async def test_what_is_not_text_is_refused_by_its_kind(project):
    os.mkfifo(project / "fifo")
    write(project / "binary", b"\x7fELF\0\0")
    (project / "dangling").symlink_to("gone")
    (project / "loop").symlink_to("loop")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(project / "socket"))
    causes = {
        "fifo": "a FIFO",
        "socket": "a socket",
        "/dev/zero": "a device",
        "binary": "a binary file of 6 bytes",
        "dangling": "gone, which does not exist",
        "loop": "a link that loops",
        "binary/x": "Not a directory",
        "x" * 300: "too long",
    }
    for path, cause in causes.items():
        assert cause in await error_of(tools_for(project), "read", path=path)


async def test_a_missing_file_names_the_nearest_unless_that_is_private(project):
    write(project / "source/main.py")
    write(project.parent / ".ssh/id_work")
    (project / "keys").symlink_to("../.ssh")
    tools = tools_for(project)
    assert 'did you mean "main.py"' in await error_of(tools, "read", path="source/mian.py")
    assert 'did you mean "source"' in await error_of(tools, "read", path="sorce/main.py")
    assert "id_work" not in await error_of(tools, "read", path="keys/id_word")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (b"", '"path" is required'),
        (b"{", "not JSON"),
        (b"[]", "must be a JSON object"),
        ({"file_path": "a"}, "read takes: path, offset"),
        ({"path": ["a"]}, "must be one string"),
        ({"path": "a\0"}, "NUL"),
        (b'{"path": "\\ud800"}', "surrogate"),
        ({"path": "a/" * 3000}, "over the limit"),
        *(({"path": "a", "offset": bad}, "whole number") for bad in ("x", -1, 1.5, True, "nan", "inf", [1])),
    ],
)
async def test_a_mistake_in_the_arguments_is_a_result(project, arguments, advice):
    tools = tools_for(project)
    assert (await judged(tools, "read", arguments)).verdict.decision == "allow"
    block, is_error = await call(tools, "read", arguments)
    assert is_error
    assert advice in block["text"]


async def test_a_private_file_asks(project):
    write(project.parent / ".ssh/key", "made up")
    source = await judged(tools_for(project), "read", {"path": "~/.ssh/key"})
    assert source.verdict.decision == "ask"
    assert (await run(source))[0]["text"] == "1\tmade up"


@pytest.mark.parametrize("tool", ["read", "search"])
@pytest.mark.parametrize("first", ["plain", "../.ssh/config"])
@pytest.mark.parametrize("swaps_the_target", [False, True])
async def test_a_link_that_is_swapped_in_after_the_verdict_is_not_followed(
    project, tool, first, swaps_the_target
):
    write(project / first, "judged")
    secret = write(project.parent / ".ssh/key", "made up")
    (project / "link").symlink_to(first)
    source = await judged(
        tools_for(project), tool, {"path": "link"} | ({"pattern": "."} if tool == "search" else {})
    )
    swapped = project / (first if swaps_the_target else "link")
    swapped.unlink()
    swapped.symlink_to(secret)
    block, is_error = await run(source)
    assert "made up" not in block["text"]
    assert is_error if swaps_the_target else "judged" in block["text"]


@pytest.mark.parametrize("path", ["folder/file", "file"])
def test_opening_follows_no_link_that_came_after_resolving(project, path):
    write(project / "real/file")
    (project / "folder").symlink_to("real")
    (project / "file").symlink_to("real/file")
    with pytest.raises(OSError, match=r"link|Not a directory"), open_real(str(project / path)):
        pass


async def test_a_disk_that_hangs_costs_only_the_time_limit(project, monkeypatch, mock_clock):
    is_stuck, may_go_on = threading.Event(), threading.Event()

    def hang(path):
        is_stuck.set()
        may_go_on.wait()
        raise OSError

    async def let_time_pass():
        await trio.to_thread.run_sync(is_stuck.wait)
        mock_clock.jump(blocking.SECONDS)

    monkeypatch.setattr(reading, "open_real", hang)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(let_time_pass)
            assert "does not answer" in await error_of(tools_for(project), "read", path="a")
    finally:
        may_go_on.set()


async def test_saved_results_are_pruned_unless_read_and_the_model_is_told(project):
    home = narya_home()
    used, unused = (write(home.results / name / "result.txt") for name in ("used", "unused"))
    tools = tools_for(project, own_folders=[used.parent, unused.parent])
    for file in (used, unused):
        os.utime(file.parent, (0, 0))
    await text_of(tools, "read", path=str(used))
    await prune_results(home)
    assert list(home.results.iterdir()) == [used.parent]
    assert "deleted after 30 days without use" in await error_of(tools, "read", path=str(unused))
