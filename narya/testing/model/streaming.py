"""Sends a reply's events, with its pauses and faults."""

from .exchange import Exchange
from .script import Reply
from .wires.base import Frame, Wire

_EVENTS_A_WRITE = 256


def send_stream(exchange: Exchange, wire: Wire, frames: list[Frame], reply: Reply) -> None:
    """Stream the frames, or as many as come before the reply's fault."""
    sent = frames[: _breaking_point(frames)] if reply.fault else frames
    held_at = next((index + 1 for index, frame in enumerate(sent) if frame.delta == "text"), 0)
    if reply.hold and not held_at:
        exchange.wait(reply.hold)
    exchange.start_stream()
    _send(exchange, sent[:held_at], reply.delay)
    if reply.hold:
        exchange.wait(reply.hold)
    _send(exchange, sent[held_at:], reply.delay)
    match reply.fault:
        case "stream-error" | "stream-quota":
            error = wire.error("quota" if reply.fault == "stream-quota" else "overloaded")
            error.message = reply.message or error.message
            _send(exchange, wire.error_frames(error, len(sent)), 0)
        case "cut":
            following = frames[len(sent)].data
            exchange.send_chunks([following[: len(following) // 2]])
            exchange.close_connection = True
            return
        case "silent":
            exchange.wait()
        case "endless":
            exchange.send_chunks(['data: {"text": "'])
            while True:
                exchange.send_chunks(["x" * 65_536])
    exchange.send_chunks([""])


def _breaking_point(frames: list[Frame]) -> int:
    """Return how many frames come before a fault: those before the last delta, but a lone word is sent."""
    deltas = [index for index, frame in enumerate(frames) if frame.delta]
    if not deltas:
        return 0
    return deltas[-1] + (len(deltas) == 1 and frames[deltas[0]].delta != "arguments")


def _send(exchange: Exchange, frames: list[Frame], delay: float) -> None:
    step = 1 if delay else _EVENTS_A_WRITE
    for start in range(0, len(frames), step):
        if delay and frames[start].delta:
            exchange.wait(seconds=delay)
        exchange.send_chunks(frame.data for frame in frames[start : start + step])
