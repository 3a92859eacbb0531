"""A model that uses every kind of tool, and now and then stalls, cuts its reply or refuses."""

import random
from collections import Counter
from itertools import count

from narya.testing import Call, ModelUsage, Reply
from narya.testing.model.answer import prefixes

JUST_ANSWER = "Just answer."
_FAULTS = (400, 429, 500, 529, "overflow", "html", "stream-error", "cut", "unfinished", "silent")
_STOPS = ("length", "refusal")
_LONG_REPLY_TOKENS = 8000


class Script:
    """Each command, monitor and server call has a token of its own, which it writes down when it runs."""

    def __init__(self, seed):
        self.peers, self.faults, self.is_calm = [], Counter(), False
        self._random, self._serials = random.Random(f"{seed} model"), count()

    def __call__(self, request):
        chance, last = self._random, request.messages[-1]
        if self.is_calm or "Summarise the conversation" in last.text:
            return "Nothing to add."
        ends = last.role == "tool" and chance.random() < 0.6
        calls = [] if ends else [self._call(request) for _ in range(chance.randint(1, 2))]
        mishap = chance.choice(_FAULTS + _STOPS) if chance.random() < 0.15 else None
        self.faults[f"model {mishap}"] += bool(mishap)
        # A reply that takes all the room that it is given brings a turn to the very edge of its limit.
        output = min(request.max_output or _LONG_REPLY_TOKENS, _LONG_REPLY_TOKENS)
        usage = ModelUsage(input_tokens=prefixes(request)[-1].tokens, output_tokens=output)
        return Reply(
            text="Here are some words. " * chance.randint(1, 8),
            reasoning="Let me think.",
            calls=calls,
            usage=usage if chance.random() < 0.3 else None,
            delay=chance.choice([0, 0, 0.01]),
            **{"stop" if mishap in _STOPS else "fault": mishap},
        )

    def _call(self, request):
        chance, token = self._random, f"call-{next(self._serials)}"
        calls = [
            Call("bash", {"command": f"echo {token} >> ran; sleep 0.{chance.randrange(4)}"}),
            Call("monitor", {"command": f"echo {token} | tee -a ran; sleep 900", "wake": True}),
            Call("s0__echo", {"text": token}),
            Call("task", {"prompt": f"Do {token}."}),
            Call("intercom", {"to": chance.choice(self.peers), "text": token}),
        ]
        return chance.choice([call for call in calls if call.name in request.tools] or calls)
