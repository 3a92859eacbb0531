import subprocess
import sys

from narya.wire.lines import LineSplitter

# The small blocks stand for whatever else a host allocates meanwhile, which pins the heap around each chunk.
FLOOD = """
import psutil
from narya.wire.lines import LineSplitter, LineTooLongError

size = 65536
before, splitter, others = psutil.Process().memory_info().rss, LineSplitter(), []
try:
    while True:
        splitter.feed(b"x" * size)
        others.append(bytes(2000))
except LineTooLongError:
    del splitter
print((psutil.Process().memory_info().rss - before) >> 20)
"""


def test_the_memory_of_an_endless_line_goes_back_to_the_system():
    mebibytes_kept = int(subprocess.check_output([sys.executable, "-c", FLOOD]))
    assert mebibytes_kept < 24


def test_a_long_line_comes_out_whole():
    chunks = [b"%08d" % number * 8192 for number in range(100)]
    splitter = LineSplitter()
    lines = [line for chunk in [*chunks, b"end\nnext", b"\n"] for line in splitter.feed(chunk)]
    assert lines == [b"".join(chunks) + b"end", b"next"]
