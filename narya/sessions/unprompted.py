"""Turns that nobody typed share one allowance, which only a person's message renews."""

from attrs import evolve

from narya.errors import NaryaError, Problem
from narya.model import TurnStatus, Unprompted
from narya.sessions.lane import INTERRUPTED
from narya.sessions.limits import GO_ON
from narya.sessions.turn import ActiveTurn

MOST_TURNS = 100

_WAKING = ("monitor", "intercom")


def explained(turn: ActiveTurn, error: NaryaError | None) -> NaryaError | None:
    if error and error.problem is Problem.LIMIT_REACHED and turn.shown.origin in _WAKING:
        shared = "Turns that nobody typed share one allowance, so none will start until you send a message."
        return NaryaError(error.problem, f"{error.message.removesuffix(GO_ON)} {shared}")
    return error


def after(turn: ActiveTurn, before: Unprompted | None) -> Unprompted | None:
    """Once a turn of the main lane has ended."""
    shown, before = turn.shown, before or Unprompted()
    if shown.origin == "person":
        return None
    if shown.origin not in _WAKING:
        return evolve(before, stopped=f"The session of a {shown.origin} spends only within its own limits.")
    error = shown.error.message if shown.error else None
    # The person's interrupt would be of no use if the next line of a monitor started another turn.
    is_over = shown.status is TurnStatus.LIMITED or error == INTERRUPTED.message
    return Unprompted(
        turns=before.turns + 1,
        steps=before.steps + turn.shared.allowance.own_steps,
        usage=before.usage + shown.usage,
        stopped=error if is_over else None,
    )
