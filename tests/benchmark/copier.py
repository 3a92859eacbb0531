"""Two processes between a client and a server, which only copy bytes: `copier.py bridge COMMAND…`."""

import os
import socket
import subprocess
import sys
from threading import Thread

import trio

from narya.wire.lines import READ_BYTES


def bridge(command):
    def copy(source, target):
        while chunk := os.read(source, READ_BYTES):
            os.write(target, chunk)

    ours, theirs = socket.socketpair()
    subprocess.Popen([sys.executable, __file__, "host", *command], stdin=theirs, stdout=theirs)
    Thread(target=copy, args=[ours.fileno(), 1], daemon=True).start()
    copy(0, ours.fileno())


def host(command):
    async def copy(source, target):
        while True:
            await trio.lowlevel.wait_readable(source)
            os.write(target, os.read(source, READ_BYTES) or os._exit(0))

    async def main():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(copy, 0, server.stdin.fileno())
            nursery.start_soon(copy, server.stdout.fileno(), 1)

    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    trio.run(main)


if __name__ == "__main__":
    {"bridge": bridge, "host": host}[sys.argv[1]](sys.argv[2:])
